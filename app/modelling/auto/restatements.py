"""Inputs that merely restate the target, and would not be known when it is wanted."""

from dataclasses import replace

import numpy as np

from app.arrays import Floats
from app.modelling.auto.candidates import Candidates
from app.modelling.auto.search import Search
from app.modelling.search.folds import Folds

FEWEST_ROWS = 30
EXACT, CLOSE = 1e-6, 3e-3
"""What the squared correlation, of values or of ranks, falls short of 1."""
TELLING, NOTHING = 0.05, 0.02
"""Gains: that of other inputs which tell something, and that of ones which add nothing."""
FLOAT_TOLERANCE = 1e-7
"""Relative to an input's standard deviation, or to its step: what counts as no difference."""
POLYNOMIAL_DEGREE = 5
MAX_SMOOTH_RESIDUAL = 0.1
"""Of the residual about a straight line: what a polynomial leaves of a smooth function."""


def find_near_copies(candidates: Candidates) -> dict[str, float]:
    """Return the numbers that nearly determine the target, each with its unexplained fraction."""
    encoder = candidates.encoder
    data = candidates.block.data
    if len(candidates.block) < FEWEST_ROWS or not np.ptp(data[-1]):
        return {}
    fractions = {
        name: _gap(data[column - 1], data[-1])
        for name, column in encoder.untransformed_columns.items()
        if not encoder.columns[name].is_time and np.ptp(data[column - 1])
    }
    return {name: fraction for name, fraction in fractions.items() if fraction < CLOSE}


def find_restatements(
    near_copies: dict[str, float], candidates: Candidates, search: Search
) -> list[str]:
    """Return the near copies that were computed from the target.

    An inexact one counts only if the other inputs predict the target, yet add nothing to it.
    """
    encoder = candidates.encoder
    computed = [
        name
        for name in near_copies
        if _is_computed_from(
            candidates.block.data[encoder.untransformed_columns[name] - 1], search.actual
        )
    ]
    others = [name for name in encoder.formula.inputs if name not in near_copies]
    if not (computed and others):
        return []

    def compute_loss(names: list[str]) -> float:
        rows = np.arange(len(search.actual))
        return replace(search.select_inputs(names), sides=[]).run(rows, Folds()).loss

    is_predictable = compute_loss(others) < (1 - TELLING) * search.actual.std()
    if is_predictable and compute_loss(computed + others) > (1 - NOTHING) * compute_loss(computed):
        return computed
    return [name for name in computed if near_copies[name] < EXACT]


def _is_computed_from(values: Floats, target: Floats) -> bool:
    """Return whether `values` are a function of `target`, but for their own rounding.

    Correlation cannot tell a copy from a cause, but the residual can. That of a cause is the
    target's noise or rounding, which is unrelated to the step to which the input is rounded.
    """
    centred = values - values.mean()
    linear_error = _compute_polynomial_error(target, centred, 1)
    if linear_error <= FLOAT_TOLERANCE * values.std():
        return True
    rounding_error = _find_decimal_step(values) / np.sqrt(12)
    if rounding_error / 1.5 < linear_error < rounding_error * 1.5:
        return True
    is_curved = linear_error**2 > CLOSE * values.var()
    smooth_error = _compute_polynomial_error(target, centred, POLYNOMIAL_DEGREE)
    is_nonlinear = is_curved or smooth_error < MAX_SMOOTH_RESIDUAL * linear_error
    return bool(is_nonlinear) and _is_monotone_function(values, target)


def _compute_polynomial_error(x: Floats, y: Floats, degree: int) -> float:
    """Return the root mean square residual of `y` about a polynomial in `x`."""
    basis = np.polynomial.chebyshev.chebvander(2 * (x - x.min()) / np.ptp(x) - 1, degree)
    return float(np.std(y - basis @ np.linalg.lstsq(basis, y)[0]))


def _find_decimal_step(values: Floats) -> float:
    """Return the largest power of ten of which all `values` are multiples, or else 0."""
    largest_exponent = int(np.log10(np.abs(values).max()))
    for exponent in range(largest_exponent, largest_exponent - 9, -1):
        multiples = values / 10.0**exponent
        if np.abs(multiples - multiples.round()).max() < 10 * FLOAT_TOLERANCE:
            return float(10.0**exponent)
    return 0.0


def _is_monotone_function(values: Floats, target: Floats) -> bool:
    order = np.argsort(target)
    changes = np.diff(values[order])
    is_function = not changes[np.diff(target[order]) == 0].any()
    return is_function and bool((changes >= 0).all() or (changes <= 0).all())


def _gap(values: Floats, target: Floats) -> float:
    plain = np.corrcoef(values, target)[0, 1] ** 2
    if plain < 0.2:
        return 1.0
    ranks = [np.searchsorted(np.sort(each), each) for each in (values, target)]
    mirrored = np.searchsorted(np.sort(-values), -values)
    ranked = (np.corrcoef(each, ranks[1])[0, 1] ** 2 for each in (ranks[0], mirrored))
    return float(1 - max(plain, *ranked))
