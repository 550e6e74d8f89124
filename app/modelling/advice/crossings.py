"""Interactions that a shape search might add, and a first look at them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.arrays import Floats
from app.diagnostics.interactions import Pair
from app.formula.terms import Factor, Term
from app.regression.projection import orthonormal
from app.regression.residuals import Residuals

MAX_COLUMNS, FEWEST_IN_LEVEL = 100, 5
NARROW = 2
"""So few columns cost little to try, and a first look misses those that repeat their inputs."""
MOST_WIDE, NEAR_ENOUGH = 6, 0.75


@dataclass(frozen=True, eq=False)
class Side:
    factor: Factor
    columns: Floats
    is_level: bool

    @cached_property
    def centred(self) -> Floats:
        return np.asarray(self.columns - self.columns.mean(axis=1, keepdims=True))

    @cached_property
    def members(self) -> Floats:
        """An indicator of each level, or else of all the rows."""
        if not self.is_level:
            return np.ones_like(self.columns[:1])
        reference = 1 - self.columns.sum(axis=0)
        return np.vstack([self.columns, reference]) if reference.max() > 0.5 else self.columns


class Crossing(NamedTuple):
    first: Side
    second: Side

    @property
    def term(self) -> Term:
        return self.first.factor, self.second.factor

    @property
    def width(self) -> int:
        return len(self.first.columns) * len(self.second.columns)

    @property
    def has_rows(self) -> bool:
        """Whether there are enough for it, in every cell."""
        if self.width > min(MAX_COLUMNS, self.first.columns.shape[1] // 10):
            return False
        fewest = FEWEST_IN_LEVEL * math.prod(len(s.columns) for s in self if not s.is_level)
        return bool((self.first.members @ self.second.members.T).min() >= fewest)

    def columns(self, are_centred: bool) -> Floats:
        first, second = (side.centred if are_centred else side.columns for side in self)
        return (first[:, None] * second).reshape(self.width, -1)


Crossings = dict[Pair, Crossing]
"""By the positions of their two inputs."""


def promising(
    crossings: Crossings, base: Residuals, errors: Floats, cost: float, column_cost: float
) -> Crossings:
    """Keep the narrow ones, and the wide ones that might pay, judged without forming their columns.

    The products of two sides' orthonormal columns are about orthogonal, so their gains add up.
    """
    wide = [each for each in crossings.values() if each.width > NARROW]
    bases = {side: orthonormal(side.centred)[0] for side in {s for each in wide for s in each}}
    pulling = {side: basis * base.weigh(errors) for side, basis in bases.items()}
    squares = {side: base.weigh(basis * basis) for side, basis in bases.items()}
    noise, margins = errors @ errors / len(errors) or 1.0, {}
    for each in wide:
        pulls = pulling[each.first] @ bases[each.second].T
        gain = (pulls * pulls / (squares[each.first] @ squares[each.second].T + 1e-300)).sum()
        margins[each] = gain / noise - NEAR_ENOUGH * (cost + column_cost * each.width)
    best = [
        each for each in sorted(wide, key=margins.__getitem__)[-MOST_WIDE:] if margins[each] > 0
    ]
    return {pair: c for pair, c in crossings.items() if c.width <= NARROW or c in best}
