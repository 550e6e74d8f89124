"""What the checks need from the rows, gathered in one scan and in memory that does not grow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.arrays import Floats
from app.diagnostics.auxiliary import Products
from app.regression.residuals import Residuals
from app.regression.scan import Block, Lagged, Shown, Sums, Top

MAX_LAG, TESTED_LAGS = 24, 10
N_EXTREMES = 20
WHITE_MAX_COLUMNS = 6


@dataclass(frozen=True)
class Evidence(Sums):
    """Sums over every row, of weighted residuals e in units of sigma and fitted scores f."""

    powers: Floats  # Σe, Σe², Σe³, Σe⁴
    mean: Products  # of f², f³, 1 and e, with the design
    spread: Products  # of 1, f, f², White's products and e², with the unweighted design
    unweighted_gram: Floats | None
    autocovariances: Lagged
    between_clusters: Lagged | None
    lagged_design: Lagged
    shown: Shown

    @cached_property
    def sample(self) -> Block:
        return Block.join(self.shown.sample)

    @property
    def extremes(self) -> Block:
        return self.shown.extremes.block


def sample_size(n_columns: int) -> int:
    """Enough rows to find any departure that is large enough to matter."""
    fewest = min(5_000, 3_000_000 // (n_columns + 2))
    return max(min(250_000 // (n_columns + 2), 20_000), fewest, 2 * n_columns)


def fitted_scores(residuals: Residuals) -> Floats:
    ols = residuals.ols
    return residuals.fitted / (np.sqrt(ols.effects @ ols.effects / ols.weight) or 1.0)


def is_white_full(rank: int, n_rows: int, intercept: bool) -> bool:
    columns = rank - intercept
    return columns <= WHITE_MAX_COLUMNS and (columns <= 1 or columns * (columns + 3) <= n_rows)


def gather(residuals: Residuals) -> Evidence:
    ols, block = residuals.ols, residuals.block
    error, score = residuals.weighted / ols.sigma, fitted_scores(residuals)
    square, bend, ones = error * error, score * score, residuals.centred[0]
    spread = [ones, score, bend]
    if is_white_full(ols.rank, ols.n_rows, ols.intercept):
        columns = residuals.whitened[int(ols.intercept) :] * np.sqrt(ols.weight)
        spread += [columns[i] * columns[j] for i in range(len(columns)) for j in range(i + 1)]
    mean = np.array([*map(residuals.weigh, (bend, bend * score, ones)), error])
    spreads = np.array([*spread, square])
    weighted = residuals.project(residuals.weigh(np.vstack([mean, np.append(0.0, error[:-1])])))
    between = None
    if block.clusters is not None:
        between = Lagged.of(np.array([error, block.clusters[0]]), TESTED_LAGS, _between_clusters)
    return Evidence(
        powers=np.array([error.sum(), square.sum(), square @ error, square @ square]),
        mean=Products(weighted[:-1], np.dot(mean, mean.T)),
        spread=Products(residuals.project(spreads), np.dot(spreads, spreads.T)),
        unweighted_gram=None if block.weights is None else residuals.gram(),
        autocovariances=Lagged.of(error, MAX_LAG, _autocovariances),
        between_clusters=between,
        lagged_design=_lagged_design(residuals, error, weighted[-1]),
        shown=rows_to_show(residuals, ols.n_rows),
    )


def rows_to_show(residuals: Residuals, n_rows: int) -> Shown:
    block, size = residuals.block, residuals.weighted**2 * residuals.inflation
    scores = [size, size * residuals.leverage * residuals.inflation, residuals.leverage]
    sample = block.sample(sample_size(block.n_columns) / n_rows)
    return Shown(sample, Top.of(block, scores, N_EXTREMES))


def autocovariances(residuals: Residuals) -> Lagged:
    return Lagged.of(residuals.weighted, MAX_LAG, _autocovariances)


def _autocovariances(error: Floats) -> Floats:
    """Σ eₜ·eₜ₋ₗ for lags 0 to MAX_LAG."""
    return np.correlate(np.append(error, np.zeros(MAX_LAG)), error, mode="valid")


def _between_clusters(series: Floats) -> Floats:
    """Σ eₜ·eₜ₋ₗ and Σ (eₜ·eₜ₋ₗ)² for each lag from 1, over rows of different clusters."""
    error, clusters = series
    sums = np.zeros((TESTED_LAGS, 2))
    for lag in range(1, TESTED_LAGS + 1):
        products = error[lag:] * error[:-lag] * (clusters[lag:] != clusters[:-lag])
        sums[lag - 1] = products.sum(), products @ products
    return sums


def _lagged_design(residuals: Residuals, error: Floats, total: Floats) -> Lagged:
    """Σ qₜ·eₜ₋₁. Only the ends are stacked, which spares a copy of the block."""
    ends = np.vstack([residuals.basis_at(np.array([0, len(error) - 1])), error[[0, -1]]])
    return Lagged(total, ends[:, :1], ends[:, 1:], 1, _design_by_previous_error)


def _design_by_previous_error(stacked: Floats) -> Floats:
    return np.asarray(stacked[:-1, 1:] @ stacked[-1, :-1])
