"""Why neighbours' errors are alike: time, runs of one unit, or the way the file is sorted."""

from typing import Literal

import numpy as np

from app.arrays import Floats
from app.diagnostics.examined_model import Companion, ExaminedModel

SORTED = 0.9
"""The share of steps, or of neighbours' likeness, from which a column is the file's order."""
WANDERING = 0.7
FAINT = 0.3
"""With no column of times, a correlation below this is too little to call the rows a series."""
Cause = Literal["time", "runs", "sorting"]


def cause_of(
    model: ExaminedModel, size: float, first: float, threshold: float
) -> tuple[Cause, Companion | None]:
    """`size` is the largest autocorrelation. Also return the column that shows why, if one does."""
    # A sorted input that takes a few steps is a coarse trend, and says nothing of units.
    columns, trial = [c for c in model.companions if c.is_time or not _is_stepped(c)], model.trial
    runs = [c for c in columns if c.in_runs and c.codes.max() + 1 >= 5]
    units = max((c for c in runs if not c.is_time), key=lambda c: c.codes.max(), default=None)
    time = next((c for c in columns if c.is_time and c.is_sorted), None)
    if model.order_by or model.series_names or (time and (units is None or not time.in_runs)):
        return "time", time
    if units:
        return "runs", units
    # Sorting by the target, or by anything like it, leaves errors that drift but do not linger.
    places = np.linspace(-1, 1, len(trial.block))
    curve = np.polynomial.legendre.legvander(places, min(len(places) // 20 + 1, 12))
    drift = curve @ np.linalg.solve(curve.T @ curve, curve.T @ trial.weighted)
    share = float(drift @ drift / (trial.weighted @ trial.weighted))
    steps = np.sign(np.diff(trial.response))
    is_sorted = abs(steps.sum()) > (2 * SORTED - 1) * np.count_nonzero(steps)
    is_smooth = any(lag_one(trial.centred[c]) > SORTED for c in [*model.continuous.values()][:50])
    if (is_sorted and not is_smooth) or (first > 0 and size < share + threshold / 2 * (1 - share)):
        return "sorting", None
    is_grouped = any(
        c.in_runs and not c.is_time and (c.codes.max() > 1 or not c.is_number) for c in columns
    )
    is_faint = size < FAINT and not is_smooth
    return "runs" if is_grouped or is_faint or _has_runs(model) else "time", None


def _is_stepped(column: Companion) -> bool:
    return (
        column.is_input
        and column.is_number
        and column.is_sorted
        and 4 < int(column.codes.max()) < 14
    )


def lag_one(values: Floats) -> float:
    values = values - values.mean()
    return float(values[1:] @ values[:-1] / (values @ values or 1))


def _has_runs(model: ExaminedModel) -> bool:
    """Whether a continuous input stays the same from row to row, as a unit's own features do."""
    data = model.trial.block.unabsorbed[[column - 1 for column in model.continuous.values()]]
    same = (data[:, 1:] == data[:, :-1]).mean(axis=1)
    far = (data == np.roll(data, data.shape[1] // 3, axis=1)).mean(axis=1)
    return bool(((same > 0.5 + far / 2) & ((data[:, 1:] < data[:, :-1]).any(axis=1))).any())


def wanders(model: ExaminedModel, correlation: float) -> bool:
    """Engle and Granger's test: could the errors be a random walk, and the relation spurious?"""
    n, n_slopes = model.ols.n_rows, min(len(model.continuous), 4)
    statistic = (correlation - 1) * np.sqrt(n / max(1 - correlation**2, 1e-12))
    return correlation > WANDERING and bool(statistic > -3.4 - 0.4 * n_slopes)
