"""The assumption report, with the leave-one-out metrics and spread that come with it."""

from dataclasses import replace

import numpy as np

from app.data.scanning.progress import Progress
from app.diagnostics.checks import CHECKS
from app.diagnostics.evidence import sample_size
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import Finding
from app.diagnostics.verdict import Verdict, judge, run_checks
from app.errors import MAX_LISTED, Notice, notice
from app.jsontext import as_stored, fields_of
from app.modelling.advice.adviser import Adviser
from app.modelling.auto.building import build
from app.modelling.auto.checking import check_effects
from app.modelling.estimation import Outcome, estimate
from app.modelling.examination import CheckSums, check_collector, examine
from app.modelling.fitted_model import FittedModel
from app.modelling.out_of_sample import estimate_performance
from app.modelling.outliers import compute_outlier_scale, without_outliers
from app.modelling.plan import Plan
from app.modelling.selection import Selection
from app.modelling.training import Training
from app.regression.adaptive import Spread, learn_spread
from app.regression.metrics import Metrics
from app.regression.residuals import Residuals, collect
from app.regression.scan import gathered
from app.schemas.analysis import Assumptions, Check, Diagnosis
from app.schemas.common import described_pairs
from app.schemas.fit_request import AUTO, FitRequest
from app.schemas.models import FitResult, SplitMetrics

PLAIN_GAIN = 0.05


def checked_fit(
    plan: Plan, selection: Selection, request: FitRequest, progress: Progress
) -> tuple[Outcome, Training]:
    if request.method == AUTO:
        (done, training), sums = build(plan, selection, request, progress), None
    else:
        done, training, sums = estimate(plan, selection, request, progress)
    if request.diagnose:
        diagnosis = diagnose_model(training, done.model, done.result["metrics"], sums)
        result = with_diagnosis(done.result, diagnosis)
        model = done.model.checked(diagnosis["spread"])
        done = replace(done, model=model, result=result, diagnosis=diagnosis)
    return done, training


def diagnose_model(
    training: Training, fitted: FittedModel, metrics: SplitMetrics, sums: CheckSums | None = None
) -> Diagnosis:
    """`sums` are those of the fit's own scan, if that gathered what the checks need."""
    if fitted.is_automatic:
        examined, findings = check_effects(training, fitted, metrics)
        verdict, warnings = judge(examined, findings), _warnings(examined, findings, fitted)
        return _diagnosis(verdict, findings, warnings, metrics["leave_one_out"], fitted.spread)
    rows, model, set_aside = training, fitted, None
    is_pooled = bool(training.plan.groups) and not training.plan.is_part
    if is_pooled:  # Its `metrics` describe the groups' models, and these checks the pooled one.
        metrics = metrics | {"test": None}
    if outlier_scale := compute_outlier_scale(training, fitted):
        rows, model, set_aside = without_outliers(training, fitted, outlier_scale)
        sums = None  # Any that the fit gathered include the outliers.
        metrics = metrics | {"test": None}  # Those rows have their outliers still.
    if not sums:
        blocks = rows.blocks(rows.sequence, rows.clusters)
        sums = collect(blocks.compact, model.ols, check_collector(model))
    examined = examine(rows, model, sums, metrics, set_aside)
    leave_one_out = examined.performance.left_out_metrics
    performance = estimate_performance(rows, model, examined)
    if performance is not examined.performance:  # A copy would discard its cached trial fit.
        examined = replace(examined, performance=performance)
    findings = Adviser(rows, fitted, examined, run_checks(examined)).advised()
    verdict, spread = judge(examined, findings), None
    if _would_gain(verdict, findings) and not (fitted.recipe.focus or fitted.effects):
        verdict["message"] += " If predictions are all that you want, try method auto."
    if not model.is_least_squares:
        verdict["message"] += (
            f" (The assumptions of this {_kind(model)} fit are judged by least squares on the same "
            "terms.)"
        )
    warnings = _warnings(examined, findings, model)
    residuals: Residuals | None = None
    if outlier_scale:  # New rows will have outliers among them too.
        blocks = training.blocks(training.selection.train)
        fraction = sample_size(blocks.n_columns) / fitted.ols.n_rows
        residuals = Residuals(gathered(blocks, fraction), fitted.ols)
    elif examined.found:
        sample = examined.evidence.sample
        residuals = Residuals(sample, model.ols) if examined.is_sampled else examined.trial
    del examined  # Its trial fits are large where the design is wide.
    if residuals:
        weights = residuals.block.weights if model.weights else None
        spread = learn_spread(residuals, fitted.line, findings["homoscedasticity"].column, weights)
    is_scored = fitted.is_least_squares and leave_one_out["n"] and not is_pooled
    return _diagnosis(verdict, findings, warnings, leave_one_out if is_scored else None, spread)


