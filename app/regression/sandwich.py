"""The middle of a robust covariance, in the coordinates where the bread is the identity."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from app.arrays import Floats
from app.regression.clusters import ClusterSums, corrections, design_sums
from app.regression.ols import Ols
from app.regression.residuals import Collector, Residuals
from app.regression.scan import Lagged, Sums, Totals
from app.regression.summary import invert

CovarianceKind = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC", "random_walk", "cluster"]
IN_ORDER = ("HAC", "random_walk")
MAX_HAC_LAGS = 1_000


@dataclass(frozen=True, slots=True)
class Covariance:
    """The covariance of a fit's `effects`. `middle` is None where it is σ²·I.

    Whatever has a component along a row of `blind` has no standard error. Those are the directions
    of rows of leverage 1 under HC2 and HC3, or of coefficients that rest on few clusters. For such
    coefficients, `corrections` has a multiplier of the error and degrees of freedom, by column.
    """

    df: float
    middle: Floats | None = None
    blind: Floats | None = None
    corrections: Floats | None = None


def default_lags(n_rows: int) -> int:
    """Newey and West's rule of thumb."""
    return int(4 * (n_rows / 100) ** (2 / 9))


@dataclass(frozen=True, slots=True)
class Running:
    """Of the running sums of some columns: the last, their count, their sum and their products."""

    last: Floats
    n_rows: int
    total: Floats
    products: Floats

    @classmethod
    def of(cls, columns: Floats) -> Running:
        sums = np.cumsum(columns, axis=1)
        return cls(sums[:, -1].copy(), sums.shape[1], sums.sum(axis=1), np.dot(sums, sums.T))

    def plus(self, start: Floats) -> Running:
        crossed = np.outer(self.total + self.n_rows / 2 * start, start)
        total, products = self.total + self.n_rows * start, self.products + crossed + crossed.T
        return Running(self.last + start, self.n_rows, total, products)

    def __add__(self, other: Running) -> Running:
        later = other.plus(self.last)
        sums = self.total + later.total, self.products + later.products
        return Running(later.last, self.n_rows + later.n_rows, *sums)

    @property
    def remaining(self) -> Floats:
        """The products of the sums from each row to the end."""
        return self.plus(-self.last).products + np.outer(self.last, self.last)


def _sum_step_products(series: Floats, lags: int) -> Floats:
    """Return the cross-products of the first differences, without and with Bartlett weights.

    `series` has shape (column_count, row_count), and the result (2, column_count, column_count).
    """
    steps = np.diff(series)
    if not steps.size:
        return np.zeros((2, len(series), len(series)))
    return np.array([np.dot(steps, steps.T), _bartlett(steps, lags)])


def _compute_step_sum_of_squares(step_products: Floats) -> float:
    """Return the long-run sum of squares of a random walk's steps, from `_sum_step_products`.

    The residuals' steps also contain the estimation error times the design's steps, so those are
    regressed out first. The last column of `step_products` is the residuals'.
    """
    design_products = step_products[0, :-1]
    slopes, *_ = np.linalg.lstsq(design_products[:, :-1], design_products[:, -1], rcond=1e-12)
    contrast = np.append(-slopes, 1.0)
    return max(float((contrast @ step_products @ contrast).max()), 0.0)


@dataclass(frozen=True)
class Sandwich(Sums):
    """`middle` is what a kind of covariance sums. `isolated` rows have `blind` directions.

    Clusters also need the `design`'s sums, and a random walk the errors' `steps`.
    """

    middle: Any
    isolated: list[int] = field(default_factory=list)
    blind: list[Floats] = field(default_factory=list)
    design: ClusterSums | None = None
    steps: Lagged | None = None


def sandwich_sums(
    residuals: Residuals, kind: CovarianceKind, lags: int, score: Collector[Floats] | None = None
) -> Sandwich:
    """`score` gives what stands in for the weighted residuals, if the loss is not their square."""
    error, block = score(residuals) if score else residuals.weighted, residuals.block
    if kind == "random_walk":
        series = np.vstack([residuals.basis, error])
        steps = Lagged.of(series, lags + 1, partial(_sum_step_products, lags=lags))
        return Sandwich(Running.of(residuals.basis), steps=steps)
    if kind == "HAC" and block.time_indices is not None:
        timed_scores = np.vstack([residuals.basis * error, block.time_indices])
        return Sandwich(Lagged.of(timed_scores, lags, partial(_sum_panel_bartlett, lags=lags)))
    if kind == "HAC":
        return Sandwich(Lagged.of(residuals.basis * error, lags, partial(_bartlett, lags=lags)))
    if block.clusters is not None:
        scores = np.ascontiguousarray((residuals.basis * error).T)
        ways = Totals(enumerate(ClusterSums.of(codes, scores) for codes in block.clusters))
        return Sandwich(ways, design=design_sums(residuals, block.clusters[0]))
    if kind not in ("HC2", "HC3"):
        return Sandwich(residuals.gram(residuals.weigh(error)))
    error = error * (residuals.inflation if kind == "HC3" else np.sqrt(residuals.inflation))
    isolated = np.flatnonzero(residuals.isolated)
    if block.level_leverage is not None:  # A level's only row informs no slope.
        isolated = isolated[(residuals.leverage - block.level_leverage)[isolated] > 1e-3]
    middle = residuals.gram(residuals.weigh(error))
    return Sandwich(middle, block.rows[isolated].tolist(), [*residuals.basis_at(isolated).T])


