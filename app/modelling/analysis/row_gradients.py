"""Each row's prediction or slope, with its gradient in the coefficients, for the delta method."""

from dataclasses import dataclass, field

import numpy as np

from app.arrays import Floats, Ints
from app.data.frame import Frame
from app.formula.expressions import Values
from app.formula.invalid_values import find_invalid_rows
from app.formula.inversion import InverseTransform
from app.modelling.fitted_model import FittedModel
from app.regression.summary import centre

RELATIVE_STEP = 1e-5
CURVATURE_STEP = 1e-3
"""A second difference loses twice as many digits as a first, so it takes a longer step."""
MIN_STEP_ULPS = 1024
"""The shortest step, in units in the last place: an epoch time has few digits to spare."""
STEP_REDUCTION = 256
MAX_SLOPE_GROWTH = 1.05
"""A one-sided difference quotient that grows more than this under STEP_REDUCTION diverges."""


@dataclass(frozen=True, slots=True)
class RowGradients:
    """`values` has shape (row_count,), and `gradients` (coefficient_count, row_count).

    Gradients are with respect to the centred coefficients. `singularities` are input values at
    which a slope is infinite; those rows' `values` are NaN.
    """

    values: Floats
    gradients: Floats
    singularities: list[float] = field(default_factory=list)


def compute_prediction_gradients(
    model: FittedModel, frame: Frame, level_indices: Ints | None, is_target_scale: bool
) -> RowGradients:
    """Predict each row, in the target's units if `is_target_scale`. `frame` is imputed in place."""
    encoder = model.encoder
    encoded = encoder.encode(encoder.layout.select_columns(frame))
    design, offset = model.design_of(encoded, level_indices)
    gradients = centre(design, model.ols.shift)
    values = model.line.centred @ gradients + model.ols.shift[-1]
    if offset is not None:
        values += offset
    if is_target_scale and encoder.inverse:
        gradients *= _differentiate_inverse(model, encoder.inverse, values)
        values = encoder.inverse(values)
    if encoded.invalid_values:
        values[find_invalid_rows(encoded.invalid_values)] = np.nan
    return RowGradients(values, gradients)


def compute_slope_gradients(
    model: FittedModel, frame: Frame, level_indices: Ints | None, is_target_scale: bool, name: str
) -> RowGradients:
    """Differentiate each row's prediction with respect to the input `name`."""
    derivatives, singularities = _differentiate_design(model, frame, name)
    slopes = model.line.centred[1:] @ derivatives[:-1] + derivatives[-1]
    gradients = np.vstack([np.zeros(frame.n_rows), derivatives[:-1]])
    if is_target_scale and (inverse := model.encoder.inverse):
        linear = compute_prediction_gradients(model, frame, level_indices, is_target_scale=False)
        first = _differentiate_inverse(model, inverse, linear.values)
        step = CURVATURE_STEP * _get_response_scale(model)
        above = _differentiate_inverse(model, inverse, linear.values + step)
        below = _differentiate_inverse(model, inverse, linear.values - step)
        second = (above - below) / (2 * step)
        gradients = first * gradients + second * slopes * linear.gradients
        slopes = first * slopes
    return RowGradients(slopes, gradients, singularities)


def _get_response_scale(model: FittedModel) -> float:
    return float(model.ols.deviation[-1]) or 1.0


def _differentiate_inverse(model: FittedModel, inverse: InverseTransform, values: Floats) -> Floats:
    step = RELATIVE_STEP * _get_response_scale(model)
    above = values + step
    below = values - step
    with np.errstate(all="ignore"):
        return np.asarray((inverse(above) - inverse(below)) / (above - below))


def _differentiate_design(
    model: FittedModel, frame: Frame, name: str
) -> tuple[Floats, list[float]]:
    """Return the derivatives of the design's columns and then of the offset, by differences.

    Also return the values of `name` at which a derivative is infinite.
    """
    layout = model.encoder.layout
    frame = layout.select_columns(frame)
    points = layout.get_values_by_name(frame)[name]
    steady = model.encoder.encode(layout.assign_values(frame, {})).values
    spread = model.ranges[name][3] or 1.0
    steps = RELATIVE_STEP * np.where(points == 0, spread, np.minimum(np.abs(points), spread))
    steps = np.maximum(steps, MIN_STEP_ULPS * np.spacing(np.abs(points)))

    def compute_quotients(start: Floats, stop: Floats) -> Floats:
        first = _encode_at(model, frame, {name: start}, steady)
        last = _encode_at(model, frame, {name: stop}, steady)
        return np.asarray((last - first) / (stop - start))

    derivatives = compute_quotients(points - steps, points + steps)
    is_singular = np.zeros(frame.n_rows, dtype=bool)
    for direction in (1, -1):  # At the boundary of a function's domain only one side exists.
        is_undefined = np.isnan(derivatives[-1])
        if not is_undefined.any():
            break
        coarse = compute_quotients(points, points + direction * steps)
        fine = compute_quotients(points, points + direction * steps / STEP_REDUCTION)
        diverges = (np.abs(fine) > MAX_SLOPE_GROWTH * np.abs(coarse)).any(axis=0)
        is_singular |= is_undefined & diverges
        derivatives = np.where(is_undefined & ~diverges, fine, derivatives)
    return derivatives, np.unique(points[is_singular]).tolist()


def _encode_at(model: FittedModel, frame: Frame, setting: Values, steady: Values | None) -> Floats:
    """Return the uncentred design above the offset, NaN in the rows that cannot be encoded."""
    encoder = model.encoder
    encoded = encoder.encode(encoder.layout.assign_values(frame, setting), steady=steady)
    offset = np.zeros(frame.n_rows) if encoded.offsets is None else encoded.offsets.sum(axis=0)
    columns = np.vstack([encoded.data, offset])
    if encoded.invalid_values:
        columns[:, find_invalid_rows(encoded.invalid_values)] = np.nan
    return columns
