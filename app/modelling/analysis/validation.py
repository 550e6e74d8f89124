"""A model as it would be without some of its training rows."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from app.arrays import Floats, Ints
from app.data.scanning.table_file import Rows
from app.errors import InvalidError
from app.modelling.fitted_model import FittedModel
from app.modelling.fitting import fit_rows
from app.modelling.plan import make_plan
from app.modelling.selection import only
from app.modelling.training import Training
from app.regression.metrics import Transform
from app.regression.ols import Line, solve
from app.regression.residuals import Residuals, collect
from app.regression.scaling import Scaler
from app.regression.solvers.penalty import constrained
from app.regression.summary import Summary, summarise
from app.schemas.fit_request import FitRequest


def left_out_errors(model: FittedModel, training: Training, rows: Ints) -> Floats:
    """Return these rows' actual values and errors, NaN at leverage 1. `rows` are ascending."""
    visit = partial(_left_out, inverse=model.encoder.to_target_units, mean_of=model.mean_of)
    return np.hstack(collect(training.blocks(Rows(rows)), model.ols, visit))


def fold_models(
    model: FittedModel, training: Training, folds: Ints, wanted: Iterable[int], *, forward: bool
) -> Iterator[tuple[int, FittedModel]]:
    """Refit for each wanted fold on all the others, or if `forward` on the lower ones alone.

    `folds` has one for each training row. The terms and any alpha stay as they are.
    """
    rows = training.selection.train.to_array()
    # Their summaries do not add up, and an automatic model must search again.
    if model.scale or model.effects or model.groups or model.is_automatic:
        for fold in wanted:
            with suppress(InvalidError):  # The fold's rows then have no prediction.
                chosen = rows[(folds < fold) | ((folds > fold) & (not forward))]
                yield from [(fold, _fitted_again(model, training, chosen))] if chosen.size else []
        return
    summaries = {f: summarise(training.blocks(Rows(rows[folds == f]))) for f in np.unique(folds)}
    shortfall = np.zeros_like(model.line.centred)
    if not model.converged:  # A refit would stop as far from its optimum.
        shortfall = model.line.centred - _refit(model, list(summaries.values()))
    for fold in wanted:
        if rest := [s for f, s in summaries.items() if f < fold or (f > fold and not forward)]:
            line = Line.from_centred(_refit(model, rest) + shortfall, model.ols.shift)
            yield fold, replace(model, line=line)


def _refit(model: FittedModel, summaries: list[Summary]) -> Floats:
    """Return the best coefficients for these rows, about the model's own shift."""
    summary = reduce(operator.add, summaries)
    ols = solve(summary, intercept=model.ols.intercept)
    scaler = Scaler.learn(model.recipe.scaling, ols)
    line = constrained(summary, ols, scaler, model.penalty, model.bounds)
    return line.about(ols.shift, model.ols.shift).centred


def _fitted_again(model: FittedModel, training: Training, rows: Ints) -> FittedModel:
    request = FitRequest.model_validate(model.recipe.request | {"diagnose": False})
    selection = only(rows, training.plan.dataset.file.n_rows)
    plan = make_plan(request, training.plan.dataset)[0] if model.is_automatic else training.plan
    return fit_rows(plan, selection, request, training.progress).model


def _left_out(residuals: Residuals, inverse: Transform, mean_of: Transform) -> list[Floats]:
    error = np.where(residuals.isolated, np.nan, residuals.raw * residuals.inflation)
    actual = inverse(residuals.response)
    return [np.array([actual, actual - mean_of(residuals.response - error)])]
