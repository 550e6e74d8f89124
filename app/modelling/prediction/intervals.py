"""How far a prediction's interval reaches, and when there is none."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.data.frame import Frame, Layout
from app.data.names import quote
from app.errors import Notice, notice
from app.formula.binding import ComputedColumn
from app.formula.invalid_values import InvalidValue, find_invalid_weights
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.imputation_variance import (
    compute_imputation_variance,
    compute_unknown_level_margin,
    find_unknown_cells,
)
from app.regression.adaptive import MIN_ROWS
from app.regression.inference import standard_errors, t_quantile
from app.regression.sandwich import Covariance
from app.regression.summary import centre
from app.schemas.predict_options import PredictOptions

WITHHELD_TOLERANCE = 1e-7


def is_adaptive(model: FittedModel, options: PredictOptions) -> bool:
    return options.interval == "adaptive" or (model.is_automatic and options.bounds_a_row)


def reaches(
    model: FittedModel,
    options: PredictOptions,
    design: Floats,
    fitted: Floats,
    weights: Floats | None,
    places: Ints | None,
) -> tuple[Floats, Mask | None]:
    """Return what to add for the prediction and each bound, and any rows that cannot have them."""
    ols, covariance, spread = model.ols, model.covariance, model.spread
    centred, found = centre(design, ols.shift), np.zeros((3, len(fitted)))
    if is_adaptive(model, options) and spread:
        centred_fit = fitted - ols.shift[-1]
        rounded = model.rounded
        found[1:] = (rounded.spread or spread).compute_offsets(
            rounded.ols, centred, centred_fit, weights, options.level
        )
        return found, None
    if is_adaptive(model, options) or covariance is None or _lacks_level_variance(model, options):
        found[1:] = np.nan
        return found, None
    whitened = ols.whiten(centred)
    error, sigma = standard_errors(ols, covariance, whitened), model.scale or ols.sigma
    if options.interval == "prediction" and covariance.corrections is not None:
        # The mean's part is the small one, so where clusters are few the classical will do.
        classical = standard_errors(ols, Covariance(covariance.df), whitened)
        error = np.where(np.isnan(error), classical, error)
    if model.absorbed and places is not None:
        error = np.hypot(error, sigma * np.sqrt(model.absorbed.variance(places)))
    blind = None if covariance.blind is None else np.isnan(error)
    if options.interval == "prediction":
        error = np.hypot(error, sigma if weights is None else sigma / weights**0.5)
    found[2] = t_quantile(covariance.df, options.level) * error
    found[1] = -found[2]
    return found, blind


def find_withheld_intervals(
    model: FittedModel,
    options: PredictOptions,
    design: Floats,
    level_indices: Ints | None,
    imputed_cells: Sequence[InvalidValue],
) -> Mask:
    """Mark the rows whose interval needs training values that the model's bundle withheld."""
    row_count = design.shape[1]
    is_withheld = np.zeros(row_count, bool)
    if model.absorbed and level_indices is not None:
        is_withheld |= model.absorbed.find_withheld_rows(level_indices)
    directions = model.withheld_directions
    if directions is None:
        return is_withheld
    ols = model.ols

    def has_component(columns: Floats) -> Mask:
        components = directions @ centre(columns, ols.shift)
        return np.asarray((np.abs(components) > WITHHELD_TOLERANCE).any(axis=0))

    if is_adaptive(model, options) and model.spread:
        # Only an extrapolated row needs a leverage: its own, and that of the nearest row in range.
        clipped = design.clip(ols.low[1:-1, None], ols.high[1:-1, None])
        is_outside = (clipped != design).any(axis=0)
        is_withheld |= is_outside & (has_component(design) | has_component(clipped))
    else:
        is_withheld |= has_component(design)
    # The variance of an imputed input is a sum over all the training rows.
    return is_withheld | find_unknown_cells(model, imputed_cells, row_count).any(axis=0)


