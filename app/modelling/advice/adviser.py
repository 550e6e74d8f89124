"""From what the checks propose to remedies that have been tried, the best first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from app.diagnostics.checks import CHECKS
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import Advice, Change, EffectSize, Finding, Move, listing, setting
from app.diagnostics.homoscedasticity import find_fan
from app.diagnostics.linearity import STRAIGHTEN
from app.diagnostics.masking import ROWS_PER_COLUMN
from app.diagnostics.normality import shape_departure
from app.diagnostics.trial_fit import TrialFit
from app.formula.terms import Formula
from app.jsontext import Body
from app.modelling.advice.edges import Edges
from app.modelling.advice.remedies import remedy_request
from app.modelling.advice.safety import filter_remedies, has_treatment_focus, is_biasing
from app.modelling.advice.straightening import Rewrite, Straightener
from app.modelling.advice.trials import Trials
from app.modelling.advice.weighting import likeliest_weights
from app.modelling.examination import terms_of
from app.modelling.fitted_model import FittedModel
from app.modelling.search.bench import Trial
from app.modelling.search.folds import Folds, Gain
from app.modelling.training import Training
from app.regression.inference import linear_errors

WORTHWHILE, PLAIN_TO_SEE = 0.01, 0.03
"""The least gain for which a bend is mended; and from which one that no test found is a failure."""
GROSS = 0.05
"""Without a robust fit, the gain on the other rows from which influential rows are a failure."""
SIMPLER = 0.01
"""The gain that is given up for a plainer formula."""
HARMLESS_MOVE = 0.5
"""In standard errors."""
ROBUST_COLUMNS, N_WEIGHINGS = 40, 3
BELONGING = " They seem to belong, though: a robust fit, which discounts them, predicts worse."
NOTHING_HELPS = " No change that was tried predicts better, though."


def _find_advice(remedies: Sequence[Advice], kind: str) -> Advice | None:
    """Return the first remedy whose first change is of this `kind`."""
    return next((r for r in remedies if r.changes and r.changes[0].kind == kind), None)


class Adviser:
    """`training` has the rows that were examined, which a robust model's outliers are not among."""

    def __init__(
        self,
        training: Training,
        model: FittedModel,
        examined: ExaminedModel,
        findings: dict[str, Finding],
    ) -> None:
        self.training, self.model, self.formula = training, model, model.encoder.formula
        self.examined, self.findings = examined, findings

    def advised(self) -> dict[str, Finding]:
        findings = dict(self.findings)
        statuses = (found.status for name, found in findings.items() if not CHECKS[name].advisory)
        if "fail" in statuses and findings["linearity"].status in ("pass", "warn"):
            findings["linearity"] = self._with_hidden_bend(findings["linearity"])
        return {name: self._advise(name, found) for name, found in findings.items()}

    def _advise(self, name: str, found: Finding) -> Finding:
        proposed = found.remedies
        if found.status != "fail" and not proposed:
            return found
        if self.examined.focused:
            proposed = [advice for advice in proposed if not is_biasing(advice)]
        evaluated = [each for advice in proposed for each in self._made(advice)]
        found = replace(found, remedies=filter_remedies(self.model, evaluated))
        first = next((remedy for remedy in found.remedies if remedy.request), None)
        if _find_advice(proposed, "robust") and not _find_advice(evaluated, "robust"):
            if self._may_resist:
                return replace(found, status="warn", message=found.message + BELONGING)
            exclusion = _find_advice(evaluated, "exclude")
            if exclusion and exclusion.gain is not None and exclusion.gain < GROSS:
                return replace(found, status="warn")
        if found.status == "fail" and not first:
            was_tried = any(advice.changes for advice in proposed)
            if was_tried and not _find_advice(evaluated, "exclude"):
                found = replace(found, message=found.message + NOTHING_HELPS)
            return replace(found, status="warn")
        if name == "linearity" and first and first.moves and self._is_harmless(first.moves):
            return replace(found, harm={"coefficients": "warn"})
        return found

    @property
    def _may_resist(self) -> bool:
        """With many columns, a robust fit sets aside whole levels, and is slow."""
        ols = self.model.ols
        is_narrow = ols.rank <= min(ROBUST_COLUMNS, ols.n_rows / ROWS_PER_COLUMN)
        return is_narrow and not (self.model.recipe.method == "robust" or self.model.effects)

    def _with_hidden_bend(self, found: Finding) -> Finding:
        """Many small bends, which no one test shows, may add up to much."""
        if self.examined.performance.unit:
            return found  # The search scores rows, so it would take unit effects for curves.
        for rewrite, gain in self._lines[:1]:
            is_reshaped = rewrite.formula.terms != self.formula.terms
            if is_reshaped and gain.share > PLAIN_TO_SEE and gain.clearness > 2:
                message = (
                    f"The model misses the shape of the data: with other terms, its errors on rows "
                    f"left out are {gain.share:.0%} smaller."
                )
                effect = EffectSize("cross_validated_gain", gain.share, PLAIN_TO_SEE)
                return replace(
                    found, status="fail", message=message, effect=effect, remedies=[STRAIGHTEN]
                )
        return found

    def _made(self, advice: Advice) -> list[Advice]:
        if not advice.changes:
            return [advice]
        kind = advice.changes[0].kind
        options = advice.changes[0].options
        changes_penalty = "penalty" in options or (self.model.penalty and "cluster" in options)
        if kind == "options" and not changes_penalty:
            return [replace(advice, request=remedy_request(self.model, advice.changes))]
        if kind == "straighten":
            lines = [line for line, gain in self._lines if gain.share > WORTHWHILE]
            return [
                self._offered(replace(advice, description=r.description), r.formula) for r in lines
            ]
        if kind in ("even_out", "symmetrise"):
            return self._transforming(advice)
        if kind == "reweigh":
            return self._weighing()
        return self._tried(advice)

    def _tried(self, advice: Advice) -> list[Advice]:
        first = advice.changes[0]
        if first.kind == "robust" and not self._may_resist:
            return []
        if first.kind == "absorb" and self.model.recipe.method == "robust":
            return []
        whole = self._without_absorbed_terms(advice) if first.kind == "absorb" else advice
        if not (whole and (request := remedy_request(self.model, whole.changes))):
            return []
        advice = whole
        # Known levels are all that a fixed effect predicts, and no fit foresees an outlier.
        folds = Folds() if first.kind == "absorb" else None
        trials = self._with_outliers if first.kind in ("exclude", "robust") else self._trials
        gain = trials.gain(request, folds, first.rows)
        if gain is None:
            return [replace(advice, request=request)] * (first.kind not in ("absorb", "robust"))
        if first.rows:
            description = f"{advice.description} Its gain is on the other rows."
            advice = replace(advice, description=description)
        is_needed = first.kind in ("converge", "exclude") or not advice.requires_gain
        if gain.is_clearly_worse and not is_needed:
            return []
        return [trials.with_moves(replace(advice, request=request, gain=gain.share))]

    def _without_absorbed_terms(self, advice: Advice) -> Advice | None:
        request = remedy_request(self.model, advice.changes)
        if not (request and (trial := self._trials.fit(request))):
            return advice
        kept = {trial.model.encoder.names[column] for column in trial.model.ols.kept}
        name = advice.changes[0].options["column"]
        terms = self.model.encoder.terms[: len(self.formula.terms)]
        lost = [i for i, term in enumerate(terms) if kept.isdisjoint(term.names)]
        if any(self.examined.terms[i].focused or self.examined.terms[i].bounded for i in lost):
            return None
        names = [terms[i].name for i in lost if terms[i].name != name]
        note = f" It takes the place of {listing(names)}." * bool(names)
        return Advice(advice.description + note, (*advice.changes, Change("drop", tuple(lost))))

    def _offered(self, advice: Advice, formula: Formula) -> Advice:
        request = self._trials.request(formula)
        gain, description = self._trials.gain(request), advice.description
        if formula.response != self.formula.response:
            is_log = formula.response.expression.function == "log"
            description += " Effects then read as percentages." * is_log
            description += " Predict with estimate=mean for the mean."
        made = Advice(description, advice.changes, request, gain.share if gain else None)
        return self._trials.with_moves(made)

    @cached_property
    def _lines(self) -> list[tuple[Rewrite, Gain]]:
        """The formulas found, with their gains. Among near equals, the plainest comes first."""
        if not (straightener := self._straightener):
            return []
        rewrites = []
        for function in (None, *straightener.transforms):
            rewrites += [straightener.transformed(function), straightener.reshaped(function)]
        found = []
        for rewrite in {r.formula: r for r in rewrites if r.steps}.values():
            if gain := self._trials.gain(self._trials.request(rewrite.formula)):
                found.append((rewrite, gain))
        found.sort(key=self._merit, reverse=True)
        safe = islice(filter(None, (self._safe(rewrite) for rewrite, _ in found)), 2)
        return sorted(safe, key=self._merit, reverse=True)

    def _merit(self, line: tuple[Rewrite, Gain]) -> float:
        """A log is easier to read than a root, and may even out the spread as well."""
        formula, gain = line[0].formula, line[1]
        n_changes = len(set(formula.terms) - set(self.formula.terms))
        is_transformed = formula.response != self.formula.response
        function = formula.response.expression.function if is_transformed else None
        liking = {None: 0, "sqrt": -1}.get(function, 4 if self._needs_transform else -1)
        return float(-np.log1p(-min(gain.share, 1 - 1e-9)) + SIMPLER * (liking - n_changes / 4))

    @cached_property
    def _needs_transform(self) -> bool:
        """Whether residuals stay heteroscedastic or non-normal once the terms are corrected."""
        failures = [
            name
            for name in ("homoscedasticity", "normality")
            if self.findings[name].status == "fail"
        ]
        if not failures or self._straightener is None:
            return False
        trial = self._trials.fit(self._trials.request(self._straightener.reshaped(None).formula))
        if trial is None:
            return True
        return not all(self._cures(trial, name == "homoscedasticity") for name in failures)

    def _safe(self, rewrite: Rewrite) -> tuple[Rewrite, Gain] | None:
        base, trial = self._trials.base, self._trials.fit(self._trials.request(rewrite.formula))
        if not (base and trial) or len(trial.model.ols.aliased) > len(base.model.ols.aliased):
            return None
        is_crossed = any(term[1:] for term in set(rewrite.formula.terms) - set(self.formula.terms))
        if is_crossed and self._edges.is_brittle(trial):
            return None
        held = self._edges.tamed(rewrite, trial)
        gain = held and self._trials.gain(self._trials.request(held.formula))
        return (held, gain) if held and gain and not gain.is_clearly_worse else None

    def _transforming(self, advice: Advice) -> list[Advice]:
        """Offer the target's log where that cures the errors and predicts as well."""
        straightener, is_fan = self._straightener, advice.changes[0].kind == "even_out"
        if not straightener or not straightener.transforms or straightener.transforms[0] == "sqrt":
            return []
        logged = straightener.transformed(straightener.transforms[0])
        trial = self._trials.fit(self._trials.request(logged.formula))
        if not (trial and self._cures(trial, is_fan) and (safe := self._safe(logged))):
            return []
        benefit = "evens the spread" if is_fan else "makes the errors more like a bell curve"
        description = f"{safe[0].description} That {benefit} here."
        return [self._offered(replace(advice, description=description), safe[0].formula)]

    def _weighing(self) -> list[Advice]:
        if self.model.recipe.weights or has_treatment_focus(self.examined):
            return []
        trial, request, name, weights = self._trials.base, Body(), "", ""
        # An unweighted line is itself well off the quiet rows, so look again from a weighted one.
        for _ in range(N_WEIGHINGS):
            found = trial and likeliest_weights(self._trials.bench, trial, self.model)
            if not found:
                return []
            if found == (name, weights):
                break
            name, weights = found
            request = remedy_request(self.model, setting(weights=weights)) or {}
            trial = self._trials.fit(request)
        gain = self._trials.gain(request)
        if not (trial and gain and self._cures(trial, True)):
            return []
        # The few noisiest rows decide this gain, so it must be twice as clear to count.
        if replace(gain, clearness=gain.clearness / 2).is_clearly_worse:
            return []
        description = (
            f"Weight the rows by {weights}, since the spread follows {name}. That sharpens the "
            "estimates, and makes prediction intervals follow the spread."
        )
        advice = Advice(description, setting(weights=weights), request=request, gain=gain.share)
        return [self._trials.with_moves(advice)]

    def _cures(self, trial: Trial, is_fan: bool) -> bool:
        fit = TrialFit(trial.residuals.block, trial.model.ols)
        if not fit.ols.has_residuals:
            return False
        examined = replace(self.examined, terms=terms_of(trial.model), ols=fit.ols)
        departure = find_fan(fit, examined).departure if is_fan else shape_departure(fit)
        return departure.status != "fail"

    def _is_harmless(self, moves: Sequence[Move]) -> bool:
        names = self.model.encoder.names
        errors = linear_errors(self.model.ols, self.model.covariance, np.eye(len(names)))[0]
        return all(
            abs(m["after"] - m["before"]) < HARMLESS_MOVE * errors[names.index(m["term"])]
            for m in moves
        )

    @cached_property
    def _trials(self) -> Trials:
        return self._sampled(())

    @cached_property
    def _with_outliers(self) -> Trials:
        """Only their own remedies see them: a search among formulas would chase them."""
        is_whole = self._trials.bench.n_rows == len(self.training.selection.train)
        return self._trials if is_whole else self._sampled(self.findings["influence"].rows[:20])

    def _sampled(self, also: Sequence[int]) -> Trials:
        dependence = self.findings["independence"]
        unit = self.examined.performance.unit
        return Trials(self.training, self.model, dependence, self.examined.focused, also, unit)

    @cached_property
    def _edges(self) -> Edges:
        assert self._trials.base
        return Edges(self.training, self.model, self._trials.bench, self._trials.base)

    @cached_property
    def _straightener(self) -> Straightener | None:
        base = self._trials.base
        if not (base and self.examined.found and base.model.ols.df_residual > 5):
            return None
        return Straightener(self._trials.bench, base, self.model, self.examined)
