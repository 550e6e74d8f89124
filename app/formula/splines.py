"""Natural cubic splines, with the same knots and column space as R's `ns`.

This is the cardinal basis without its first column. Each column is 1 at one knot and 0 at the
others, so its coefficient is the curve's value at that knot minus its value at the first knot.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from app.arrays import Floats, quantiles
from app.formula.nodes import Expression, Numeral, build_call, build_clip, build_sum

SIZE = "df"
MAX_SIZE = 30
_MIN_RELATIVE_KNOT_SPACING = 1e-9

SplineConstants = Sequence[Sequence[float]]
"""The knots, then each column's second derivatives at the knots: shape (df + 1, df + 1)."""


def learn(values: Floats, df: int) -> SplineConstants:
    """Fit the basis to `values`, shape (row_count,), with R's default knots."""
    return compute_spline_constants(choose_knots(values, df))


def choose_knots(
    values: Floats, df: int, interior: Sequence[float] = (), boundary: Sequence[float] = ()
) -> Floats:
    """Return all knots, shape (df + 1,), for `values`, shape (row_count,).

    `boundary` defaults to the extremes of `values`, and `interior` to evenly spaced quantiles. If
    ties make knots coincide, the quantiles are those of the distinct values.
    """
    low, high = boundary or (values.min(), values.max())
    values_in_range = np.sort(values[(values >= low) & (values <= high)])
    if interior or df == 1 or not values_in_range.size:
        return np.array([low, *interior, high])
    probabilities = np.linspace(0, 1, df + 1)[1:-1]
    knots = np.array([low, *quantiles(values_in_range, *probabilities), high])
    if np.diff(knots).min() <= _MIN_RELATIVE_KNOT_SPACING * (high - low):
        knots[1:-1] = quantiles(np.unique(values_in_range), *probabilities)
    return knots


def compute_spline_constants(knots: Floats) -> SplineConstants:
    """Solve the natural spline's tridiagonal system for each column's second derivatives.

    `knots`, shape (df + 1,), must be strictly increasing.
    """
    df = len(knots) - 1
    spacings = np.diff(knots)
    knot_values = np.eye(df + 1)[:, 1:]
    slopes = np.diff(knot_values, axis=0) / spacings[:, None]
    tridiagonal = np.diag(2 * (spacings[:-1] + spacings[1:]))
    if df > 1:
        tridiagonal += np.diag(spacings[1:-1], 1) + np.diag(spacings[1:-1], -1)
    second_derivatives = np.zeros((df + 1, df))
    second_derivatives[1:-1] = np.linalg.solve(tridiagonal, 6 * np.diff(slopes, axis=0))
    return [knots.tolist(), *second_derivatives.T.tolist()]


def columns(values: Floats, constants: SplineConstants) -> Floats:
    """Evaluate the basis by cubic spline interpolation, linear beyond the boundary knots.

    `values` has shape (row_count,), and the result has shape (df, row_count).
    """
    knots = np.array(constants[0])
    row_count = len(values)
    # Row 0 stands for the first knot's column, which is dropped from the result.
    cubic_coefficients = np.array([[0.0] * len(knots), *constants[1:]]) / 6
    left_indices = (values >= knots[1:-1, None]).sum(axis=0)
    spacings = np.diff(knots).take(left_indices)
    fractions = (values - knots.take(left_indices)) / spacings
    basis = np.zeros((len(knots), row_count))
    for knot_indices, weights in ((left_indices, 1 - fractions), (left_indices + 1, fractions)):
        # This is w³ − w for a weight w in [0, 1], and its tangent outside that interval.
        bounded = weights.clip(0, 1)
        cubic = (bounded * bounded * (3 * weights - 2 * bounded) - weights) * spacings * spacings
        basis += cubic_coefficients.take(knot_indices, 1) * cubic
        basis.ravel()[knot_indices * row_count + np.arange(row_count)] += weights
    return basis[1:]


def written(x: Expression, constants: SplineConstants) -> Sequence[Expression]:
    """Return the basis columns as expressions in `x`.

    Each interval contributes a ramp from 0 to 1, and a cubic term for each of its two knots.
    """
    knots = constants[0]
    ramps: list[Expression] = []
    cubic_terms: list[tuple[int, Expression, float]] = []
    for index, (start, stop) in enumerate(pairwise(knots)):
        # The outer ramps are not clipped on the outside, so that extrapolation is linear.
        ramp = (x - start) / (stop - start)
        if index > 0:
            ramp = build_call("greatest", ramp, 0.0)
        if stop < knots[-1]:
            ramp = build_call("least", ramp, 1.0)
        ramps.append(ramp)
        for knot_index, weight in ((index, Numeral(1.0) - ramp), (index + 1, ramp)):
            bounded = build_clip(weight, 0.0, 1.0)
            cubic = bounded * bounded * (weight * 3 - bounded * 2) - weight
            cubic_terms.append((knot_index, cubic, (stop - start) ** 2 / 6))
    hats = [ramp - next_ramp for ramp, next_ramp in pairwise([*ramps, Numeral(0.0)])]
    expressions = []
    for hat, second_derivatives in zip(hats, constants[1:], strict=True):
        corrections = [
            term * (second_derivatives[knot_index] * scale)
            for knot_index, term, scale in cubic_terms
            if second_derivatives[knot_index]
        ]
        expressions.append(build_sum([hat, *corrections]))
    return expressions
