"""Tests of equations that are linear in the coefficients."""

import re
from typing import cast

import numpy as np

from app.arrays import Floats
from app.data.names import quote, quote_all
from app.errors import InvalidError
from app.formula.expression_parser import ExpressionParser
from app.formula.expressions import quote_literal
from app.formula.nodes import (
    Call,
    Expression,
    Numeral,
    Variable,
)
from app.formula.tokens import TokenStream
from app.modelling.analysis.linear_functions import gaps, inferred
from app.modelling.finished_fit import Fit
from app.modelling.fitted_model import FittedModel
from app.regression.inference import FTest, f_test
from app.schemas.inference import Hypotheses, HypothesesRequest, HypothesisTest, JointTest


def hypothesis_tests(fit: Fit, request: HypothesesRequest) -> Hypotheses:
    model, texts = fit.predictor.model, request.hypotheses
    names = model.encoder.names[model.first :]
    # Names such as log(x) and a:b may come without their backticks.
    known = "|".join(map(re.escape, sorted(filter(_is_wordy, names), key=len, reverse=True)))
    bare = re.compile(rf"`(?:[^`\\]|\\.)*`|(?<![\w.])({known or '(?!)'})(?![\w.\[:(])")
    equations = np.array([_equation(text, names, bare) for text in texts]).T
    functions, constants = np.pad(equations[:-1], ((model.first, 0), (0, 0))), equations[-1]
    rows = inferred(model, functions, model.line.estimates @ functions + constants, request.level)
    items = [{"hypothesis": text, **row} for text, row in zip(texts, rows, strict=True)]
    joint = _joint(model, functions, np.array([row["estimate"] for row in rows]))
    if len(rows) == 1:  # It may have degrees of freedom of its own.
        joint |= {"f_statistic": rows[0]["statistic"] ** 2, "p_value": rows[0]["p_value"]}
    figures = np.array([joint["p_value"], *(row["p_value"] for row in rows)])
    warnings = gaps(model, figures)
    return {"items": cast(list[HypothesisTest], items), "joint": joint, "warnings": warnings}


def _is_wordy(name: str) -> bool:
    """A column may be called 2020, but only in backticks."""
    return any(map(str.isalpha, name))


def _equation(text: str, names: list[str], bare: re.Pattern[str]) -> Floats:
    """Return the left side less the right: a multiple of each coefficient, then a constant."""
    spelled = bare.sub(lambda found: quote_literal(found[1], "`") if found[1] else found[0], text)
    try:
        tokens = TokenStream(spelled, f"the hypothesis {quote(spelled)}")
        parser = ExpressionParser(tokens, names)
        parser.operation_count = -len(names)  # It may name them all.
        left = parser.parse_sum()
        right = parser.parse_sum() if tokens.accept("=", "==") else Numeral(0.0)
        if tokens.next.kind != "end":
            reason = "expected one =. Each equation is a hypothesis of its own."
            raise tokens.build_error(reason)
    except InvalidError as error:
        detail = error.detail.replace("no column", "no coefficient").partition(" The columns")[0]
        raise InvalidError(
            "invalid_hypothesis", f"{detail} There are {quote_all(names)}."
        ) from None
    with np.errstate(all="ignore"):
        found = _linear(left, names) - _linear(right, names)
    if not (np.abs(found).max() <= 1e100 and found[:-1].any()):
        detail = f"{quote(text)} must be linear in the coefficients. Write a/b = 2 as a = 2*b."
        raise InvalidError("invalid_hypothesis", detail)
    return found


def _linear(node: Expression, names: list[str]) -> Floats:
    """NaN stands for what is not linear."""
    found = np.zeros(len(names) + 1)
    while node.function in ("+", "-"):  # A long sum nests too deep to recur on.
        found += _linear(node.operands[1], names) * (1 if node.function == "+" else -1)
        node = node.operands[0]
    match node:
        case Variable(name):
            found[names.index(name)] += 1
        case Numeral(value):
            found[-1] += value
        case Call("(" | "negative" as kind, (inner,)):
            found += _linear(inner, names) * (1 if kind == "(" else -1)
        case Call("*" | "/" as kind, (first, second)):
            a, b = _linear(first, names), _linear(second, names)
            a, b = (b, a) if kind == "*" and b[:-1].any() else (a, b)
            found += np.nan if b[:-1].any() else a * b[-1] if kind == "*" else a / b[-1]
        case _:
            found += np.nan
    return found


def _joint(model: FittedModel, functions: Floats, values: Floats) -> JointTest:
    """Hypotheses that follow from the others add nothing."""
    whitened = model.ols.coefficient_functions @ functions
    lengths = np.maximum(np.linalg.norm(whitened, axis=0), 1e-300)
    directions, sizes, mixes = np.linalg.svd(whitened / lengths, full_matrices=False)
    rank, test = int(np.count_nonzero(sizes > 1e-9)), FTest(len(values))
    if model.covariance and not np.isnan(values).any():
        scaled = values / lengths
        unmet = scaled - mixes[:rank].T @ mixes[:rank] @ scaled
        if np.abs(unmet).max() > 1e-7 * np.abs(scaled).max():
            raise InvalidError("invalid_hypothesis", "The hypotheses contradict each other.")
        along = mixes[:rank] @ scaled / sizes[:rank]
        expected = model.ols.effects @ directions[:, :rank] - along
        test = f_test(model.ols, model.covariance, directions[:, :rank], expected)
    df = model.covariance.df if model.covariance else np.nan
    return {
        "f_statistic": test.statistic,
        "df": test.df,
        "df_residual": df,
        "p_value": test.p_value,
    }
