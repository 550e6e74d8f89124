"""Running the checks, and naming the one failure that best explains the others."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NotRequired, cast

import numpy as np

from app.diagnostics import bends, fit_quality, homoscedasticity, influence, normality
from app.diagnostics.checks import CHECKS, USES
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import EXACT, TOO_FEW, Finding, Status, listing, not_applicable
from app.jsontext import Reply
from app.regression.residuals import Residuals

UNSURE = (
    "The departure measured here would matter if it were real, but there are too few rows to be "
    "sure: it could be chance."
)
EXACT_MAJORITY = "The other rows are fitted exactly, so there are no residuals to examine."

Grade = Literal["pass", "warn", "fail"]
FEW_ROWS = 300
SIGNS_OF_MASKING = ("linearity", "homoscedasticity", "normality", "influence")


class Trust(Reply):
    """What the model is good for."""

    predictions: Grade
    intervals: Grade
    """Those of `interval=prediction`."""
    coefficients: Grade
    """With their errors and p-values."""


class Verdict(Reply):
    status: Grade
    primary: str | None
    """The failing check that best explains the others."""
    message: str
    trust: NotRequired[Trust]
    """Absent from checks that were stored by version 0.1."""


def _why_unchecked(model: ExaminedModel) -> str | None:
    if model.found and model.trial.ols.has_residuals:
        return None
    if model.ols.df_residual <= 1 or model.ols.rss:
        return TOO_FEW
    return EXACT_MAJORITY if _has_outliers_set_aside(model) else EXACT


def _has_outliers_set_aside(model: ExaminedModel) -> bool:
    return model.set_aside is not None and model.set_aside.size > 0


def run_checks(model: ExaminedModel) -> dict[str, Finding]:
    reason = _why_unchecked(model)
    checks = {
        name: not_applicable(reason, each.module.EFFECT, each.module.THRESHOLD)
        if reason and each.needs_errors
        else each.module.check(model)
        for name, each in CHECKS.items()
    }
    if reason and _has_outliers_set_aside(model):
        checks["influence"] = influence.check(model)
    gives_cause = any(checks[name].status != "pass" for name in SIGNS_OF_MASKING)
    if not reason and (model.ols.n_rows <= FEW_ROWS or gives_cause):
        checks["influence"] = influence.with_masked(model, checks["influence"])
    return checks


def judge(model: ExaminedModel, checks: dict[str, Finding]) -> Verdict:
    status, primary, message = _summed_up(model, checks)
    floors = dict.fromkeys(USES, "pass") | {"coefficients": "warn" if model.penalty else "pass"}
    if (reason := _why_unchecked(model)) and status != "fail":
        status, message, floors = "warn", reason, dict.fromkeys(USES, "warn")
        if _has_outliers_set_aside(model):
            message = f"{checks['influence'].message} {reason}"
    trust = {use: _worst([floor, *_harms(checks, use)]) for use, floor in floors.items()}
    return {"status": status, "primary": primary, "message": message, "trust": cast(Trust, trust)}


def _harms(checks: dict[str, Finding], use: str) -> Iterator[str]:
    for name, found in checks.items():
        if not CHECKS[name].advisory:
            harm = found.harm.get(use, found.status if use in CHECKS[name].spoils else "pass")
            yield "warn" if harm == "fail" != found.status else harm


def _worst(statuses: list[str]) -> str:
    return next((status for status in ("fail", "warn") if status in statuses), "pass")


def _summed_up(model: ExaminedModel, checks: dict[str, Finding]) -> tuple[Grade, str | None, str]:
    def having(status: Status) -> list[str]:
        return [n for n, c in checks.items() if c.status == status and not CHECKS[n].advisory]

    failing, warning = having("fail"), having("warn")
    unsure = [n for n in having("pass") if checks[n].is_unsure]
    checks |= {name: replace(checks[name], message=UNSURE) for name in unsure}
    if failing:
        primary = _primary(model, checks, failing)
        message = checks[primary].message
        if primary == "homoscedasticity":  # A fan does not bias the line, nor do its wide rows.
            checks["influence"] = replace(checks["influence"], harm={"predictions": "pass"})
        if others := [name for name in failing if name != primary]:
            message += f" Mend that first, then look again at {_titles(others)}."
        return "fail", primary, message
    if warning:
        message = f"No assumption fails. Worth a look: {checks[warning[0]].message}"
        if warning[1:]:
            message += f" See also {_titles(warning[1:])}."
        return "warn", None, message
    message = "No check found a reason to doubt this model."
    if unsure:
        message = f"No check fails, but there are too few rows to be sure about {_titles(unsure)}."
    return "pass", None, message


def _titles(names: list[str]) -> str:
    return listing([f"“{CHECKS[name].title}”" for name in names], 8)


def _primary(model: ExaminedModel, checks: dict[str, Finding], failing: list[str]) -> str:
    """A bend, a fan or a wild row also spoils the errors' shape, so shape is blamed last.

    A line that is not the best one comes first, since the other checks are not about it. Failures
    that vanish with the influential rows are put down to those rows. Overfitting comes next, and
    then a bend. Among the rest, the cause is the one whose repair would raise the likelihood most.
    """
    is_own_fault = checks["fit_quality"].weight > 0
    if is_own_fault and (model.penalty or not model.converged or model.found is None):
        return "fit_quality"
    if "zero_mean" in failing:
        return "zero_mean"
    evening = _first_options(checks["homoscedasticity"]) if "homoscedasticity" in failing else ()
    if "influence" in failing and len(failing) > 1:
        rows = checks["influence"].rows
        is_fan = "weights" in evening and _straddle(model, rows)
        cleared = {"influence"} if is_fan else _cleared_without(model, rows)
        failing = [name for name in failing if name not in cleared]
    if is_own_fault and "fit_quality" in failing:
        return "fit_quality"
    if "linearity" in failing:
        return "linearity"
    # A remedy that moves the line comes before one that only widens the error bars.
    causes = [n for n in failing if n in ("independence", "homoscedasticity")]
    shape = next((name for name in ("homoscedasticity", "normality") if name in failing), None)
    if shape and _transforms(checks[shape]):
        return shape
    if causes == ["homoscedasticity"] and "weights" in evening:
        return "homoscedasticity"  # The noisiest rows of a fan pass for outliers.
    if causes[1:] and "covariance" in evening:
        causes = ["independence"]  # Its errors allow for a fan as well.
    if causes:
        causes += ["influence"] * ("influence" in failing and "normality" not in failing)
        return max(causes, key=lambda name: checks[name].weight)
    rest = ("normality", "influence", "fit_quality", "multicollinearity")
    return next(name for name in (*rest, *failing) if name in failing)


def _first_options(found: Finding) -> set[str]:
    return {name for change in found.remedies[0].changes for name in change.options}


def _transforms(found: Finding) -> bool:
    return any(change.kind in ("even_out", "symmetrise") for change in found.remedies[0].changes)


def _straddle(model: ExaminedModel, rows: list[int]) -> bool:
    """Whether they lie on both sides of the others' line, as the wide end of a fan does."""
    block = model.trial.block
    errors = Residuals(block.take(np.isin(block.rows, rows)), model.trial.without(rows).ols).raw
    return bool(errors.min(initial=0) < 0 < errors.max(initial=0))


def _cleared_without(model: ExaminedModel, rows: list[int]) -> set[str]:
    trial = model.trial.without(rows)
    if not trial.ols.has_residuals:
        return {"linearity", "homoscedasticity", "normality", "independence", "fit_quality"}
    departures = {
        "linearity": bends.find_bend(trial, model).departure,
        "homoscedasticity": homoscedasticity.find_fan(trial, model).departure,
        "normality": normality.shape_departure(trial),
    }
    cleared = {name for name, departure in departures.items() if departure.status != "fail"}
    return cleared if fit_quality.is_overfitted(trial) else cleared | {"fit_quality"}
