"""The mean of a transformed target, by Duan's smearing: the average of undoing fit + error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from app.arrays import Floats
from app.regression.ols import Line, Ols
from app.regression.residuals import Residuals
from app.regression.scan import Sums

N_BINS, BINS_PER_UNIT = 81, 8
"""Of the arcsinh of an error in sigmas, so that bins are narrow where errors are many."""


@dataclass(frozen=True)
class ErrorBins(Sums):
    """`ends` has each block's lowest and highest response."""

    bins: Floats
    ends: list[float]


def error_bins(residuals: Residuals, line: Line) -> ErrorBins:
    ols, response = residuals.ols, residuals.response
    bins = binned(residuals.of(line), np.sqrt(ols.rss / ols.weight) or ols.deviation[-1])
    return ErrorBins(bins, [float(response.min()), float(response.max())])


def binned(errors: Floats, sigma: float) -> Floats:
    """Return the count, the sum and the sum of squares of the errors in each bin."""
    places = np.arcsinh(errors / (sigma or 1.0)) * BINS_PER_UNIT + N_BINS / 2
    bins = places.clip(0, N_BINS - 1).astype(int)
    return np.array([np.bincount(bins, each, N_BINS) for each in (None, errors, errors * errors)])


def error_nodes(bins: Floats) -> list[list[float]]:
    """Return two errors a bin, with its mean and variance, and the share that each stands for."""
    counts, sums, squares = bins[:, bins[0] > 0]
    mean, shares = sums / counts, (counts / counts.sum() / 2).tolist()
    deviation = np.sqrt((squares / counts - mean * mean).clip(0))
    return [np.append(mean - deviation, mean + deviation).tolist(), shares * 2]


def normal_nodes(ols: Ols) -> list[list[float]]:
    """For a model that was stored without its errors."""
    errors, shares = special.roots_hermitenorm(20)
    return [(errors * np.sqrt(ols.rss / ols.weight)).tolist(), (shares / shares.sum()).tolist()]


@dataclass(frozen=True, slots=True)
class Smear:
    """No error takes a value past `low` or `high`, beyond which 1/y would have its pole."""

    inverse: Callable[[Floats], Floats]
    errors: Floats
    shares: Floats
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def of(
        cls, inverse: Callable[[Floats], Floats], nodes: list[list[float]], low: float, high: float
    ) -> Smear:
        errors, shares = np.array(nodes)
        with np.errstate(all="ignore"):
            rises = np.diff(inverse(np.linspace(low, high, 5)))
            rates = np.log(rises[1:] / rises[:-1]) / ((high - low) / 4)
        if not np.ptp(rates) <= 1e-6 * (np.abs(rates[0]) + 1 / (high - low or 1)):
            return cls(inverse, errors, shares, low, high)
        # Where the way back is a straight line or an exponential, one error stands for them all.
        rate = rates[0] if abs(rates[0]) * (high - low) > 1e-6 else 0.0
        shift = special.logsumexp(rate * errors, b=shares) / rate if rate else shares @ errors
        return cls(inverse, np.array([shift]), np.ones(1))

    def __call__(self, values: Floats) -> Floats:
        at = values[:, None]
        smeared = (at + self.errors).clip(np.minimum(at, self.low), np.maximum(at, self.high))
        return np.asarray(np.vecdot(self.inverse(smeared), self.shares))
