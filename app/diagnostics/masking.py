"""Outliers that hide each other, so that leaving out any one of them shows nothing."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import SIGNIFICANT
from app.regression.inference import t_p_value
from app.regression.residuals import Residuals
from app.regression.solvers.robust import quick_errors
from app.sampling import sample_rows

MAX_RANK, ROWS_PER_COLUMN, SEARCHED_ROWS = 25, 5, 600
GAP, FAR, MOST = 1.4, 4.0, 0.4
"""Outliers lie FAR scales out, beyond a GAP that a long tail lacks, and are a minority."""
SHIFT = 0.5
"""By this many of the other rows' sigmas, they must move the slopes' part of the fitted values."""


@dataclass(frozen=True, slots=True)
class Masked:
    """`weight` is the log-likelihood per row that is won by setting them aside."""

    rows: Ints
    shift: float
    weight: float


def find_masked(model: ExaminedModel) -> Masked | None:
    trial, first = model.trial, int(model.ols.intercept)
    n, rank = len(trial.block), trial.ols.rank
    if not first < rank <= min(MAX_RANK, n / ROWS_PER_COLUMN) or trial.block.levels is not None:
        return None
    errors, scale = quick_errors(trial, sample_rows(trial.block.rows, SEARCHED_ROWS / n))
    sizes = np.abs(errors) / scale
    ordered = np.sort(sizes)[::-1][: int(MOST * n) + 1]
    gaps = np.flatnonzero((ordered[:-1] > GAP * ordered[1:]) & (ordered[:-1] > FAR))
    if not gaps.size or not gaps[-1]:  # One alone hides behind nothing.
        return None
    # Rows that just trail off, as at a floor, are as far from each other as from the rest.
    widths = ordered[gaps] - ordered[gaps + 1]
    is_clean = widths > ordered[gaps - (gaps + 1) // 4] - ordered[gaps]
    if not (is_clean & (2 * (gaps + 1) > gaps[-1])).any():
        return None
    apart = sizes >= ordered[gaps[-1]]
    rest = trial.without(trial.block.rows[apart].tolist())
    if not rest.ols.has_residuals or rest.ols.rank < rank:
        return None
    outside = Residuals(trial.block.take(apart), rest.ols)
    nearest = np.abs(outside.weighted / np.sqrt(1 + outside.leverage)).min() / rest.ols.sigma
    move = trial.ols.factor @ (rest.ols.line.estimates - trial.ols.line.estimates)[trial.ols.kept]
    shift = float(np.linalg.norm(move[first:]) / np.sqrt(n) / rest.ols.sigma)
    if shift < SHIFT or t_p_value(nearest, rest.ols.df_residual) * n > SIGNIFICANT:
        return None
    rows = trial.block.rows[apart][np.argsort(-sizes[apart])]
    return Masked(rows, shift, float(np.log(trial.ols.sigma / rest.ols.sigma)))


def joint_pull(extremes: Residuals) -> tuple[float, Ints]:
    """Return the largest Cook's distance of two rows left out together, and those rows."""
    hat, errors = extremes.basis.T @ extremes.basis, extremes.weighted
    own, spare = hat.diagonal()[:, None], (1 - extremes.leverage)[:, None]
    determinant = spare * spare.T - hat * hat
    usable = (determinant > 0.05) & ~np.eye(len(hat), dtype=bool)
    determinant = np.where(usable, determinant, np.inf)
    left_out: Floats = (spare.T * errors[:, None] + hat * errors) / determinant
    squares = own * left_out**2 + (own * left_out**2).T + 2 * hat * left_out * left_out.T
    pair = np.array(divmod(int(squares.argmax()), len(hat)))
    ols = extremes.ols
    return float(squares.max() / ols.n_parameters / ols.sigma**2), extremes.block.rows[pair]
