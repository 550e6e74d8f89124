"""How well a model's own line does, on its training rows and beyond them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.regression.cross_validation import Splitter, compute_out_of_fold_residuals
from app.regression.metrics import Errors, Inverse, Metrics, in_target_units, leave_one_out_errors
from app.regression.ols import Line, Ols
from app.regression.residuals import FULL_LEVERAGE, Residuals, residuals_of
from app.regression.scan import Sums


@dataclass(frozen=True, slots=True)
class Performance:
    """Mean squared errors on the model's scale, weighted; then metrics in the target's units.

    `twin_left_out` is that of least squares. What cannot be measured is NaN. `unit` is the column
    whose levels were left out whole, if any. Where the request does not name it in `cluster`,
    `row_wise_left_out` is the optimistic error from leaving out rows instead.
    """

    fitted: float
    left_out: float
    twin_left_out: float
    train_metrics: Metrics
    left_out_metrics: Metrics
    test_metrics: Metrics | None
    is_transformed: bool
    unit: str | None = None
    row_wise_left_out: float | None = None


@dataclass(frozen=True)
class LeftOut(Sums):
    """Leave-one-out errors in the target's units, and the `press` of the model and of its twin."""

    errors: Errors
    own: Floats
    twin: Floats


def left_out_sums(residuals: Residuals, own: Ols | None, inverse: Inverse) -> LeftOut:
    """`own` is the model's fit, where that is not the least-squares one."""
    twin = press(residuals)
    residuals = residuals_of(residuals.block, own) if own else residuals
    errors = leave_one_out_errors(residuals, inverse)
    return LeftOut(errors, press(residuals) if own else twin, twin)


def sum_out_of_fold_errors(
    residuals: Residuals,
    splitter: Splitter,
    own_lines: Mapping[int, Line],
    ols_lines: Mapping[int, Line],
    inverse: Inverse,
) -> LeftOut:
    """Return the sums of `left_out_sums` for refits of the model and of least squares by fold."""
    block = residuals.block
    own, twin = (
        compute_out_of_fold_residuals(block, residuals.ols, splitter, lines)
        for lines in (own_lines, ols_lines)
    )
    own_press, twin_press = (
        np.array([np.square(residuals.weigh(errors)).sum(), len(block)]) for errors in (own, twin)
    )
    response = residuals.response
    if block.level_leverage is not None:  # Fixed effects were estimated with the fold's rows.
        is_scored = block.level_leverage <= FULL_LEVERAGE
        own = own[is_scored] / (1 - block.level_leverage[is_scored])
        response = response[is_scored]
    errors = Errors.of(*in_target_units(response, own, inverse), len(block) - len(own))
    return LeftOut(errors, own_press, twin_press)


def press(residuals: Residuals) -> Floats:
    """Return the sum of squared leave-one-out errors, and the number of rows that have one.

    R² within fixed effects judges the slopes, so the cost of estimating the levels is taken out.
    """
    errors, counted = residuals.weighted * residuals.inflation, residuals.inflation != 0
    if (levels := residuals.block.level_leverage) is not None:
        errors *= 1 - levels
        counted |= levels > 0.9  # A level's only row is in the total too, as a zero.
    return np.array([errors @ errors, np.count_nonzero(counted)])


def mean_square(sums: Floats) -> float:
    return float(sums[0] / sums[1]) if sums[1] else np.nan
