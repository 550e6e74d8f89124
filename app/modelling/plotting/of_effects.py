"""The data behind the plots of effects, and of a penalty's path."""

from typing import Any

import numpy as np
from scipy import sparse

from app.errors import InvalidError
from app.formula.levels import format_utc_time
from app.modelling.analysis.average_inference import AverageInference
from app.modelling.analysis.averaging import average, levels_of
from app.modelling.plotting.of_columns import MAX_BARS, axis_of
from app.modelling.plotting.view import ModelView
from app.modelling.splitting import build_splitter
from app.plots.effect_plots import InputEffect, input_effects, penalty_path
from app.plots.vega import Spec
from app.regression.cross_validation import cross_validate_alphas

MAX_INPUTS = 9
N_POINTS, N_DATES = 40, 200
WORK = 1e7


def effects_plot(view: ModelView) -> Spec:
    model, names = view.model, list(view.strengths)
    if not names:
        raise InvalidError("plot_not_applicable", "The model has no input to show the effect of.")
    table, found = view.held, []
    inference = AverageInference(model, view.training, view.training.selection.train)
    for name in names[:MAX_INPUTS]:
        column = model.encoder.columns[name]
        at: Any
        if levels := model.encoder.state.levels.get(name):
            commonest = np.sort(np.argsort(levels.row_counts)[-MAX_BARS:])
            at = [levels.names[code] for code in commonest]
            cells: list[Any] = list(map(levels_of(model, name).get, at))
        else:
            is_date = column.type == "datetime"
            low, high, *_ = model.ranges[name]
            at = np.linspace(low, high, N_DATES if is_date else N_POINTS)
            cells = list(map(format_utc_time if is_date else float, at))
        settings = [{name: cell} for cell in cells]
        means = average(model, table, table.all_rows, settings, is_target_scale=True, work=WORK)
        identity = sparse.eye_array(len(settings), format="csc")
        tests, _ = inference.test_combinations(means, identity, None)
        figures = [[row[key] for row in tests] for key in ("estimate", "conf_low", "conf_high")]
        found.append(InputEffect(axis_of(column), at, np.array(figures)))
    note = f"The {MAX_INPUTS} strongest of {len(names):,} inputs." * (len(names) > MAX_INPUTS)
    y = axis_of(model.encoder.outcome.as_column)
    return input_effects(found, y, model.recipe.confidence, note)


def path_plot(view: ModelView) -> Spec:
    model, training, request = view.model, view.training, view.model.recipe.request
    names = model.encoder.names
    if not (model.penalty and names[1:]):
        raise InvalidError(
            "plot_not_applicable", "Only a model with a penalty and terms has a path."
        )
    blocks, mix = training.blocks(training.selection.train), model.penalty.l1_ratio
    splitter = build_splitter(training, request["penalty"]["folds"], request["seed"])
    tuning = (model.bounds, mix, splitter, lambda _: None)
    alphas, errors, whole = cross_validate_alphas(blocks, model.ols, model.scaler, *tuning)
    note = f"Errors are of {view.formula.response.name}."
    return penalty_path(
        alphas, errors, whole.path(alphas, mix), names[1:], model.penalty.alpha, note
    )
