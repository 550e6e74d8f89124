"""Prediction intervals that assume neither normal errors nor an even spread.

The size of the leave-one-out errors is modelled as a smooth function of the fitted value, and of
one column where that drives it. The errors, divided by that size, give the interval's quantiles.
Under weights the size starts from 1/√weight, and the weight drives it too, in case that is wrong.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from app.arrays import Floats
from app.regression.ols import Line, Ols
from app.regression.residuals import Residuals

MIN_ROWS = 10
ROWS_PER_COEFFICIENT = 40
SPACING = (1 - np.cos(np.linspace(0, np.pi, 300))) / 2
"""Of the ranks that are kept. The tails, where intervals end, keep the most."""
BEND_RANGE = 2.0
DIRECTIONS = np.array([-1.0, 1.0])
"""The signs of the lower and the upper offset."""
MAX_LOG_SCALE = 600.0
"""Keeps the exponential finite."""
MIN_FITTED_RANGE = 1e-6
"""Relative to the mean absolute error. Fitted values that vary less differ only by rounding."""


@dataclass(frozen=True, slots=True)
class Spread:
    """`drivers` has a row (mean, deviation, low, high) for the fitted value, `column`, weight."""

    column: int | None
    drivers: Floats
    coefficients: Floats
    probabilities: Floats
    quantiles: Floats

    @classmethod
    def restore(cls, stored: dict[str, Any] | None) -> Spread | None:
        arrays = {name: np.array(v) for name, v in (stored or {}).items() if name != "column"}
        return cls(stored["column"], **arrays) if stored else None

    def supports(self, level: float) -> bool:
        """Whether enough errors were seen to place this level's bounds among them."""
        return bool((1 - level) / 2 >= self.probabilities[0])

    def compute_offsets(
        self, ols: Ols, centred: Floats, fitted: Floats, weights: Floats | None, level: float
    ) -> Floats:
        """Return what to add to each prediction: a row for the lower bound and one for the upper.

        `centred` and `fitted` are the design and the predictions, less `ols.shift`.
        """
        basis = _basis(_values(centred, fitted, self.column, weights), self.drivers)
        log_scale = self.coefficients @ basis[: len(self.coefficients)]
        # With rare large errors both quantiles can have one sign, and exclude the prediction.
        quantiles = (self._bounds(1 - level) * DIRECTIONS).clip(0)[:, None]
        widths = np.exp(np.minimum(log_scale, MAX_LOG_SCALE)) * quantiles
        # The log-linear scale is unbounded, but an error seldom exceeds the response's range.
        max_width = ols.high[-1] - ols.low[-1]
        if weights is not None:
            min_weight = np.exp(self.drivers[-1, 2])
            max_width = max_width * np.sqrt(np.maximum(weights, min_weight))
        typical_widths = np.exp(self.coefficients[0]) * quantiles
        widths = np.minimum(widths, np.maximum(max_width, typical_widths))
        row_variances = 1.0 if weights is None else 1 / weights
        widths *= np.sqrt(row_variances + _compute_extrapolation_leverage(ols, centred))
        return np.asarray(widths * DIRECTIONS[:, None])

    def _bounds(self, miss: float) -> Floats:
        """Share the misses between the tails by their lengths, which makes the interval shortest.

        A bound at the steep end of skewed errors would also lose much to a slight misplacement.
        """

        def quantiles(*probabilities: float) -> Floats:
            return np.asarray(np.interp(probabilities, self.probabilities, self.quantiles))

        rarest = self.probabilities[0]
        if miss < 2 * rarest:  # Past the most extreme error seen, go on as Student's t would.
            stretch = np.divide(*special.stdtrit(1 / rarest - 2, [miss / 2, rarest]))
            return np.asarray(quantiles(0.5) + (quantiles(0, 1) - quantiles(0.5)) * stretch)
        below, _, above = np.diff(quantiles(0.02, 0.15, 0.85, 0.98)) + 1e-12
        lower = min(max(miss * below / (below + above), rarest), miss - rarest)
        return quantiles(lower, 1 - miss + lower)


