"""Function aliases from R packages, NumPy and patsy, and hints for unsupported functions."""

import re

_PACKAGE_PREFIX = re.compile(r"^(?:(?:np|numpy|math|pd)\.|\w+::)")
_ALIASES = {
    "ln": "log",
    "minimum": "pmin",
    "maximum": "pmax",
    "fabs": "abs",
    "absolute": "abs",
    "where": "ifelse",
    "if_else": "ifelse",
    "logit": "qlogis",
    "expit": "plogis",
    "std": "sd",
    "as.factor": "factor",
    "relevel": "C",
    "i": "C",
    **dict.fromkeys(["isna", "isnan", "isnull", "is.nan"], "is.na"),
    "notnull": "notna",
    "True": "TRUE",
    "False": "FALSE",
    "true": "TRUE",
    "false": "FALSE",
}
_HINTS_BY_NAME_LIST = {
    "bs cr cc s rcs bSpline pspline spline te lo": "For a smooth curve, write ns(x, 4).",
    "standardize standardise zscore": "Write scale(x).",
    "center centre": "Write I(x - mean(x)).",
    "min max clip": "For each row's lesser or greater value, write pmin(x, 5) or pmax(x, 0).",
    "cut qcut": "Write a condition for each step, as in I(x >= 10) + I(x >= 20).",
    "round ceil ceiling trunc": "Write floor(x + 0.5) to round, and -floor(-x) to round up.",
    "ordered as.ordered as.character str Sum Helmert Diff Poly contr.sum contr.poly": "Write "
    "C(x): a category has treatment contrasts, and /effects gives each level's mean.",
    "interaction": "Write a:b.",
    "lag shift diff L d l": "Upload the earlier value as a column of its own.",
    "is.na notna": "It selects rows, in where. In a formula, set missing to impute, which adds an "
    "indicator of each input's missing values.",
    "wday dayofweek weekdays months": "Write weekday(d) or month(d).",
    "cbind": "Fit one target at a time.",
    "asinh arcsinh": "Write log(x + sqrt(x^2 + 1)).",
    "tan": "Write I(sin(x)/cos(x)).",
}
UNSUPPORTED_FUNCTION_HINTS = {
    name: hint for names, hint in _HINTS_BY_NAME_LIST.items() for name in names.split()
}


def resolve_alias(name: str) -> str:
    """Return the canonical name of a function or constant, without any package prefix."""
    unqualified_name = _PACKAGE_PREFIX.sub("", name)
    return _ALIASES.get(unqualified_name, unqualified_name)
