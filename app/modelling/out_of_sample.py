"""Replace leave-one-out performance with k-fold refits, where the former would mislead."""

from dataclasses import replace
from functools import partial

from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.performance import Performance, mean_square, sum_out_of_fold_errors
from app.modelling.fitted_model import FittedModel
from app.modelling.repeated_units import find_unit_candidates
from app.modelling.search.folds import N_FOLDS
from app.modelling.splitting import build_splitter, choose_cluster_column
from app.modelling.training import Training
from app.regression.cross_validation import refit_folds, summarize_folds
from app.regression.residuals import collect

MIN_LEAKAGE_MSE_RATIO = 1.4
MIN_LEAKAGE_R_SQUARED = 0.02
"""By both of these margins, errors on new units must exceed those on new rows to be reported."""


def estimate_performance(
    training: Training, model: FittedModel, examined: ExaminedModel
) -> Performance:
    """Return `examined.performance`, with out-of-sample figures that suit the fit and its rows.

    Leverages give leave-one-out errors only for least squares, and those errors are optimistic
    where a row's unit has other rows.
    """
    performance = examined.performance
    if not model.converged:
        return performance
    if model.penalty or model.at_bounds:
        cluster = choose_cluster_column(training)
        performance = _cross_validate(training, model, performance, cluster)
        if cluster:
            return performance
    variance = model.ols.deviation[-1] ** 2 * model.ols.weight / model.ols.n_rows
    for unit in find_unit_candidates(training, examined):
        by_unit = _cross_validate(training, model, performance, unit)
        if unit in examined.clusters:
            return by_unit
        is_larger = by_unit.left_out > MIN_LEAKAGE_MSE_RATIO * performance.left_out
        if is_larger and by_unit.left_out - performance.left_out > MIN_LEAKAGE_R_SQUARED * variance:
            return replace(by_unit, row_wise_left_out=performance.left_out)
    return performance


def _cross_validate(
    training: Training, model: FittedModel, performance: Performance, unit: str | None
) -> Performance:
    """Refit the model by fold within its bounds: at its own alpha, and without a penalty."""
    blocks = training.blocks(training.selection.train).held()
    splitter = build_splitter(training, N_FOLDS, seed=0, unit=unit)
    refit = partial(
        refit_folds,
        summarize_folds(blocks, splitter),
        splitter,
        model.ols,
        model.scaler,
        bounds=model.bounds,
        checkpoint=training.progress.report,
    )
    ols_lines = refit()
    own_lines = refit(model.penalty) if model.penalty else ols_lines
    collector = partial(
        sum_out_of_fold_errors,
        splitter=splitter,
        own_lines=own_lines,
        ols_lines=ols_lines,
        inverse=model.encoder.inverse,
    )
    sums = collect(blocks.compact, model.ols, collector)
    return replace(
        performance,
        left_out=mean_square(sums.own),
        twin_left_out=mean_square(sums.twin),
        left_out_metrics=sums.errors.metrics(),
        unit=unit,
    )
