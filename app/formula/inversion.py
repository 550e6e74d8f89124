"""Symbolically invert the transformation of the response, to back-transform predictions."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.formula.expressions import evaluate_expression
from app.formula.nodes import (
    Call,
    Expression,
    Variable,
    build_call,
    list_variable_occurrences,
    unwrap_expression,
    walk_expression,
)

TRANSFORMED_RESPONSE = Variable("")
"""The argument of an inverse: the value of the formula's left side."""
_INVERSE_FUNCTIONS = {
    "log": "exp",
    "exp": "log",
    "log1p": "expm1",
    "expm1": "log1p",
    "qlogis": "plogis",
    "plogis": "qlogis",
    "negative": "negative",
    "+": "-",
    "-": "+",
    "*": "/",
    "/": "*",
    "I": "I",
    "(": "(",
    # This only marks `scale` as invertible. Binding expands it to arithmetic, which is inverted.
    "scale": "I",
}
_LOGARITHM_BASES = {"log2": 2.0, "log10": 10.0}


@dataclass(frozen=True, slots=True)
class InverseTransform:
    """The inverse of a response transformation, as an `expression` in TRANSFORMED_RESPONSE."""

    expression: Expression

    def __call__(self, values: Floats) -> Floats:
        """Back-transform `values` elementwise, without floating-point warnings."""
        with np.errstate(all="ignore"):
            return evaluate_expression(self.expression, {TRANSFORMED_RESPONSE.name: values})


def invert_expression(
    left: Expression, right: Expression = TRANSFORMED_RESPONSE
) -> Expression | None:
    """Solve the equation `left` = `right` for the column in `left`.

    Return None unless that column occurs once and every function applied to it is invertible.
    """
    if isinstance(left, Variable):
        return right
    left = _rewrite_logit(left)
    variable_operands = [operand for operand in left.operands if list_variable_occurrences(operand)]
    if len(variable_operands) != 1:
        return None
    function = left.function
    inner = variable_operands[0]
    is_first_operand = inner is left.operands[0]
    constants = [operand for operand in left.operands if operand is not inner]
    nonnegative_right = build_call("pmax", right, 0.0)
    if function in _LOGARITHM_BASES:
        solution = build_call("^", _LOGARITHM_BASES[function], right)
    elif function == "sqrt":
        solution = build_call("^", nonnegative_right, 2.0)
    elif function == "^" and is_first_operand:
        solution = build_call("^", nonnegative_right, build_call("/", 1.0, *constants))
    elif function == "^":
        solution = build_call("log", right) / build_call("log", *constants)
    elif function in ("-", "/") and not is_first_operand:
        solution = build_call(function, *constants, right)
    elif function in _INVERSE_FUNCTIONS:
        solution = build_call(_INVERSE_FUNCTIONS[function], right, *constants)
    else:
        return None
    return invert_expression(inner, solution)


def find_power_bases(expression: Expression) -> list[Expression]:
    """Return the non-constant bases of powers. A power is invertible only for a base ≥ 0."""
    return [
        node.operands[0]
        for node in walk_expression(expression)
        if node.function == "^" and list_variable_occurrences(node.operands[0])
    ]


def _rewrite_logit(node: Expression) -> Expression:
    """Rewrite log(p/(1 - p)) as qlogis(p), in which the column occurs only once."""
    if node.function != "log":
        return node
    match unwrap_expression(*node.operands):
        case Call("/", (numerator, denominator)):
            if denominator == build_call("(", build_call("-", 1.0, numerator)):
                return build_call("qlogis", numerator)
    return node
