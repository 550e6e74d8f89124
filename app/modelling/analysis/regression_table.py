"""The familiar regression table, as plain text."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from app.jsontext import Body
from app.modelling.finished_fit import Fit
from app.modelling.warnings import merged

WIDTH = 92


def summary_text(fitted: Fit) -> str:
    body, diagnosis = fitted.diagnosed()
    model = fitted.predictor.model
    recipe, fit, ols = model.recipe, body["summary"], model.ols
    tests = {test["name"]: test for check in diagnosis["checks"] for test in check["tests"]}

    def test(name: str, part: Literal["statistic", "p_value"] = "statistic") -> float | None:
        return tests[name][part] if name in tests else None

    method = recipe.method.replace("_", " ").capitalize()
    if recipe.method == "ols":
        method = "WLS" if recipe.weights else "OLS"
    if recipe.penalty:
        method = f"{recipe.penalty}, alpha {body['solver']['alpha']:.4g}"
    excess = test("kurtosis")
    heading = _two_columns(
        {
            "Dep. Variable": model.encoder.formula.response.name,
            "Method": method,
            "No. Observations": body["n_obs"],
            "Df Residuals": body["df_residual"],
            "Df Model": ols.rank - ols.intercept,
            "Covariance Type": recipe.covariance,
            "Residual Std. Error": fit["sigma"],
        },
        {
            "R-squared" if ols.intercept else "R-squared (uncentred)": fit["r_squared"],
            "Adj. R-squared": fit["adj_r_squared"],
            **({"Within R-squared": fit["within_r_squared"]} if model.effects else {}),
            "F-statistic": fit["f_statistic"],
            "Prob (F-statistic)": fit["f_p_value"],
            "Log-Likelihood": fit["log_likelihood"],
            "AIC": fit["aic"],
            "BIC": fit["bic"],
        },
    )
    footing = _two_columns(
        {
            "Omnibus": test("omnibus"),
            "Prob(Omnibus)": test("omnibus", "p_value"),
            "Skew": test("skewness"),
            "Kurtosis": None if excess is None else excess + 3,
            "Cond. No. (standardised)": fit["condition_number"],
        },
        {
            "Durbin-Watson": test("durbin_watson"),
            "Jarque-Bera (JB)": test("jarque_bera"),
            "Prob(JB)": test("jarque_bera", "p_value"),
            "Cond. No. (raw)": float(np.linalg.cond(ols.raw_factor)),
        },
    )
    notes = [
        body["formula"],
        f"Verdict: {diagnosis['verdict']['status']}. {diagnosis['verdict']['message']}",
        *(
            f"Warning: {first}" + f" (And {len(alike)} more like it.)" * bool(alike)
            for first, *alike in merged(body["warnings"])
        ),
    ]
    table = _coefficients(body["coefficients"], recipe.confidence)
    rule = "=" * max(WIDTH, len(table[0]))
    wrapped = [textwrap.fill(printable(note), WIDTH, subsequent_indent="  ") for note in notes]
    title = "Regression Results".center(WIDTH).rstrip()
    return "\n".join([title, rule, *heading, rule, *table, rule, *footing, rule, *wrapped, ""])


def printable(text: str) -> str:
    """Keep a column's name from sending control codes to a terminal."""
    return "".join(mark if mark.isprintable() else " " for mark in text)


def _cell(value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "NA" if value is None else printable(str(value))


def _two_columns(left: Body, right: Body) -> list[str]:
    def cells(side: Body) -> list[str]:
        return [
            f"{key}: {_cell(value):>{WIDTH // 2 - 4 - len(key)}}" for key, value in side.items()
        ]

    rows = zip_longest(cells(left), cells(right), fillvalue=" " * (WIDTH // 2 - 2))
    return [f"{a}    {b}".rstrip() for a, b in rows]


def _coefficients(rows: Sequence[Mapping[str, Any]], level: float) -> list[str]:
    tail = (1 - level) / 2
    headings = {"estimate": "coef", "std_error": "std err", "statistic": "t", "p_value": "P>|t|"}
    headings |= {"conf_low": f"[{tail:.4g}", "conf_high": f"{1 - tail:.4g}]"}
    width = max([14, *(len(row["term"]) for row in rows)])
    lines = [
        _cell(row["term"]).ljust(width) + "".join(f"{_cell(row[key]):>13}" for key in headings)
        for row in [headings | {"term": ""}, *rows]
    ]
    return [lines[0], "-" * len(lines[0]), *lines[1:]]
