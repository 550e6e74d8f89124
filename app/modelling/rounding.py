"""Rounding the extremes and residuals that a model keeps, since each is one row's value.

The service predicts with the rounded values, so a bundle that holds only those answers alike.
"""

from dataclasses import replace

import numpy as np

from app.arrays import Floats
from app.data.schema import Column
from app.formula.inversion import InverseTransform
from app.regression.adaptive import Spread
from app.regression.ols import Ols
from app.regression.smearing import Smear

RANGE_DIGITS = 2
"""Of a range's width: its ends move to a grid of a tenth to a hundredth of it."""
DRIVER_DIGITS = 3
"""The variance model is log-linear out to these ranges, so a coarser grid would move it."""
RESIDUAL_DIGITS = 3
MAX_DIGITS = 15
CALENDAR_DAYS = (-719_162.0, 2_932_896.0)
"""The years 1 to 9999, in days since 1970."""


def round_outward(bounds: Floats, digits: int = RANGE_DIGITS) -> Floats:
    """Widen ranges to a decimal grid. `bounds` has shape (2, ...): the lows, then the highs.

    A bound keeps its sign, so that a range on which a log is defined remains one.
    """
    low, high = bounds
    with np.errstate(all="ignore"):
        exponent = np.floor(np.log10(high - low)) + 1 - digits
        rounded = np.array([_round_down(low, exponent), 0.0 - _round_down(-high, exponent)])
    return np.where(np.isfinite(rounded), rounded, bounds)


def round_response_range(bounds: Floats, inverse: InverseTransform | None) -> Floats:
    """Round outward, with more digits where fewer would reach a pole of `inverse`."""
    if inverse is None:
        return round_outward(bounds)
    result = np.array(bounds, float)
    is_pending = np.ones(bounds.shape[1:], bool)
    for digits in range(RANGE_DIGITS, MAX_DIGITS):
        rounded = round_outward(bounds, digits)
        with np.errstate(all="ignore"):
            steps = np.diff(inverse(np.array([rounded[0], *bounds, rounded[1]])), axis=0)
            is_monotonic = (np.isfinite(steps) & (steps * np.sign(steps[1]) >= 0)).all(axis=0)
        result = np.where(is_pending & is_monotonic, rounded, result)
        is_pending &= ~is_monotonic
        if not is_pending.any():
            break
    return result


def _round_down(values: Floats, exponent: Floats) -> Floats:
    """Round down to a multiple of 10^exponent, or to one digit where that would give zero."""
    exponent = np.where(values > 0, np.minimum(exponent, np.floor(np.log10(values))), exponent)
    # Negative powers of ten are inexact, so the step is kept as a ratio.
    numerator = 10.0 ** np.maximum(exponent, 0)
    denominator = 10.0 ** np.maximum(-exponent, 0)
    multiple = np.rint(values * denominator / numerator)
    multiple = np.where(multiple * numerator / denominator > values, multiple - 1, multiple)
    return np.asarray(multiple * numerator / denominator)


def round_design_ranges(
    ols: Ols, inverse: InverseTransform | None, *, is_within_levels: bool
) -> Ols:
    """Round the range of each column of [1 X y]. `inverse` is that of the response."""
    bounds = np.array([ols.low, ols.high])
    if is_within_levels:  # A bundle may move the origin of columns less their level means.
        rounded = round_outward(bounds - ols.shift) + ols.shift
    else:
        rounded = round_outward(bounds)
        rounded[:, -1] = round_response_range(bounds[:, -1], inverse)
    return replace(ols, low=rounded[0], high=rounded[1])


def round_input_range(statistics: list[float], column: Column | None) -> list[float]:
    """Round the first two of an input's minimum, maximum, mean and standard deviation."""
    bounds = round_outward(np.array(statistics[:2]))
    if column and column.type == "datetime":
        bounds = bounds.clip(*CALENDAR_DAYS)
    return [*bounds.tolist(), *statistics[2:]]


def round_response_bounds(bounds: list[float], inverse: InverseTransform | None) -> list[float]:
    return list(round_response_range(np.array(bounds), inverse).tolist())


def round_variance_model(spread: Spread, *, rounds_residuals: bool) -> Spread:
    drivers = spread.drivers.copy()
    drivers[:, 2:] = round_outward(drivers[:, 2:].T, DRIVER_DIGITS).T
    quantiles = _round_residuals(spread.quantiles) if rounds_residuals else spread.quantiles
    return replace(spread, drivers=drivers, quantiles=quantiles)


def list_smearing_nodes(smear: Smear, *, rounds_residuals: bool) -> list[list[float]]:
    """Return the nodes that `smear` uses. For an exponential inverse, one replaces them all."""
    has_residuals = len(smear.errors) > 1
    nodes = _round_residuals(smear.errors) if has_residuals and rounds_residuals else smear.errors
    return [nodes.tolist(), smear.shares.tolist()]


def _round_residuals(residuals: Floats) -> Floats:
    return np.array([float(f"{residual:.{RESIDUAL_DIGITS}g}") for residual in residuals])
