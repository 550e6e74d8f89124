"""Ordinary and weighted least squares."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.cancellation import raise_if_cancelled
from app.regression.rank import ALIAS_NOISE, EPSILON, find_rank
from app.regression.refine import exact_gradient, fractions
from app.regression.scan import Blocks
from app.regression.summary import Summary, inflation, invert, is_small

REFINE_INFLATION = 1e8
MAX_REFINEMENTS = 4
EXACT_NOISE = 16 * EPSILON  # Leaves room for data that was saved with 15 digits.
PANEL = 48


@dataclass(frozen=True, slots=True)
class Line:
    """A linear function, held twice; aliased columns have zeros.

    `estimates` apply to the columns as they are. `centred` applies to the shifted columns and
    gives the shifted response, which is the accurate way to predict.
    """

    estimates: Floats
    centred: Floats

    @classmethod
    def from_centred(cls, centred: Floats, shift: Floats) -> Line:
        estimates = centred.copy()
        estimates[0] += shift[-1] - centred @ shift[:-1]
        return cls(estimates, centred)

    def about(self, old: Floats, new: Floats) -> Line:
        """Return the same line, for columns with another shift."""
        level = self.centred[0] + self.centred @ (new - old)[:-1] - (new - old)[-1]
        return Line(self.estimates, np.append(level, self.centred[1:]))


@dataclass(frozen=True)
class Ols:
    """A least-squares solution, with what inference and the checks need of the design.

    `factor` is the R of the kept columns, shifted and weighted. Without an intercept nothing is
    shifted, and `tss` is uncentred, as in R. `rss` is 0 where residuals are only rounding noise.
    """

    n_rows: int
    weight: float
    log_weight: float
    intercept: bool
    shift: Floats
    mean: Floats
    deviation: Floats
    low: Floats
    high: Floats
    kept: Ints
    aliased: Ints
    relations: Floats
    factor: Floats
    line: Line
    rss: float
    tss: float
    trace: float | None = None  # Of the hat matrix, where that is not the rank

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def n_parameters(self) -> float:
        return self.rank if self.trace is None else self.trace

    @property
    def df_residual(self) -> float:
        return self.n_rows - self.n_parameters

    @property
    def has_residuals(self) -> bool:
        """Whether it leaves enough to learn from."""
        return self.rss > 0 and self.df_residual > 1

    @property
    def sigma(self) -> float:
        return float(np.sqrt(self.rss / self.df_residual)) if self.df_residual > 0 else np.nan

    @property
    def ranges(self) -> Floats:
        """A row for each column: its lowest and highest value, its mean and its deviation."""
        return np.column_stack([self.low, self.high, self.mean, self.deviation])

    @cached_property
    def two_valued(self) -> Mask:
        """Only a column that sits wholly at its two ends has so much variance."""
        return self.deviation**2 >= (self.mean - self.low) * (self.high - self.mean) * (1 - 1e-9)

    @cached_property
    def indicators(self) -> Mask:
        return np.asarray(self.two_valued & (self.low == 0) & (self.high == 1))

    @cached_property
    def whitener(self) -> Floats:
        """R⁻ᵀ, shape (rank, p + 1): turns shifted columns into orthonormal ones."""
        whitener = np.zeros((self.rank, len(self.shift) - 1))
        whitener[:, self.kept] = invert(self.factor).T
        return whitener

    @cached_property
    def inverse_gram(self) -> Floats:
        return np.asarray(self.whitener.T @ self.whitener)

    @cached_property
    def coefficient_functions(self) -> Floats:
        """Each estimate as a whitened column. The intercept is the fit at zero."""
        functions = self.whitener.copy()
        functions[:, 0] -= self.whitener @ self.shift[:-1]
        return functions

    @cached_property
    def effects(self) -> Floats:
        """The fitted values' coordinates in those orthonormal columns."""
        return np.asarray(self.factor @ self.line.centred[self.kept])

    @cached_property
    def slopes_factor(self) -> Floats:
        """The factor of the kept columns, centred if there is an intercept, at unit length."""
        factor = self.factor[int(self.intercept) :, int(self.intercept) :]
        return np.asarray(factor / np.linalg.norm(factor, axis=0))

    @cached_property
    def condition_number(self) -> float:
        """Of the standardised design, so that units do not change it."""
        if not (factor := self.slopes_factor).size:
            return 1.0
        least, most = np.linalg.eigvalsh(factor.T @ factor)[[0, -1]]  # Quicker, but it squares.
        return float(np.sqrt(most / least) if most < 1e5 * least else np.linalg.cond(factor))

    @property
    def raw_factor(self) -> Floats:
        """The factor of the kept columns as they are, unshifted."""
        return self.factor + np.outer(self.factor[:, 0], self.shift[self.kept])

    def whiten(self, centred: Floats) -> Floats:
        out = np.empty((self.rank, centred.shape[1]))
        triangular_product(self.whitener, centred, self.kept, out)
        return out

    def determined_by(self, index: int) -> Ints:
        """Return the columns that determine `aliased[index]`, as they are before any shift."""
        relation, column = self.relations[index].copy(), self.aliased[index]
        parts = relation * self.shift[:-1]
        constant = relation[0] + self.shift[column] - parts.sum()
        size = np.abs(parts).sum() + abs(self.shift[column]) + self.deviation[column]
        relation[0] = abs(constant) > 1e-9 * size
        return np.flatnonzero(relation)


