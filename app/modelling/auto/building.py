"""A request for `method: auto` to a fitted model: search on a sample, then fit on every row."""

from dataclasses import replace

import numpy as np

from app.arrays import Floats
from app.data.names import quote
from app.data.scanning.progress import Progress
from app.errors import InvalidError, Notice, notice
from app.formula.encoder import Encoder
from app.modelling.auto.candidates import Candidates, opening_formula
from app.modelling.auto.error_sizes import fit_interval_model
from app.modelling.auto.outer_folds import validate_search
from app.modelling.auto.random_effects import MAX_LEVELS, find_wide_categories
from app.modelling.auto.rare_rows import find_rare_rows
from app.modelling.auto.residual_scan import scan_residuals
from app.modelling.auto.restatements import find_near_copies, find_restatements
from app.modelling.auto.scales import scales_for
from app.modelling.auto.search import Search
from app.modelling.auto.search_fit import SearchFit, SearchFitter
from app.modelling.auto.steps import describe_steps
from app.modelling.encoding import learn_encoder
from app.modelling.estimation import Outcome, measure
from app.modelling.fitted_model import FittedModel
from app.modelling.plan import Plan
from app.modelling.search.bench import Bench
from app.modelling.selection import Selection
from app.modelling.training import Training, input_ranges
from app.regression.smearing import binned, error_nodes
from app.regression.solvers.objective import Solved
from app.schemas.fit_request import FitRequest

SAMPLE_CELLS = 120_000
SAMPLE_ROWS = (4_000, 8_000)
MIN_ROW_COUNT = 5
CAVEAT = "the same rows chose the terms, and the estimates are shrunk"


def build(
    plan: Plan, selection: Selection, request: FitRequest, progress: Progress
) -> tuple[Outcome, Training]:
    """Search for a model of the target, fit it to every training row, and measure it."""
    train = selection.train
    if len(train) < MIN_ROW_COUNT:
        detail = f"Method auto needs {MIN_ROW_COUNT} training rows, and there are {len(train)}."
        raise InvalidError("too_few_rows", detail)
    wide_categories = find_wide_categories(plan)
    plan = replace(plan, formula=opening_formula(plan, train, wide_categories))
    opening, warnings = learn_encoder(plan, selection)
    sample_size = int(np.clip(SAMPLE_CELLS // max(len(plan.inputs), 1), *SAMPLE_ROWS))
    rare_rows = find_rare_rows(plan, train, sample_size)
    bench = Bench(plan, selection, progress, sample_size, also=rare_rows)
    progress.begin_stage(0.3)
    candidates = Candidates(opening, bench.encoded(opening), plan.order_by)
    target_range = _compute_range(
        train.select_from(plan.dataset.file.read_numbers(plan.targets[0]))
    )
    search = _create_search(plan, candidates, target_range[0], progress)
    near_copies = {} if request.features else find_near_copies(candidates)
    restating = find_restatements(near_copies, candidates, search)
    search = search.select_inputs([name for name in plan.formula.inputs if name not in restating])
    fitter = SearchFitter(plan, selection, bench, candidates, progress)
    grouping = [name for name, count in wide_categories.items() if count <= MAX_LEVELS]
    if grouping:
        fit = fitter.fit_with_random_effects(search, grouping)
    else:
        fit = fitter.fit_search(search, None)
    progress.begin_stage(0.6)
    is_random_row = np.isin(bench.origins, rare_rows, invert=True)
    narrowed = fit.search.narrowed(fit.starts)
    leave_one_out, optimism = validate_search(narrowed, fit.path[-1], is_random_row, request.seed)
    progress.begin_stage(0.75)
    model = _create_model(fit, optimism, target_range)
    formula = model.encoder.formula
    warnings = [warning for warning in warnings if warning["column"] in formula.inputs]
    warnings += map(_warn_of_restatement, restating)
    warnings += [_warn_of_level_count(name) for name in wide_categories if name not in grouping]
    # A test row need not have a log.
    untransformed = replace(formula, response=plan.formula.response)
    encoder = Encoder(untransformed, plan.dataset.columns, model.encoder.state)
    measured = replace(fit.training, encoder=encoder)
    outcome = measure(measured, measured.blocks(train), model, Solved(model.line), warnings)[0]
    metrics = outcome.result["metrics"] | {"leave_one_out": leave_one_out}
    steps = list(describe_steps(fit.search, fit.path, formula, near_copies, restating))
    result = outcome.result | {"metrics": metrics, "steps": steps}
    return replace(outcome, result=result), fit.training


def _create_model(fit: SearchFit, optimism: float, target_range: Floats) -> FittedModel:
    training = fit.training
    plan = training.plan
    return FittedModel(
        plan.recipe,
        training.encoder,
        fit.ols,
        fit.ols.line,
        input_ranges(training, fit.ols.ranges),
        plan.dataset.na_values,
        plan.weights,
        training.selection.split,
        caveat=CAVEAT,
        effects=training.effects,
        absorbed=training.absorbed,
        errors=_compute_smearing_nodes(fit),
        spread=fit_interval_model(fit.path[-1], training.encoder, fit.ols, fit.sample, optimism),
        limits=fit.path[-1].scale.limits(target_range),
    )


def _compute_smearing_nodes(fit: SearchFit) -> list[list[float]] | None:
    """Return the errors that give a transformed target its mean, or None without a transform."""
    inverse = fit.training.encoder.inverse
    train = fit.training.selection.train
    if not inverse:
        return None
    if len(fit.sample) < len(train):  # A sample can miss the tail that decides the mean.
        return error_nodes(scan_residuals(fit.training.blocks(train), fit.ols, inverse).bins)
    errors = fit.path[-1].errors
    return error_nodes(binned(errors, errors.std()))


def _warn_of_restatement(name: str) -> Notice:
    message = (
        f"{quote(name)} merely restates the target, so it is left out. To use it, name it "
        "in features."
    )
    return notice("column_left_out", message, column=name)


def _warn_of_level_count(name: str) -> Notice:
    message = f"{quote(name)} has more than {MAX_LEVELS:,} levels, so it is left out."
    return notice("column_left_out", message, column=name)


def _compute_range(values: Floats) -> Floats:
    return np.array([values.min(), values.max()])


def _create_search(
    plan: Plan, candidates: Candidates, min_target: float, progress: Progress
) -> Search:
    block = candidates.block
    return Search(
        components=candidates.components,
        sides=candidates.sides,
        actual=block.data[-1],
        weights=np.ones(len(block)) if block.weights is None else block.weights,
        offsets=np.zeros(len(block)),
        scales=scales_for(plan.targets[0].name, block.data[-1], min_target),
        room=plan.dataset.settings.max_design_width,
        checkpoint=progress.report,
    )
