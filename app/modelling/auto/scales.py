"""The scales on which a target may be modelled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.arrays import Floats
from app.formula.expressions import evaluate_expression
from app.formula.inversion import InverseTransform, invert_expression
from app.formula.nodes import (
    Expression,
    Variable,
    build_call,
)
from app.modelling.search.transforms import WORDS, transforms_of
from app.regression.smearing import Smear, binned, error_nodes

HANDICAPS = {"sqrt": 1.005, "log": 1.04, "log1p": 1.04}


@dataclass(frozen=True)
class Scale:
    """A transform must beat the target as it is by its `handicap`."""

    name: str
    expression: Expression
    words: str = ""
    handicap: float = 1.0

    def apply(self, values: Floats) -> Floats:
        return np.asarray(evaluate_expression(self.expression, {self.name: values}))

    @cached_property
    def inverse(self) -> Callable[[Floats], Floats]:
        expression = invert_expression(self.expression) if self.expression.function else None
        return InverseTransform(expression) if expression else np.asarray

    def limits(self, values: Floats) -> list[float]:
        """Return what no prediction may pass. A transform magnifies any excess."""
        low, high = float(values.min()), float(values.max())
        if not self.expression.function:
            return [low - 0.75 * (high - low), high + 0.75 * (high - low)]
        return list(map(float, self.apply(np.array([low / 2, high + (high - low) / 10]))))

    def mean_of(self, errors: Floats) -> Callable[[Floats], Floats]:
        if not self.expression.function:
            return np.asarray
        return Smear(self.inverse, *np.array(error_nodes(binned(errors, errors.std()))))


def scales_for(name: str, values: Floats, lowest: float) -> list[Scale]:
    """`lowest` is of every training row, not only of those searched."""
    column = Variable(name)
    functions = reversed(transforms_of(values, lowest))
    return [
        Scale(name, column),
        *(Scale(name, build_call(f, column), WORDS[f], HANDICAPS[f]) for f in functions),
    ]
