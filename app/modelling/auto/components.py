"""The terms that an automatic model may have, each with a prior on its coefficients."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.arrays import Floats
from app.formula.linear_splines import compute_spline_coefficients
from app.formula.terms import Factor, Term

Kind = Literal["slope", "log", "bend", "wiggle", "level", "pair"]
SLOPE_ONLY: tuple[Kind, ...] = ("slope",)
PAIR: tuple[Kind, ...] = ("pair",)


@dataclass(frozen=True, slots=True)
class PriorTerm:
    """A term's coefficients are `root` times independent ones, which multiply the `shapes`.

    `loadings` has a row for each shape, and a column for each of the `kinds` of variance. An
    indicator of gaps has no `term`.
    """

    inputs: tuple[str, ...]
    term: Term
    root: Floats
    shapes: Floats
    loadings: Floats
    kinds: tuple[Kind, ...]

    @classmethod
    def of_column(cls, name: str, term: Term, column: Floats) -> PriorTerm:
        root = np.array([[1 / (column.std() or 1)]])
        shapes = root * (column - column.mean())
        return cls((name,), term, root, shapes, np.ones((1, 1)), SLOPE_ONLY)

    @classmethod
    def of_levels(cls, name: str, factor: Factor, indicators: Floats) -> PriorTerm:
        """Levels are alike a priori, and their effects average zero over the rows."""
        shares = indicators.mean(axis=1)
        root = np.eye(len(shares)) - shares
        if len(shares) == 2:
            root = root[:, :1] / (indicators[0].std() or 1)
            return cls((name,), (factor,), root, root.T @ indicators, np.ones((1, 1)), SLOPE_ONLY)
        loadings = np.ones((len(shares), 1))
        return cls((name,), (factor,), root, indicators - shares[:, None], loadings, ("level",))

    @classmethod
    def of_curve(
        cls, name: str, factor: Factor, values: Floats, knots: Floats, columns: Floats
    ) -> PriorTerm:
        """A slope, a log, and waves in the ranks, whose sizes fall off quickly or slowly."""
        if len(knots) == 2:
            return cls.of_column(name, (factor,), columns[0])
        ordered, waves = np.sort(values), np.arange(1.0, len(knots))
        ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
        places = ((ranks - ranks[0]) / (ranks[-1] - ranks[0]) + np.linspace(0, 1, len(knots))) / 2
        straight = [knots]
        if knots[0] >= 0 and knots[-1] > 2 * knots[0] and factor.wrapper == "curve":
            straight.append(np.log(knots if knots[0] else knots + knots[1] / 2))
        heights = np.column_stack([*straight, np.cos(np.pi * np.outer(places, waves))])
        root, first = compute_spline_coefficients(heights, knots), len(straight)
        shapes = root.T @ columns
        sizes = np.append(shapes[:first].std(axis=1) + 1e-300, np.ones(len(waves)))
        loadings = np.zeros((len(sizes), first + 2))
        loadings[:first, :first] = np.eye(first)
        loadings[first:, first:] = np.column_stack([waves**-4, waves**-2])
        kinds: tuple[Kind, ...] = ("slope", "log") if first > 1 else SLOPE_ONLY
        shapes /= sizes[:, None]
        return cls((name,), (factor,), root / sizes, shapes, loadings, (*kinds, "bend", "wiggle"))

    @property
    def sizes(self) -> Floats:
        """How much each shape counts in an interaction."""
        return np.asarray(self.loadings.max(axis=1))

    def times(self, other: PriorTerm) -> PriorTerm:
        """As in a design, the first factor varies fastest."""
        shapes = (other.shapes[:, None] * self.shapes).reshape(-1, self.shapes.shape[1])
        sizes = np.kron(other.sizes, self.sizes)
        loadings = np.column_stack([sizes, sizes * (sizes == 1)][: 1 + (sizes < 1).any()])
        return PriorTerm(
            self.inputs + other.inputs,
            self.term + other.term,
            np.asarray(np.kron(other.root, self.root), float),
            shapes,
            loadings,
            PAIR * loadings.shape[1],
        )