def _kind(model: FittedModel) -> str:
    if not model.converged:
        return "unconverged"
    if model.penalty:
        return "penalised"
    return "bounded" if model.recipe.bounds else model.recipe.method


def _diagnosis(
    verdict: Verdict,
    findings: dict[str, Finding],
    warnings: list[Notice],
    left_out: Metrics | None,
    spread: Spread | None,
) -> Diagnosis:
    return {
        "verdict": verdict,
        "checks": [_check(name, finding) for name, finding in findings.items()],
        "warnings": warnings,
        "leave_one_out": left_out,
        "spread": as_stored(fields_of(spread)) if spread else None,
    }


def _would_gain(verdict: Verdict, findings: dict[str, Finding]) -> bool:
    """It searches further than the remedies that reshape or shrink, so it gains where they do."""
    if verdict["primary"] not in ("linearity", "fit_quality"):
        return False
    first = findings[verdict["primary"]].remedies[0]
    return (first.gain or 0) > PLAIN_GAIN and first.changes[0].kind in ("straighten", "ridge")


def with_diagnosis(result: FitResult, diagnosis: Diagnosis) -> FitResult:
    metrics = result["metrics"] | {"leave_one_out": diagnosis["leave_one_out"]}
    return result | {"verdict": diagnosis["verdict"], "metrics": metrics}


def _check(name: str, check: Finding) -> Check:
    return {
        "name": name,
        "status": check.status,
        "message": check.message,
        "plot": CHECKS[name].plot,
        "effect": fields_of(check.effect),
        "tests": list(map(fields_of, check.tests)),
        "terms": check.terms,
        "rows": check.rows[:MAX_LISTED],
        "high_pairs": described_pairs(check.pairs),
        "remedies": [
            {
                "description": r.description,
                "request": r.request,
                "gain": r.gain,
                "moves": list(r.moves),
            }
            for r in check.remedies
        ],
    }


def _warnings(
    examined: ExaminedModel, checks: dict[str, Finding], model: FittedModel
) -> list[Notice]:
    warnings = []
    if examined.is_sampled:
        message = (
            "The curvature, glejser and anderson_darling tests, feature skewness and the choice of "
            f"remedies use a seeded sample of {len(examined.evidence.sample):,} rows. The other "
            f"checks use {examined.ols.n_rows:,} of the {model.ols.n_rows:,} rows."
        )
        warnings.append(notice("sampled", message))
    tests = [test for check in checks.values() for test in check.tests]
    if undefined := [test.name for test in tests if np.isnan(test.statistic)]:
        message = f"There are too few rows or distinct values for {', '.join(undefined)}."
        warnings.append(notice("undefined_statistic", message))
    return warnings


def report(diagnosis: Diagnosis, plots: str) -> Assumptions:
    """Link each check to its plot, under the path `plots`."""
    linked = [
        check
        | {"title": CHECKS[check["name"]].title, "plot": f"{plots}/{CHECKS[check['name']].plot}"}
        for check in diagnosis["checks"]
    ]
    return {"verdict": diagnosis["verdict"], "checks": linked, "warnings": diagnosis["warnings"]}
