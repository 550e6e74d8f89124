"""The distribution of a fit's residuals over every training row, without its gross errors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.arrays import Floats
from app.modelling.auto.gross_errors import (
    compute_error_sizes,
    find_gross_errors,
    find_largest_errors,
)
from app.regression.ols import Ols
from app.regression.residuals import Residuals, collect
from app.regression.scan import Blocks, Sums
from app.regression.smearing import binned


@dataclass(frozen=True)
class _DistributionSums(Sums):
    """`largest` has the size, the residual and the weight of each block's largest errors."""

    bins: Floats
    weighted_sum: float
    largest: list[Floats]


@dataclass(frozen=True, slots=True)
class ResidualDistribution:
    """`bins` are those of `smearing.binned`, and `mean` is weighted."""

    bins: Floats
    mean: float


def scan_residuals(
    blocks: Blocks, ols: Ols, inverse: Callable[[Floats], Floats]
) -> ResidualDistribution:
    """Summarize the residuals of `ols`. `inverse` takes the response to the target's units."""
    sigma = float(np.sqrt(ols.rss / ols.weight))
    sums = collect(blocks.compact, ols, partial(_sum_residuals, inverse=inverse, sigma=sigma))
    sizes, residuals, weights = np.hstack(sums.largest)
    gross = find_gross_errors(sizes)
    weighted_sum = sums.weighted_sum - residuals[gross] @ weights[gross]
    mean = weighted_sum / (ols.weight - weights[gross].sum())
    return ResidualDistribution(sums.bins - binned(residuals[gross], sigma), float(mean))


def _sum_residuals(
    residuals: Residuals, inverse: Callable[[Floats], Floats], sigma: float
) -> _DistributionSums:
    values = residuals.raw
    weights = residuals.block.weights
    sizes = compute_error_sizes(values, weights, inverse, residuals.ols.shift[-1])
    if weights is None:
        weights = np.ones(len(values))
    indices = find_largest_errors(sizes)
    largest = np.array([sizes[indices], values[indices], weights[indices]])
    return _DistributionSums(binned(values, sigma), float(values @ weights), [largest])
