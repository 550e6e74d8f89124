"""A sample of a model's rows in memory, on which other requests are really fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from app.arrays import Floats
from app.data.scanning.progress import Progress
from app.data.scanning.table_file import Rows
from app.errors import InvalidError
from app.formula.encoder import Encoder
from app.formula.terms import Formula
from app.jsontext import Body
from app.modelling.computed_columns import learn_keys
from app.modelling.encoding import learn_encoder
from app.modelling.fitted_model import FittedModel
from app.modelling.plan import Plan
from app.modelling.recipe import Recipe
from app.modelling.search.folds import N_FOLDS, Folds
from app.modelling.selection import Selection, only, order_keys
from app.modelling.solving import find_solution, with_effects
from app.modelling.training import Training
from app.regression.cross_validation import (
    Splitter,
    compute_out_of_fold_residuals,
    refit_folds,
    summarize_folds,
)
from app.regression.residuals import Residuals
from app.regression.scan import Block, gathered
from app.regression.smearing import error_bins
from app.regression.solvers.objective import Effort
from app.regression.solvers.robust import closeness
from app.sampling import sample_rows
from app.schemas.fit_request import FitRequest

MANY_LEVELS = 10
"""With fewer rows a level than this, a sample takes whole levels, so that each has company."""
_NO_MATTER: Body = {"covariance": "classical", "cluster": None, "max_lags": None}
_NO_MATTER |= dict.fromkeys(["where", "exclude_rows", "order_by", "focus", "target", "features"])
_NO_MATTER |= dict.fromkeys(["group_by", "min_group_rows"])
_FOLD_OPTIONS = ("covariance", "cluster", "order_by")
"""They define the folds on which a penalty is tuned."""
MIN_ROOT_WEIGHT = 1e-8
"""Stands in for 0, since a summary takes the log of each weight."""


@dataclass(frozen=True, slots=True)
class Trial:
    """`errors` are cross-validated, in the target's units, and of its mean."""

    model: FittedModel
    residuals: Residuals
    errors: Floats


def needs_refits(request: Body) -> bool:
    """Return whether the fit is nonlinear in the response, so that leverages cannot validate it."""
    penalty = request.get("penalty")
    return bool(request.get("bounds") or (penalty and penalty["kind"] != "ridge"))


def _compute_refit_errors(model: FittedModel, block: Block, folds: Folds) -> Floats:
    """Return unweighted out-of-fold residuals, from refits at the model's alpha and bounds."""
    codes = Folds.from_random_rows(len(block)).codes if folds.codes is None else folds.codes
    splitter = Splitter(N_FOLDS, codes=codes, forward=folds.forward)
    summaries = summarize_folds(block, splitter)
    lines = refit_folds(summaries, splitter, model.ols, model.scaler, model.penalty, model.bounds)
    return compute_out_of_fold_residuals(block, model.ols, splitter, lines)


class Bench:
    """Rows are in the order of `order_by`, which shapes the folds, as clusters or `shared` do.

    A `unit` column overrides those: its levels are always left out whole.
    The rows in `also` are there whether drawn or not, with as little say as they have in the table.
    """

    def __init__(
        self,
        plan: Plan,
        selection: Selection,
        progress: Progress,
        size: int,
        *,
        also: Iterable[int] = (),
        shared: str | None = None,
        in_time: bool = False,
        unit: str | None = None,
    ) -> None:
        table, rows = plan.dataset, selection.ordered.to_array()
        self.shares: Floats | None = None
        if size < len(rows):
            draws = rows
            for parts in plan.absorbed[:1]:
                codes = learn_keys(table, parts, selection.ordered)[1]
                draws = codes if codes.max() * MANY_LEVELS > size else rows
            is_added = np.isin(table.file.get_original_rows(Rows(rows)).to_array(), list(also))
            is_taken = is_added.copy()
            is_taken[sample_rows(draws, size / len(rows))] = True
            if is_added.any():
                self.shares = np.where(is_added[is_taken], size / len(rows), 1)
            rows = rows[is_taken]
        names = [*plan.read, *filter(None, [shared, unit])]
        self.table = table.load_subset(dict.fromkeys(names), Rows(rows, reordered=True))
        self.plan, self.progress, self.n_rows = plan, progress.create_detached(), len(rows)
        self.origins = self.table.file.get_original_rows(self.table.all_rows).to_array()
        self.folds = Folds.of_runs(len(rows)) if in_time else Folds()
        if name := shared or next((column.name for column in plan.clusters), None):
            codes = np.unique(self.table.file.read_codes(name)[0], return_inverse=True)[1]
            is_known = plan.formula.absorbed or name in plan.formula.inputs
            # One large group would decide every comparison.
            if np.bincount(codes).max() <= len(rows) * 1.5 / N_FOLDS and not is_known:
                self.folds = Folds.of_groups(codes)
        if plan.order_by:
            self.folds = Folds.in_time(order_keys(self.table.file, plan.order_by))
        if unit and not plan.formula.absorbed:
            codes = np.unique(self.table.file.read_codes(unit)[0], return_inverse=True)[1]
            self.folds = Folds.of_groups(codes)

    def numbers(self, name: str) -> Floats:
        return self.table.file.read_numbers(self.table.columns[name])

    def encoded(self, encoder: Encoder) -> Block:
        plan = Plan.of(replace(self.plan.recipe, where=None), self.table, encoder.formula)
        selection = only(np.arange(self.n_rows), self.n_rows)
        return gathered(Training(plan, selection, encoder, self.progress).blocks(selection.train))

    def fit(
        self, request: Body, formula: Formula, folds: Folds | None, effort: Effort
    ) -> Trial | None:
        """Return None if the fit is refused. Rows in `exclude_rows` are predicted as new ones."""
        trained = ~np.isin(self.origins, request.get("exclude_rows") or [])
        simplified = request | _NO_MATTER | {"formula": str(formula)}
        if request.get("penalty"):
            simplified |= {name: request[name] for name in _FOLD_OPTIONS if name in request}
        asked = FitRequest.model_validate(simplified)
        selection = only(np.flatnonzero(trained), self.n_rows)
        try:
            plan = Plan.of(Recipe.of(asked.model_dump()), self.table, formula)
            encoder, _ = learn_encoder(plan, selection)
            training, before = with_effects(Training(plan, selection, encoder, self.progress))
            block = gathered(training.blocks(self.table.all_rows))
            if self.shares is not None:
                own_weights = 1 if block.weights is None else block.weights
                block = replace(block, weights=self.shares * own_weights)
            rows = block if trained.all() else block.take(trained)
            model, _ = find_solution(training, rows, asked, before, effort)
        except InvalidError:
            return None
        if encoder.inverse:
            model = model.smeared(error_bins(Residuals(rows, model.ols), model.line))
        own = Residuals(block, model.own)
        # A robust fit would hardly have moved for a row to which it gives no weight.
        say = closeness(own.weighted / model.scale) * trained if model.scale else trained
        folds = folds or self.folds
        if needs_refits(request):
            weights = own.weigh(np.maximum(say, MIN_ROOT_WEIGHT)) ** 2
            errors = _compute_refit_errors(model, replace(block, weights=weights), folds)
        else:
            basis = own.basis if say.min() == 1 else own.basis * say
            errors = folds.errors(basis, own.weighted, own.leverage * say**2, own.ols.effects)
            errors = errors / (1 if own.root_weights is None else own.root_weights)
        actual = encoder.to_target_units(own.response)
        return Trial(model, own, actual - model.mean_of(own.response - errors))