@dataclass(frozen=True, slots=True)
class Counts:
    """The rows, parameters, clusters and panel periods that the small-sample factors count."""

    n_rows: int
    n_parameters: float
    n_clusters: int = 0
    period_count: int | None = None


def robust_covariance(ols: Ols, kind: CovarianceKind, sums: Sandwich, counts: Counts) -> Covariance:
    """Apply the small-sample factors of R's sandwich, or for clusters and panels fixest's."""
    middle, df = sums.middle, ols.df_residual
    if sums.design:
        return _clustered(ols, [each.total for each in middle.values()], sums.design.total, counts)
    if sums.steps:  # Each step is felt by all the rows after it.
        return Covariance(
            df, middle.remaining * _compute_step_sum_of_squares(sums.steps.total) / df
        )
    if kind == "HAC" and counts.period_count is not None:
        period_count = max(counts.period_count, 2)
        return Covariance(period_count - 1, middle.total * _compute_factor(counts, period_count))
    if kind == "HAC":
        return Covariance(df, middle.total)
    blind = np.array(sums.blind) if sums.blind else None
    factor = counts.n_rows / max(counts.n_rows - counts.n_parameters, 1) if kind == "HC1" else 1
    return Covariance(df, middle * factor, blind)


def _compute_factor(counts: Counts, group_count: int) -> float:
    """Return fixest's small-sample factor G/(G − 1) · (n − 1)/(n − k), for clusters or periods."""
    df_residual = max(counts.n_rows - counts.n_parameters, 1)
    return group_count / (group_count - 1) * (counts.n_rows - 1) / df_residual


def _clustered(ols: Ols, scores: list[Floats], design: Floats, counts: Counts) -> Covariance:
    """Two ways come with a third, their cells, which both of them have counted."""
    groups = counts.n_clusters
    middle, *others = (each.T @ each for each in scores)
    if others:
        middle = _semidefinite(ols, middle + others[0] - others[1])
    middle *= _compute_factor(counts, groups)
    found = np.tile([[1.0], [groups - 1]], len(ols.shift) - 1)
    found[:, ols.kept] = corrections(ols, design, groups)
    blind = ols.raw_factor.T[found[0, ols.kept] != 1]
    if not blind.size:
        return Covariance(groups - 1, middle)
    return Covariance(groups - 1, middle, blind / np.linalg.norm(blind, axis=1)[:, None], found)


def _semidefinite(ols: Ols, middle: Floats) -> Floats:
    """As fixest does, drop the negative eigenvalues of the shown coefficients' covariance."""
    shown = slice(ols.trace is not None, None)  # Fixed effects hide the intercept.
    factor, mended = ols.raw_factor[shown, shown], np.zeros_like(middle)
    if np.linalg.eigvalsh(middle[shown, shown]).min(initial=0) >= 0:
        return middle
    variances, axes = np.linalg.eigh(invert(factor) @ middle[shown, shown] @ invert(factor).T)
    root = factor @ axes * np.sqrt(variances.clip(0))
    mended[shown, shown] = root @ root.T
    return mended


def _bartlett(scores: Floats, lags: int) -> Floats:
    """Sum sᵢsⱼᵀ(1 − |i − j|/(lags + 1)) over pairs, at a cost that does not grow with `lags`.

    That weight is the share of the windows of lags + 1 rows that hold both i and j.
    """
    n = scores.shape[1]
    windows = np.empty((len(scores), n + lags))
    np.cumsum(scores, axis=1, out=windows[:, :n])
    windows[:, n:] = windows[:, n - 1 : n]
    windows[:, lags + 1 :] -= windows[:, : n - 1].copy()
    return np.asarray(np.dot(windows, windows.T) / (lags + 1))


def _sum_panel_bartlett(timed_scores: Floats, lags: int) -> Floats:
    """Sum the Bartlett-weighted products of scores whose time indices may have gaps.

    A window's sum changes only where a row enters or leaves it, so each run of equal windows is
    counted once and weighted by its length.

    Parameters
    ----------
    timed_scores : shape (rank + 1, row_count)
        The scores, and below them the increasing time indices.
    """
    scores = timed_scores[:-1]
    time_indices = timed_scores[-1]
    event_times = np.concatenate([time_indices, time_indices + lags + 1])
    order = np.argsort(event_times, kind="stable")
    run_lengths = np.diff(event_times[order])
    windows = np.cumsum(np.hstack([scores, -scores]).take(order[:-1], axis=1), axis=1)
    windows *= np.sqrt(run_lengths)
    return np.asarray(np.dot(windows, windows.T) / (lags + 1))
