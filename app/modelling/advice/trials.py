"""Other requests, fitted on a sample of a model's rows and compared with its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.diagnostics.finding import Advice, Finding, Move, listing
from app.formula.parser import parse_formula
from app.formula.terms import Formula
from app.jsontext import Body
from app.modelling.advice.remedies import own_request, remedy_request
from app.modelling.fitted_model import FittedModel
from app.modelling.search.bench import Bench, Trial, needs_refits
from app.modelling.search.folds import Folds, Gain
from app.modelling.training import Training
from app.regression.solvers.objective import Effort

BENCH_CELLS, BENCH_ROWS = 60_000, (2_500, 5_000)
SCREENED_ROWS = 1_000
"""With more rows, a rough robust fit shows whether the real one is worth its time."""


class Trials:
    """`focused` are the columns of the coefficients that the caller is after."""

    def __init__(
        self,
        training: Training,
        model: FittedModel,
        dependence: Finding,
        focused: list[int],
        also: Sequence[int] = (),
        unit: str | None = None,
    ) -> None:
        width, n_rows = len(model.encoder.names), len(training.selection.train)
        size = max(int(np.clip(BENCH_CELLS // width, *BENCH_ROWS)), 4 * width)
        self.bench = Bench(
            training.plan,
            training.selection,
            training.progress,
            # A sample that saves little is not worth its risk.
            size if n_rows > 2 * size else n_rows,
            also=also,
            shared=dependence.shared,
            in_time=dependence.in_time,
            unit=unit,
        )
        self.model, self.focused, self._done = model, focused, dict[str, Trial | None]()
        self.base = self.fit(own_request(model))

    def request(self, formula: Formula) -> Body:
        return remedy_request(self.model, (), formula) or own_request(self.model)

    def fit(
        self, request: Body, folds: Folds | None = None, effort: Effort = "trial"
    ) -> Trial | None:
        if (key := repr((request, folds, effort))) not in self._done:
            formula, recipe = self.model.encoder.formula, self.model.recipe
            if request.get("formula") not in (None, recipe.request["formula"]):
                parsed = parse_formula(
                    request["formula"], self.bench.table.columns, lambda _: [], 10**6
                )
                formula = replace(parsed, is_signed=formula.is_signed)
            # Descent that converges gives the direct line, and so nearly does a robust fit here.
            if self.model.converged and request.get("method") == recipe.method:
                request = request | {"method": "ols", "gradient_descent": None}
            self._done[key] = self.bench.fit(request, formula, folds, effort)
        return self._done[key]

    def gain(
        self, request: Body, folds: Folds | None = None, without: Sequence[int] = ()
    ) -> Gain | None:
        is_leave_one_out = (folds or self.bench.folds).codes is None
        if is_leave_one_out and needs_refits(request) != needs_refits(own_request(self.model)):
            folds = Folds.from_random_rows(self.bench.n_rows)  # Both must have the same folds.
        base, gain = self.fit(own_request(self.model), folds), None
        counted = ~np.isin(self.bench.origins, without)
        efforts: list[Effort] = ["trial"]
        if request.get("method") == "robust" != self.model.recipe.method:
            efforts[:0] = ["screen"] if self.bench.n_rows > SCREENED_ROWS else []
        for effort in efforts:
            trial = self.fit(request, folds, effort)
            gain = Gain.of(base.errors[counted], trial.errors[counted]) if base and trial else None
            if gain and gain.is_clearly_worse:
                break
        return gain

    def with_moves(self, advice: Advice) -> Advice:
        """A sample gives how far an estimate moves, which is added to the model's own."""
        base, trial, model = self.base, self.fit(advice.request or {}), self.model
        if not (base and trial and self.focused):
            return advice
        before, after = (
            dict(zip(t.model.encoder.names, t.model.line.estimates, strict=True))
            for t in (base, trial)
        )
        is_same_scale = trial.model.encoder.formula.response == model.encoder.formula.response
        moves: list[Move] = []
        for column in self.focused:
            name, own = model.encoder.names[column], float(model.line.estimates[column])
            if name in before and name in after:
                moved = after[name] + (own - before[name]) * is_same_scale
                moves.append({"term": name, "before": own, "after": float(moved)})
        words = [f"{m['term']} from {m['before']:.4g} to {m['after']:.4g}" for m in moves]
        scale = "" if is_same_scale else ", on the new scale"
        note = f" It moves the estimate of {listing(words)}{scale}." * bool(moves)
        return replace(advice, description=advice.description + note, moves=moves)
