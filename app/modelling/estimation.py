"""One model from its rows: encode, summarise, solve, take residuals."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.arrays import Floats
from app.data.names import match_name, quote, quote_all
from app.data.scanning.progress import Progress
from app.errors import InvalidError, Notice
from app.formula.encoder import Encoder
from app.modelling.encoding import learn_encoder
from app.modelling.examination import CheckSums, check_collector
from app.modelling.fitted_model import FittedModel
from app.modelling.local_breakdown import exclude_directions, find_local_breakdown
from app.modelling.panel import require_unique_times
from app.modelling.plan import Plan
from app.modelling.results import fit_result, history
from app.modelling.selection import Selection
from app.modelling.solving import find_solution, with_effects
from app.modelling.training import Training
from app.regression.metrics import Errors, prediction_errors
from app.regression.residuals import Collector, Residuals, collect, together
from app.regression.sandwich import IN_ORDER, Covariance, Sandwich, robust_covariance, sandwich_sums
from app.regression.scan import Blocks, Sums
from app.regression.smearing import ErrorBins, error_bins
from app.regression.solvers.objective import Solved
from app.regression.solvers.robust import scores
from app.regression.summary import Summary
from app.schemas.analysis import Diagnosis
from app.schemas.fit_request import FitRequest
from app.schemas.models import FitResult, History


@dataclass(frozen=True, slots=True)
class Outcome:
    model: FittedModel
    result: FitResult
    diagnosis: Diagnosis | None
    history: History | None


@dataclass(frozen=True)
class _ResidualSums(Sums):
    errors: Errors
    bins: ErrorBins | None
    sandwich: Sandwich | None
    checks: CheckSums | None


def estimate(
    plan: Plan, selection: Selection, request: FitRequest, progress: Progress
) -> tuple[Outcome, Training, CheckSums | None]:
    """Also return the rows, and what their scan gathered for the checks."""
    encoder, warnings = learn_encoder(plan, selection)
    if not plan.is_part:
        _require_bounded_terms(plan, encoder)
    training = Training(plan, selection, encoder, progress)
    training, before = with_effects(training, for_intervals=True)
    if plan.recipe.covariance in IN_ORDER:
        require_unique_times(plan, selection, training.panel)
    blocks = training.blocks(selection.train).held()
    model, solved = find_solution(training, blocks, request, before)
    diagnose = request.diagnose and not model.scale
    done, checks = measure(training, blocks, model, solved, warnings, diagnose, before)
    return done, training, checks


def measure(
    training: Training,
    blocks: Blocks,
    model: FittedModel,
    solved: Solved,
    warnings: list[Notice],
    diagnose: bool = False,
    before: Summary | None = None,
) -> tuple[Outcome, CheckSums | None]:
    """Complete a solved model from its residuals. `before` summarises rows with fixed effects."""
    selection, encoder, progress = training.selection, training.encoder, training.progress
    warnings = [*selection.warnings, *warnings, *training.test[1]]
    progress.begin_stage(0.85)
    sums = _scan_training_rows(training, blocks, model, diagnose)
    progress.begin_stage(0.95)
    test_errors, test_lows = _scan_test_rows(training, model)
    positive = _positive(encoder, np.minimum(before.low if before else model.ols.low, test_lows))
    covariance = _covariance(training, model, solved, sums.sandwich)
    if covariance and (breakdown := find_local_breakdown(model, blocks)):
        covariance = exclude_directions(model, covariance, breakdown.directions)
        warnings.append(breakdown.build_warning())
    model = replace(model, covariance=covariance, positive=positive).smeared(sums.bins)
    isolated = sums.sandwich.isolated if sums.sandwich else []
    result = fit_result(model, solved, selection, (sums.errors, test_errors), isolated, warnings)
    costs = history(solved.costs) if solved.costs else None
    return Outcome(model, result, None, costs), sums.checks


def _require_bounded_terms(plan: Plan, encoder: Encoder) -> None:
    names = encoder.names[not plan.formula.intercept or bool(plan.formula.absorbed) :]
    for term in plan.recipe.bounds:
        if match_name(term, names) is None:
            detail = f"bounds names {quote(term)}, but the coefficients are {quote_all(names)}."
            raise InvalidError("unknown_term", detail)


def _errors(model: FittedModel) -> Collector[Errors]:
    if model.is_automatic:
        return partial(_errors_of_means, model=model)
    return partial(prediction_errors, line=model.line, inverse=model.encoder.inverse)


def _errors_of_means(residuals: Residuals, model: FittedModel) -> Errors:
    """An automatic model is measured on rows whose response is the target as it is."""
    actual, fitted = residuals.response, residuals.along(model.line) + model.ols.shift[-1]
    fitted = model.held(residuals.block.data, fitted)
    if residuals.block.offset is not None:
        fitted = fitted + residuals.block.offset
    return Errors.of(actual, actual - model.mean_of(fitted))


def _scan_training_rows(
    training: Training, blocks: Blocks, model: FittedModel, diagnose: bool
) -> _ResidualSums:
    """One scan serves the metrics, the robust covariance and the checks."""
    recipe, ols, selection = model.recipe, model.ols, training.selection
    needs_bins = model.encoder.inverse and not model.errors
    bins, sandwich = partial(error_bins, line=model.line) if needs_bins else None, None
    # A robust fit's own covariance already allows for an uneven spread.
    is_dependent = recipe.covariance in (*IN_ORDER, "cluster")
    is_wanted = is_dependent if model.scale else recipe.covariance != "classical"
    if is_wanted and ols.rss and not (model.is_automatic or model.penalty):
        score = partial(scores, line=model.line, scale=model.scale) if model.scale else None
        kind, lags = recipe.covariance, recipe.lags_for(ols.n_rows)
        sandwich = partial(sandwich_sums, kind=kind, lags=lags, score=score)
    rows = training.sequence if diagnose or recipe.covariance in IN_ORDER else selection.train
    if (rows is not selection.train or recipe.clusters) and not model.is_automatic:
        time_indices = None
        if recipe.covariance == "HAC" and training.panel:
            time_indices = training.panel.compute_time_indices(training.plan.dataset.file.n_rows)
        blocks = training.blocks(rows, training.clusters, time_indices)
    collectors = _errors(model), bins, sandwich, check_collector(model) if diagnose else None
    needs_columns = is_dependent or model.is_automatic
    visit = partial(together, _ResidualSums, collectors)
    return collect(blocks if needs_columns else blocks.compact, ols, visit)


@dataclass(frozen=True)
class _TestSums(Sums):
    errors: Errors
    lows: list[Floats]


def _scan_test_rows(training: Training, model: FittedModel) -> tuple[Errors | None, Floats]:
    """Return the test errors, and each column's lowest test value."""
    held_out, rows, ols = len(training.selection.test), training.test[0], model.ols
    if not rows:
        return Errors(n_skipped=held_out) if held_out else None, np.full(len(ols.low), np.inf)
    visit = partial(together, _TestSums, (_errors(model), _lows))
    sums: _TestSums = collect(training.blocks(rows), ols, visit)
    lows = np.append(1.0, np.min(sums.lows, axis=0))
    return replace(sums.errors, n_skipped=held_out - len(rows)), lows


def _lows(residuals: Residuals) -> list[Floats]:
    return [residuals.block.unabsorbed.min(axis=1)]


def _covariance(
    training: Training, model: FittedModel, solved: Solved, sandwich: Sandwich | None
) -> Covariance | None:
    ols, resistance = model.ols, solved.resistance
    if model.caveat or model.penalty or ols.df_residual <= 0:
        return None
    if not sandwich:
        own = (resistance.middle, resistance.blind) if resistance else ()
        return Covariance(ols.df_residual, *own)
    found = robust_covariance(ols, model.recipe.covariance, sandwich, training.counts(ols))
    if resistance and found.middle is not None:
        found = replace(found, middle=resistance.bread @ found.middle @ resistance.bread)
        if resistance.blind is not None:
            found = exclude_directions(model, found, resistance.blind)
    return found


def _positive(encoder: Encoder, lows: Floats) -> list[str]:
    target = encoder.formula.response.column
    bare = encoder.untransformed_columns | (
        {target: -1} if target and not encoder.formula.offsets else {}
    )
    return [n for n, at in bare.items() if lows[at] > 0 and encoder.columns[n].type == "number"]