def _lacks_level_variance(model: FittedModel, options: PredictOptions) -> bool:
    """Whether a confidence interval needs a robust variance of a fixed effect, which no fit has."""
    is_robust = model.recipe.covariance != "classical"
    return options.interval == "confidence" and model.absorbed is not None and is_robust


def widen_for_unknown_inputs(
    model: FittedModel,
    options: PredictOptions,
    offsets: Floats,
    design: Floats,
    imputed_cells: Sequence[InvalidValue],
    levels: Ints | None,
) -> Floats:
    """Add the error of imputed inputs and average fixed effects to the bounds' `offsets`.

    `offsets` has shape (3, row_count): zero for the prediction, then the lower and upper bound.
    """
    variance = compute_imputation_variance(model, imputed_cells, centre(design, model.ols.shift))
    margin = t_quantile(np.inf, options.level) * np.sqrt(variance)
    if levels is not None:
        margin = np.hypot(margin, compute_unknown_level_margin(model, levels, options.level))
    half_width = (offsets[2] - offsets[1]) / 2
    increase = np.hypot(half_width, margin) - half_width
    return np.array([offsets[0], offsets[1] - increase, offsets[2] + increase])


def widen_to_trend(
    model: FittedModel, offsets: Floats, frame: Frame, design: Floats, fitted: Floats
) -> Floats:
    """Extend an automatic model's bounds to cover its trend, in rows where a curve is clipped.

    Far beyond the training range the `fitted` value levels off, but the data cannot show whether
    the response does. `frame` has the imputed inputs that gave the `design`.
    """
    unclipped = model.unclipped_encoder.encode(frame).data
    # Imputation has removed the missing values that the last columns indicate.
    indicator_start = len(design) - len(model.encoder.state.indicated)
    unclipped[indicator_start:] = design[indicator_start:]
    centred = np.ascontiguousarray(centre(unclipped, model.ols.shift).T)
    gap = np.vecdot(centred, model.line.centred) + model.ols.shift[-1] - fitted
    gap[(unclipped == design).all(axis=0)] = 0.0
    return np.array([offsets[0], offsets[1] + gap.clip(max=0), offsets[2] + gap.clip(min=0)])


def interval_warnings(model: FittedModel, options: PredictOptions) -> Iterator[Notice]:
    if not options.interval:
        return
    if not is_adaptive(model, options):
        if model.covariance is None:
            yield _no_interval(f"{model.why_no_inference}. Try interval=adaptive")
        elif _lacks_level_variance(model, options):
            yield _no_interval(
                f"covariance {model.recipe.covariance} gives no standard error for an absorbed "
                "level. Use interval=prediction, or write the fixed effect as a C() term"
            )
    elif model.spread is None:
        yield _no_interval(
            f"it needs the errors of at least {MIN_ROWS} rows more than there are terms"
        )
    elif not model.spread.supports(options.level):
        message = "The training rows are too few to vouch for so high a level."
        yield notice("rough_interval", message)
    if (name := model.recipe.weights) and options.bounds_a_row and not model.weights:
        message = (
            "This model was stored before intervals followed a row's weight, so they ignore "
            f"{quote(name)}. Fit it again."
        )
        yield notice("unit_weight", message)


def _no_interval(reason: str) -> Notice:
    return notice("no_interval", f"The interval is null, because {reason}.")


def row_weights(
    layout: Layout, frame: Frame, weight: ComputedColumn
) -> tuple[Floats, list[InvalidValue]]:
    """Return the rows' weights, NaN where they bound nothing, as at weight 0."""
    weights, name = weight(layout.get_values_by_name(frame)), weight.name
    unreadable = sum(frame.unreadable.get(column.name, 0) for column in weight.columns) != 0
    invalid, absent = find_invalid_weights(weights), np.isnan(weights)
    faults = [
        InvalidValue(name, "invalid_weight", invalid | unreadable),
        InvalidValue(name, "missing_value", absent & ~np.asarray(unreadable)),
    ]
    return np.where(invalid | (weights == 0), np.nan, weights), [f for f in faults if f.rows.any()]
