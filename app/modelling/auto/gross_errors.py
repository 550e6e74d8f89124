"""Telling gross errors from a heavy tail. Only the tail counts toward a predicted mean."""

from collections.abc import Callable

import numpy as np

from app.arrays import Floats, Ints

MAX_GROSS_ERROR_COUNT = 3
"""The mean of k equal outliers has a t statistic of √k, so four are evidence of a tail."""
MIN_GAP_RATIO = 10.0
"""Even in a Pareto tail of index 2, the largest is this far beyond the fourth in 3% of samples."""


def compute_error_sizes(
    residuals: Floats, weights: Floats | None, inverse: Callable[[Floats], Floats], center: float
) -> Floats:
    """Return each residual's size in the target's units, as an error of the prediction `center`."""
    sizes = np.abs(inverse(center + residuals) - inverse(np.array([center])))
    return np.asarray(sizes if weights is None else sizes * np.sqrt(weights))


def find_largest_errors(sizes: Floats) -> Ints:
    """Return the indices of the only errors that `find_gross_errors` reads, largest first."""
    count = min(MAX_GROSS_ERROR_COUNT + 1, len(sizes))
    indices = np.argpartition(sizes, -count)[-count:]
    return indices[np.argsort(-sizes[indices])]


def find_gross_errors(sizes: Floats) -> Ints:
    """Return the indices of the few errors that are an order of magnitude beyond all others."""
    indices = find_largest_errors(sizes)
    return np.compress(sizes[indices] > MIN_GAP_RATIO * sizes[indices[-1]], indices)
