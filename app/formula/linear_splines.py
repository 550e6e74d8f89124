"""Linear splines (piecewise-linear bases) with bounded extrapolation.

The first column is the input, clipped at a margin beyond the training range. Each other column is
the hat function of an interior knot, so its coefficient is the curve's deviation there from the
chord between the boundary knots. Columns are centered, so that the product of two splines is an
interaction with little main effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.formula.nodes import Expression, build_call, build_clip

SplineConstants = Sequence[Sequence[float]]
"""The knots, the column means, and the bounds to which the first column is clipped."""
MAX_EXTRAPOLATION = 1e100
HAT_PARAMETER_COUNT = 7
"""The length of the first axis of the result of `build_hat_parameters`."""
_MIN_KNOT_SPACING = 1e-300
"""A constant column has equal knots, whose spacing of 0 has no reciprocal or logarithm."""


@dataclass(frozen=True)
class LinearSpline:
    """A linear spline basis that extends its chord by `extrapolation_ratio` times the range."""

    extrapolation_ratio: float
    SIZE = "df"
    MAX_SIZE = 30

    def learn(self, values: Floats, df: int) -> SplineConstants:
        """Fit df + 1 knots, the column means and the bounds to `values`, shape (row_count,)."""
        sorted_values = np.sort(values)
        knots = _choose_knots(sorted_values, df)
        margin = min(self.extrapolation_ratio * (knots[-1] - knots[0]), MAX_EXTRAPOLATION)
        bounds = [float(knots[0] - margin), float(knots[-1] + margin)]
        uncentered = self.columns(sorted_values, [knots.tolist(), [0.0] * df, bounds])
        return [knots.tolist(), uncentered.mean(axis=1).tolist(), bounds]

    def columns(self, values: Floats, constants: SplineConstants) -> Floats:
        """Evaluate the basis at `values`, shape (row_count,). Return shape (df, row_count)."""
        return evaluate_hat_functions(values, build_hat_parameters(constants))

    def written(self, x: Expression, constants: SplineConstants) -> Sequence[Expression]:
        """Return the basis columns as expressions in `x`."""
        linear_parameters, *hat_parameters = build_hat_parameters(constants)[:, :, 0].T.tolist()
        low, high, mean = linear_parameters[-3:]
        expressions = [build_clip(x, low, high) - mean]
        for start, rising_slope, stop, falling_slope, _, _, mean in hat_parameters:
            hat = build_call("least", (x - start) * rising_slope, (x - stop) * -falling_slope)
            expressions.append(build_clip(hat, 0.0, 1.0) - mean)
        return expressions


CURVE = LinearSpline(0.75)
TREND = LinearSpline(MAX_EXTRAPOLATION)


def _choose_knots(sorted_values: Floats, df: int) -> Floats:
    """Return df + 1 knots, at probabilities midway between uniform and Chebyshev spacing.

    Values are sparse in the tails, where evenly spaced quantiles would lie too far apart.
    """
    distinct = np.unique(sorted_values)
    uniform = np.linspace(0, 1, df + 1)
    chebyshev = (1 - np.cos(np.pi * uniform)) / 2
    probabilities = (uniform + chebyshev) / 2
    ranks = np.rint(probabilities * (len(sorted_values) - 1)).astype(int)
    indices = np.searchsorted(distinct, sorted_values[ranks])
    # Make the indices strictly increasing: a tied knot moves to the next distinct value.
    knot_numbers = np.arange(df + 1)
    offsets = np.minimum(np.maximum.accumulate(indices - knot_numbers), len(distinct) - 1 - df)
    return _round_knots(distinct[offsets + knot_numbers])


def _round_knots(knots: Floats) -> Floats:
    """Round each knot by at most 5% of its spacing, so that it is not a training row's value."""
    spacings = np.diff(knots).clip(_MIN_KNOT_SPACING)
    left_spacings = np.append(spacings[0], spacings)
    right_spacings = np.append(spacings, spacings[-1])
    decimals = 1 - np.floor(np.log10(np.minimum(left_spacings, right_spacings))).astype(int)
    return np.array(list(map(round, knots.tolist(), decimals.tolist(), strict=True)))


def build_hat_parameters(constants: SplineConstants) -> Floats:
    """Express every basis column as a clipped hat function.

    A column is clip(min((x − start)·rising_slope, (stop − x)·falling_slope), low, high) − mean.

    Returns
    -------
    shape (7, df, 1)
        start, rising_slope, stop, falling_slope, low, high and mean, for each column.
    """
    knots, means, (low, high) = map(np.array, constants)
    slopes = 1 / np.diff(knots).clip(_MIN_KNOT_SPACING)
    hat_count = len(means) - 1
    hats = [knots[:-2], slopes[:-1], knots[2:], slopes[1:], np.zeros(hat_count), np.ones(hat_count)]
    # The first column is x itself: its falling side is too distant ever to be the minimum.
    linear = [0, 1, MAX_EXTRAPOLATION**2, 1, low, high]
    return np.vstack([np.c_[linear, hats], means])[:, :, None]


def evaluate_hat_functions(values: Floats, parameters: Floats) -> Floats:
    """Evaluate the columns that `build_hat_parameters` describes.

    Parameters
    ----------
    values : shape (row_count,) or (column_count, row_count)
    parameters : shape (7, column_count, 1)

    Returns
    -------
    shape (column_count, row_count)
    """
    start, rising_slope, stop, falling_slope, low, high, mean = parameters
    result = values - start
    result *= rising_slope
    falling_side = stop - values
    falling_side *= falling_slope
    np.minimum(result, falling_side, out=result)
    np.minimum(result, high, out=result)
    np.maximum(result, low, out=result)
    result -= mean
    return np.asarray(result)


def compute_spline_coefficients(knot_values: Floats, knots: Floats) -> Floats:
    """Return the basis coefficients that interpolate `knot_values`, up to a constant.

    Parameters
    ----------
    knot_values : shape (df + 1, curve_count)
    knots : shape (df + 1,)

    Returns
    -------
    shape (df, curve_count)
        The slope of the chord, then the deviation from it at each interior knot.
    """
    chord_slope = (knot_values[-1] - knot_values[0]) / (knots[-1] - knots[0])
    deviations = knot_values - knot_values[0] - np.outer(knots - knots[0], chord_slope)
    return np.vstack([chord_slope, deviations[1:-1]])
