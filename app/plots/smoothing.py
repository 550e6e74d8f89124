"""A trend through a cloud of points."""

import numpy as np

from app.arrays import Floats
from app.plots.sample import drawable

SPAN = 2 / 3
MIN_ROWS, MAX_ROWS = 10, 4_000
N_KNOTS = 40
TAIL = 0.005  # The rows at each end are too sparse to show a trend.


def smooth(x: Floats, y: Floats, counts: Floats, span: float = SPAN) -> tuple[Floats, Floats]:
    """Return knots and LOWESS at them: local lines, tricube weights, no robustness steps."""
    usable = np.flatnonzero(drawable(x, y))
    usable = usable[:: len(usable) // MAX_ROWS + 1]
    x, y, counts = x[usable], y[usable], counts[usable]
    if len(x) < MIN_ROWS or len(np.unique(x)) < 3:
        return np.empty(0), np.empty(0)
    knots = np.unique(np.quantile(x, np.linspace(TAIL, 1 - TAIL, N_KNOTS), method="nearest"))
    offsets = (x - knots[:, None]) / np.ptp(x)
    distances, neighbour = np.abs(offsets), max(int(span * len(x)) - 1, 5)
    reach = np.partition(distances, neighbour, axis=1)[:, [neighbour]]
    ratio = np.minimum(distances / np.maximum(reach, 1e-12), 1)
    closeness = 1 - ratio * ratio * ratio
    weights = closeness * closeness * closeness * counts
    weights /= weights.sum(axis=1, keepdims=True)
    middle = (weights * offsets).sum(axis=1)
    offsets -= middle[:, None]
    level, leaning = weights @ (y - y.mean()), weights * offsets
    slope = leaning @ (y - y.mean()) / np.maximum((leaning * offsets).sum(axis=1), 1e-16)
    return knots, y.mean() + level - slope * middle
