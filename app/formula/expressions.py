"""Evaluate and render expression trees. User input is never executed as code.

Conditions use three-valued logic: 1 is true, 0 is false and NaN is unknown.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, cast

import numpy as np
from scipy import special

from app.arrays import Floats
from app.data.frame import Labels
from app.data.names import format_number_label
from app.data.utc_offsets import get_offset_name
from app.formula.datetime_functions import DATE_PARTS, convert_to_local_time, extract_date_part
from app.formula.nodes import (
    Call,
    Constant,
    Expression,
    Numeral,
    String,
    Variable,
    unwrap_expression,
)

Values = Mapping[str, Any]
"""Each column's values, by name: floats, or `Labels` for a categorical column."""

IDENTIFIER_PATTERN = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
CONSTANTS = {"pi": np.pi, "TRUE": 1.0, "FALSE": 0.0}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
CONDITIONS = (*COMPARISONS, "%in%", "&", "|", "!", "is.na")
STEP_FUNCTIONS = (*CONDITIONS, *DATE_PARTS, "floor")
"""The piecewise-constant functions, whose derivative is zero wherever it exists."""
FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "floor": np.floor,
    "qlogis": special.logit,
    "plogis": special.expit,
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "ifelse": lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no)),
    "I": np.asarray,
}
OPERAND_COUNTS = {"pmin": range(2, 21), "pmax": range(2, 21), "ifelse": range(3, 4)}
"""The valid operand counts of the functions that take more than one operand."""


def _evaluate_comparison(compare: Callable[..., Any], left: Floats, right: Floats) -> Floats:
    is_unknown = np.isnan(left) | np.isnan(right)
    return np.asarray(np.where(is_unknown, np.nan, compare(left, right)))


def _evaluate_and(left: Floats, right: Floats) -> Floats:
    """Return the conjunction. As in R, it is false if one operand is, even if the other is NaN."""
    is_false = (left == 0) | (right == 0)
    return np.asarray(np.where(is_false, 0.0, np.abs(np.sign(left) * np.sign(right))))


def _evaluate_not(values: Floats) -> Floats:
    return np.asarray(1 - np.abs(np.sign(values)))


def _evaluate_or(left: Floats, right: Floats) -> Floats:
    return _evaluate_not(_evaluate_and(_evaluate_not(left), _evaluate_not(right)))


def _evaluate_membership(values: Floats | Labels, *choices: Any) -> Floats:
    if isinstance(values, Labels):
        # The code of a missing cell is -1, which selects the final NaN.
        result_by_code = np.array([*(label in choices for label in values.values), np.nan])
        return result_by_code[values.codes]
    return np.where(np.isnan(values), np.nan, np.isin(values, choices))


def _evaluate_is_na(values: Floats | Labels) -> Floats:
    is_missing = values.codes < 0 if isinstance(values, Labels) else np.isnan(values)
    return np.where(is_missing, 1.0, 0.0)


_OPERATIONS: dict[str, Callable[..., Floats]] = {
    "(": np.asarray,
    "negative": np.negative,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "&": _evaluate_and,
    "|": _evaluate_or,
    "!": _evaluate_not,
    "%in%": _evaluate_membership,
    "is.na": _evaluate_is_na,
    **{symbol: partial(_evaluate_comparison, compare) for symbol, compare in COMPARISONS.items()},
    **{name: partial(extract_date_part, extract) for name, extract in DATE_PARTS.items()},
}


def evaluate_expression(
    expression: Expression, values: Values, step_inputs: Values | None = None
) -> Floats:
    """Evaluate a bound expression elementwise on `values`, each of shape (row_count,).

    The caller suppresses floating-point warnings and checks for non-finite results. Step functions
    read `step_inputs`, if given, so that a finite difference is valid at a discontinuity.
    """
    result: Any
    match expression:
        case Variable(name):
            result = values[name]
        case Numeral(literal) | String(literal):
            result = literal
        case Call("local_time", (Variable(name), Numeral(default_offset))):
            offsets = values.get(get_offset_name(name), np.nan)
            result = convert_to_local_time(values[name], offsets, default_offset)
        case _:
            if step_inputs and expression.function in STEP_FUNCTIONS:
                values = step_inputs
            operation = _OPERATIONS.get(expression.function) or FUNCTIONS[expression.function]
            operands = [
                evaluate_expression(operand, values, step_inputs) for operand in expression.operands
            ]
            result = operation(*operands)
    return cast(Floats, result)


def is_condition(expression: Expression) -> bool:
    """Return whether `expression` has a logical value."""
    return unwrap_expression(expression).function in CONDITIONS


def render_expression(expression: Expression, format_name: Callable[[str], str] = str) -> str:
    """Return `expression` as R would deparse it, applying `format_name` to column names."""
    match expression:
        case Variable(name):
            return format_name(name)
        case Numeral(value):
            return format_number_label(value)
        case String(text):
            return quote_literal(text, '"')
        case Constant(name):
            return name
    function = expression.function
    operands = [render_expression(operand, format_name) for operand in expression.operands]
    if function == "%in%":
        return f"{operands[0]} %in% c({', '.join(operands[1:])})"
    if function == "negative":
        return f"-{operands[0]}"
    if function == "!":
        return f"!{operands[0]}"
    if function == "(":
        return f"({', '.join(operands)})"
    if function[0].isalpha():
        return f"{function}({', '.join(operands)})"
    separator = function if function in ("/", "^") else f" {function} "
    return separator.join(operands)


def quote_literal(text: str, delimiter: str) -> str:
    """Enclose `text` in `delimiter`, escaping that character and backslashes."""
    escaped = text.replace("\\", "\\\\").replace(delimiter, "\\" + delimiter)
    return delimiter + escaped + delimiter


def quote_name(name: str) -> str:
    """Enclose `name` in backticks unless it is a valid identifier."""
    return name if re.fullmatch(IDENTIFIER_PATTERN, name) else quote_literal(name, "`")