def _compute_extrapolation_leverage(ols: Ols, centred: Floats) -> Floats:
    """Return each row's leverage in excess of that of the nearest row within the training ranges.

    Leave-one-out errors include the coefficients' variance only at the training rows.
    """
    low = (ols.low - ols.shift)[:-1, None]
    high = (ols.high - ols.shift)[:-1, None]
    clipped = centred.clip(low, high)
    is_outside = (clipped != centred).any(axis=0)
    excess = np.zeros(len(is_outside))
    if is_outside.any():
        leverage = np.square(ols.whiten(centred[:, is_outside])).sum(axis=0)
        clipped_leverage = np.square(ols.whiten(clipped[:, is_outside])).sum(axis=0)
        excess[is_outside] = (leverage - clipped_leverage).clip(0)
    return excess


def learn_spread(
    residuals: Residuals, line: Line, column: int | None, weights: Floats | None
) -> Spread | None:
    """For a line other than the least-squares one, its gap from that is added to the errors."""
    usable, own = ~residuals.isolated, residuals.of(line)
    errors = own + residuals.raw * (residuals.inflation - 1)
    fitted = line.centred @ residuals.centred[:-1]
    centred = residuals.centred[: (column or 0) + 1].compress(usable, 1)
    weights = None if weights is None else weights[usable]
    return fit_variance_model(errors[usable], centred, fitted[usable], column, weights)


def fit_variance_model(
    errors: Floats, centred: Floats, fitted: Floats, column: int | None, weights: Floats | None
) -> Spread | None:
    """Fit the scale and the quantiles of out-of-fold `errors`, or return None if they are too few.

    `fitted` must be a function of the inputs alone. Out-of-fold predictions are not: each moves
    against its own row's error, and without a slope that is all of their variation.
    """
    if (n := len(errors)) < MIN_ROWS or not errors.any():
        return None
    if np.ptp(fitted) <= MIN_FITTED_RANGE * np.abs(errors).mean():
        fitted = np.zeros(n)
    errors = errors if weights is None else errors * np.sqrt(weights)
    values = _values(centred, fitted, column, weights)
    drivers = np.array([_describe_driver(driver) for driver in values])
    basis = _basis(values, drivers)[: 1 + n // ROWS_PER_COEFFICIENT]
    coefficients = _log_linear(basis, np.abs(errors))
    scaled = np.sort(errors / np.exp(coefficients @ basis))
    ranks = np.rint(SPACING * (n - 1)).astype(int)
    ranks = ranks[np.diff(ranks, prepend=-1) > 0]
    return Spread(column, drivers, coefficients, (ranks + 1) / (n + 1), scaled[ranks])


def _describe_driver(values: Floats) -> list[float]:
    """Return a driver's mean, standard deviation, minimum and maximum."""
    deviation = values.std() if np.ptp(values) else 1.0
    return [values.mean(), deviation, values.min(), values.max()]


def _values(centred: Floats, fitted: Floats, column: int | None, weights: Floats | None) -> Floats:
    values = [fitted] if column is None else [fitted, centred[column]]
    return np.array(values if weights is None else [*values, np.log(weights)])


def _basis(values: Floats, drivers: Floats) -> Floats:
    mean, deviation, low, high = drivers.T[:, :, None]
    scores = (values.clip(low, high) - mean) / deviation
    bends = scores.clip(-BEND_RANGE, BEND_RANGE)
    return np.vstack([np.ones(values.shape[1]), scores, bends * bends, bends * bends * bends])


def _log_linear(basis: Floats, sizes: Floats) -> Floats:
    """Fit E[size] = exp(coefficients·basis) as a gamma model, by damped Fisher scoring."""
    # The slight ridge settles columns that repeat others, as those of a two-valued driver do.
    inverse = np.linalg.inv(basis @ basis.T + 1e-8 * len(sizes) * np.eye(len(basis)))
    coefficients = np.zeros(len(basis))
    coefficients[0] = np.log(sizes.mean())
    for _ in range(30):
        ratios = np.minimum(sizes / np.exp(coefficients @ basis), 6)  # No one row sets the scale.
        step = inverse @ (basis @ (ratios - 1))
        change = np.abs(step @ basis).max()
        coefficients += step / max(change, 1)
        if change < 0.02:
            break
    return coefficients
