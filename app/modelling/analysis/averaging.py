"""A model's prediction averaged over rows, with some of their columns set to chosen values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from app.arrays import Floats, Ints
from app.data.frame import Layout
from app.data.parsed import NO_OPTIONS, read_records
from app.data.scanning.frame_scan import Chunk
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.formula.expressions import Values
from app.formula.levels import MISSING_LABEL, OTHER_LABEL
from app.modelling.analysis.row_gradients import (
    compute_prediction_gradients,
    compute_slope_gradients,
)
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.inputs import input_frames
from app.modelling.prediction.predictor import Predictor
from app.regression.scan import Sums
from app.schemas.predict_options import PredictOptions

MIN_SAMPLE_ROWS = 200
CANCELLATION_TOLERANCE = 1e-13
"""A combination of gradients that is this small, relative to its summands, is rounding noise."""
Setting = Mapping[str, Any]
"""Cells by column, as a prediction would take them."""


@dataclass(frozen=True, slots=True)
class Averages:
    """One value for each setting, with its gradients as columns.

    `gradients` are with respect to the estimates, and `level_gradients` to the levels of any fixed
    effects. `singularities` are values of the input at which the requested slope is infinite.
    """

    values: Floats
    gradients: Floats
    level_gradients: sparse.csc_array | None
    n_sampled: int | None
    singularities: list[float]

    def combine(self, coefficients: sparse.csc_array) -> Averages:
        """Return linear combinations of the averages, one for each column of `coefficients`."""
        gradients = self.gradients @ coefficients
        # Each coefficient has its own units, so each has its own cutoff.
        cutoffs = CANCELLATION_TOLERANCE * (np.abs(self.gradients) @ abs(coefficients))
        gradients[np.abs(gradients) < cutoffs] = 0.0
        levels = self.level_gradients
        return replace(
            self,
            values=self.values @ coefficients,
            gradients=gradients,
            level_gradients=None if levels is None else levels @ coefficients,
        )


@dataclass(frozen=True)
class _WeightedSums(Sums):
    """Weighted sums over rows. The last axis has an entry for each setting."""

    weights: Floats
    values: Floats
    gradients: Floats
    level_gradients: sparse.csc_array | None
    singularities: list[float]


def levels_of(model: FittedModel, name: str) -> dict[str, str | None]:
    """Return each level's name, with a cell that has it."""
    levels = model.encoder.state.levels[name]
    pooled = next((label for label, n in levels.counts.items() if n < levels.min_count), None)
    return {
        n: None if n is MISSING_LABEL else pooled if n is OTHER_LABEL else n for n in levels.names
    }


def average(
    model: FittedModel,
    table: Table,
    rows: Rows,
    settings: Sequence[Setting],
    *,
    slope_of: str | None = None,
    is_target_scale: bool = False,
    work: float = 4e8,
) -> Averages:
    """Average the prediction, or its slope, over `rows` with the model's weights.

    A seeded sample is used where all the rows would take more cells than `work`.
    """
    encoder = model.encoder
    ols = model.ols
    sample = rows.sample(max(work / len(settings) / len(encoder.names), MIN_SAMPLE_ROWS))
    weight_columns = model.weights.columns if model.weights else ()
    frames = input_frames(
        Predictor(model), table, PredictOptions(), also=weight_columns, rows=sample
    )
    parsed = [_parse_setting(setting, frames.layout) for setting in settings]
    is_target_scale = is_target_scale and encoder.inverse is not None
    sums = frames.scan(partial(_sum_rows, model, frames.layout, parsed, slope_of, is_target_scale))
    with np.errstate(all="ignore"):
        values = sums.values / sums.weights
        gradients = sums.gradients / sums.weights
        level_gradients = sums.level_gradients
        if level_gradients is not None:
            level_gradients = level_gradients @ sparse.diags_array(1 / sums.weights)
    is_sample = sample is not rows
    has_same_weights = bool(model.weights) == bool(model.recipe.weights)
    is_linear = not (is_target_scale or slope_of)
    if is_sample and is_linear and has_same_weights and len(rows) == ols.n_rows:
        # The exact means of the columns that no setting touches are known from the fit.
        assigned = {name for setting in settings for name in setting}
        for term in encoder.terms:
            if assigned.isdisjoint(term.inputs):
                error = (ols.mean - ols.shift)[term.columns, None] - gradients[term.columns]
                gradients[term.columns] += error
                values += model.line.centred[term.columns] @ error
    gradients += np.outer(ols.shift[:-1], gradients[0])
    n_sampled = len(sample) if is_sample else None
    return Averages(values, gradients, level_gradients, n_sampled, sums.singularities)


def _parse_setting(setting: Setting, layout: Layout) -> Values:
    part = Layout([column for column in layout.columns if column.name in setting])
    return part.get_values_by_name(read_records([setting], part, NO_OPTIONS)[0]) if setting else {}


def _sum_rows(
    model: FittedModel,
    layout: Layout,
    settings: Sequence[Values],
    slope_of: str | None,
    is_target_scale: bool,
    piece: Chunk,
) -> _WeightedSums:
    """Sum one block's predictions or slopes, and their gradients, under each setting."""
    frame = piece.frame
    if slope_of is not None and slope_of not in settings[0]:
        frame = frame.take(np.flatnonzero(~np.isnan(layout.get_values_by_name(frame)[slope_of])))
    cells = layout.get_values_by_name(frame)
    weights = model.weights(cells) if model.weights else np.ones(frame.n_rows)
    level_indices = None
    if model.absorbed:
        level_codes = np.array([keys.encode(cells) for keys in model.effects])
        level_indices = model.absorbed.places(level_codes)
    values = []
    gradients = []
    level_columns = []
    singularities = []
    for setting in settings:
        assigned = layout.assign_values(frame, setting)
        if slope_of is None:
            result = compute_prediction_gradients(model, assigned, level_indices, is_target_scale)
        else:
            result = compute_slope_gradients(
                model, assigned, level_indices, is_target_scale, slope_of
            )
        values.append((result.values * weights).sum())
        gradients.append((result.gradients * weights).sum(axis=1))
        singularities += result.singularities
        if level_indices is not None:
            # A level moves the prediction exactly as the intercept does.
            level_columns.append(_sum_by_level(model, level_indices, result.gradients[0] * weights))
    return _WeightedSums(
        np.full(len(settings), weights.sum()),
        np.array(values),
        np.array(gradients).T,
        sparse.hstack(level_columns, format="csc") if level_columns else None,
        singularities,
    )


def _sum_by_level(model: FittedModel, level_indices: Ints, values: Floats) -> sparse.csc_array:
    """Return one column with the sum of `values` for each level of every fixed effect."""
    repeated = np.broadcast_to(values, level_indices.shape)
    is_known = level_indices >= 0
    level_count = sum(map(len, model.effects))
    sums = np.bincount(level_indices[is_known], repeated[is_known], level_count)
    return sparse.csc_array(sums[:, None])