def triangular_product(matrix: Floats, columns: Floats, ends: Ints, out: Floats) -> None:
    """Multiply in panels, skipping the zeros that each row of `matrix` has past its end."""
    for start in range(0, len(matrix), PANEL):
        raise_if_cancelled()
        rows = slice(start, start + PANEL)
        width = ends[rows][-1] + 1
        np.matmul(matrix[rows, :width], columns[:width], out=out[rows])


def solve(
    summary: Summary, *, intercept: bool, blocks: Blocks | None = None, noise: Floats | float = 0.0
) -> Ols:
    """Solve from a triangular summary. With `blocks`, refine where that helps or is free.

    `noise` is the norm of each column's error, where that is more than rounding.
    """
    origin = np.zeros_like(summary.shift)
    shift = summary.shift if intercept else origin
    sizes = np.linalg.norm(summary.about(origin), axis=0)
    shifted = summary.about(shift)
    kept, aliased, relations, reduced = find_rank(
        shifted, sizes + noise / ALIAS_NOISE, intercept=intercept
    )
    factor, residual = np.ascontiguousarray(reduced[: len(kept), :-1]), reduced[len(kept) :, -1]
    centred = np.zeros(len(shift) - 1)
    centred[kept] = np.linalg.solve(factor, reduced[: len(kept), -1])
    response = shifted[int(intercept) :, -1]
    ols = Ols(
        n_rows=summary.n_rows,
        weight=summary.weight,
        log_weight=summary.log_weight,
        intercept=intercept,
        shift=shift,
        mean=summary.shift,
        deviation=summary.deviation,
        low=summary.low,
        high=summary.high,
        kept=kept,
        aliased=aliased,
        relations=relations,
        factor=factor,
        line=Line.from_centred(centred, shift),
        rss=float(residual @ residual),
        tss=float(response @ response),
    )
    if blocks is not None and (
        is_small(blocks)
        or ols.tss > REFINE_INFLATION * ols.rss
        or inflation(factor).max(initial=1) > REFINE_INFLATION
    ):
        ols = _refined(ols, blocks)
    return _without_noise(ols, sizes, float(np.ravel(noise)[-1]) / 100)


def _refined(ols: Ols, blocks: Blocks) -> Ols:
    """Correct the solution by the semi-normal equations, with a gradient that is nearly exact."""
    line, rss = ols.line, ols.rss
    shift = fractions(ols.shift)
    for _ in range(MAX_REFINEMENTS):
        found = blocks.scan(partial(exact_gradient, estimates=line.estimates))
        gradient = found.gradient - shift[:-1] * found.gradient[0]
        whitened = ols.whitener @ gradient.astype(float)
        step = whitened @ ols.whitener
        exact = fractions(line.estimates)
        centred = line.estimates + step
        centred[0] = float(exact[0] + exact @ shift[:-1] - shift[-1]) + step[0]
        step[0] -= step @ ols.shift[:-1]
        line = Line(line.estimates + step, centred)
        rss = max(found.rss - float(whitened @ whitened), 0.0)
        if (np.abs(step) <= 1e-11 * np.abs(line.estimates)).all():
            break
    return replace(ols, line=line, rss=rss)


def _without_noise(ols: Ols, sizes: Floats, noise: float) -> Ols:
    """Call a fit exact if its residuals are within the rounding of the data."""
    parts = np.abs(ols.line.estimates) * sizes[:-1]
    if ols.df_residual > 0 and np.sqrt(ols.rss) > noise + EXACT_NOISE * (sizes[-1] + parts.sum()):
        return ols
    real = parts > EPSILON * sizes[-1]
    estimates = np.where(real, ols.line.estimates, 0.0)
    line = Line(estimates, np.append(ols.line.centred[0], estimates[1:]))
    return replace(ols, line=line, rss=0.0)
