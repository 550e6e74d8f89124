"""Summarising the training rows, and solving."""

from dataclasses import replace

import numpy as np

from app.data.names import quote
from app.errors import InvalidError
from app.formula.invalid_values import MAX_MAGNITUDE
from app.formula.levels import UNSEEN_CODE
from app.modelling.computed_columns import key_codes, learn_keys, numbers
from app.modelling.fitted_model import FittedModel, bounds_of
from app.modelling.splitting import build_splitter
from app.modelling.training import Training, input_ranges
from app.regression.absorption import NOISE, absorb
from app.regression.cross_validation import cross_validate_alphas
from app.regression.ols import solve
from app.regression.scaling import Scaler
from app.regression.scan import Blocks
from app.regression.solvers.methods import SOLVERS
from app.regression.solvers.objective import Effort, Objective, Solved
from app.regression.solvers.penalty import Penalty, at_bounds, constrained
from app.regression.summary import Summary, summarise
from app.schemas.fit_request import FitRequest

MAX_EFFECT_CELLS = 25_000_000
MAX_EFFECT_LEVELS = 2_000_000
BINDS = "a bound binds, so the estimates do not vary as the usual formulas assume"


def with_effects(
    training: Training, *, for_intervals: bool = False
) -> tuple[Training, Summary | None]:
    """Absorb any fixed effects. Also return the rows' summary as it was before."""
    plan, train, test = training.plan, training.selection.train, training.selection.test
    if not plan.formula.absorbed:
        return training, None
    table, width = plan.dataset, len(training.encoder.names)
    effects, codes = zip(*(learn_keys(table, parts, train) for parts in plan.absorbed), strict=True)
    n_levels, most = sum(map(len, effects)), min(MAX_EFFECT_CELLS // width, MAX_EFFECT_LEVELS)
    if n_levels > most:
        detail = f"With these terms, fixed effects may have {most:,} levels, and have {n_levels:,}."
        raise InvalidError("too_many_levels", f"{detail} Use fewer terms or effects.")
    trained = levels = np.array(codes, np.int32)
    if len(train) < table.file.n_rows:
        levels = np.full((len(effects), table.file.n_rows), UNSEEN_CODE, np.int32)
        levels[:, train.to_array()] = trained
        levels[:, test.to_array()] = (
            [key_codes(table, keys, test) for keys in effects] if test else 0
        )
    training = replace(training, effects=effects, levels=levels)
    weights = train.select_from(numbers(table, plan.weights)) if plan.weights else None
    absorbed, before = absorb(
        training.blocks(train),
        trained,
        weights,
        training.progress.report,
        for_intervals=for_intervals,
    )
    return replace(training, absorbed=absorbed), before


def find_solution(
    training: Training,
    blocks: Blocks,
    request: FitRequest,
    before: Summary | None,
    effort: Effort = "full",
) -> tuple[FittedModel, Solved]:
    """The model still lacks what takes another scan: its covariance, and `positive`."""
    plan, formula, absorbed = training.plan, training.plan.formula, training.absorbed
    n_terms = blocks.n_columns + formula.intercept
    is_penalised = request.penalty is not None and request.penalty.alpha != 0
    if len(blocks) < (2 if is_penalised else n_terms):
        raise InvalidError(
            "too_few_rows",
            f"Too few training rows ({len(blocks):,}) for {n_terms:,} coefficients. Use fewer "
            "terms, more rows, or a penalty.",
        )
    progress = training.progress
    progress.begin_stage(0.3)
    summary = summarise(blocks, is_rough=effort != "full")
    _require_representable(summary, [*training.encoder.names, formula.response.name])
    sizes = np.sqrt(np.append(0.0, before.matrix.diagonal()[1:].clip(0))) if before else np.zeros(1)
    refining = blocks if effort == "full" else None
    ols = solve(summary, intercept=formula.intercept, blocks=refining, noise=NOISE * sizes)
    ranges = ols.ranges
    if absorbed and before:
        parameter_count = ols.rank + training.count_effect_parameters()
        ols = replace(ols, trace=float(min(parameter_count, ols.n_rows)))
        ranges = np.column_stack([before.low, before.high, ols.mean, sizes / ols.weight**0.5])
    if not ols.rank:
        detail = "Every term is zero in every row, and there is no intercept."
        raise InvalidError("no_terms", detail)
    scaler = Scaler.learn(request.scaling, ols)
    penalty, seed, bounds = None, request.seed, bounds_of(plan.recipe, training.encoder.names)
    progress.begin_stage(0.7 if request.penalty else 0.4)
    if asked := request.penalty:
        alpha = asked.alpha
        if alpha == "cv":
            splitter = build_splitter(training, asked.folds, seed)
            tuning = (bounds, asked.mix, splitter, progress.report)
            alphas, errors, _ = cross_validate_alphas(blocks, ols, scaler, *tuning)
            alpha = float(alphas[errors.argmin()])
        penalty = Penalty(alpha, asked.mix)
    line = constrained(summary, ols, scaler, penalty, bounds, progress.report)
    if request.method == "gradient_descent" and bounds is not None and at_bounds(line, bounds)[0]:
        detail = "Descent moves the intercept with every slope, so cannot hold it. Use method ols."
        raise InvalidError("intercept_bound", detail)
    options = request.model_dump(exclude_none=True).get(request.method, {})
    problem = blocks, summary, ols, line, scaler, penalty, bounds
    solved = SOLVERS[request.method](Objective(*problem, options, seed, progress.report, effort))
    resistance, caveat = solved.resistance, solved.caveat
    if bounds is not None and solved.line is not ols.line:
        held = line if request.method == "gradient_descent" else solved.line
        caveat = caveat or (BINDS if at_bounds(held, bounds).any() else None)
    model = FittedModel(
        plan.recipe,
        training.encoder,
        ols,
        solved.line,
        ranges=input_ranges(training, ranges),
        na_values=plan.dataset.na_values,
        weights=plan.weights,
        split=training.selection.split,
        converged=solved.converged,
        caveat=caveat,
        penalty=penalty,
        scale=resistance.scale if resistance else None,
        robust_r_squared=resistance.r_squared if resistance else None,
        effects=training.effects,
        absorbed=absorbed,
    )
    return model, solved


def _require_representable(summary: Summary, names: list[str]) -> None:
    size = np.maximum(-summary.low, summary.high)
    for index in np.flatnonzero((size > 0) & (size < 1 / MAX_MAGNITUDE))[:1]:
        detail = (
            f"Every value of {quote(names[index])} is within ±{1 / MAX_MAGNITUDE:g}. Rescale it."
        )
        raise InvalidError("out_of_range", detail)
