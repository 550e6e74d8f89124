"""Random intercepts, for categories with too many levels to have a design column for each.

The model stores them as it stores fixed effects, with an effect on the response alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from app.arrays import Floats, Ints
from app.data.scanning.table_file import Rows
from app.formula.binding import ComputedColumn
from app.formula.group_index import GroupIndex
from app.formula.nodes import Variable
from app.modelling.auto.gross_errors import find_gross_errors
from app.modelling.computed_columns import key_codes, learn_keys, numbers
from app.modelling.plan import Plan
from app.modelling.training import Training
from app.regression.absorption import Absorbed

MAX_DESIGN_LEVELS = 500
"""Over all categories. The search's time grows with the cube of this."""
MAX_LEVELS = 50_000
"""Of one category. The stored effects have a cell for each level and design column."""
MAX_CATEGORY_COUNT = 8
"""As many effects as a bundle may hold."""
MIN_LIKELIHOOD_RATIO = 5.4
"""The 1% critical value for a variance, whose null distribution is half χ²(1) and half zero."""
LOG_PENALTY_BOUNDS = (-25.0, 15.0)


def find_wide_categories(plan: Plan) -> dict[str, int]:
    """Return the largest categories' level counts, until the others fit in the design."""
    settings = plan.dataset.settings
    min_count = plan.recipe.min_level_count or 1
    widths = {}
    for column in plan.inputs:
        if column.type == "category":
            counts = plan.dataset.file.count_levels(column.name)[0]
            own_count = int(np.count_nonzero(counts >= min_count))
            widths[column.name] = own_count + int(own_count < np.count_nonzero(counts))
    max_width = min(MAX_DESIGN_LEVELS, settings.max_design_width // 2)
    wide = {}
    for name in sorted(widths, key=widths.__getitem__, reverse=True):
        if sum(widths.values()) > max_width or widths[name] > settings.max_levels:
            wide[name] = len(plan.dataset.file.count_levels(name)[1])
            del widths[name]
    return wide


@dataclass(frozen=True)
class RandomIntercept:
    """One category's best linear unbiased predictors.

    `codes` has each training row's level, or -1. `sums` and `precisions` have an entry for each
    level and a last one, of no effect, for the code -1. A precision is the level's weight plus the
    ratio of the residual variance to the levels' variance.
    """

    name: str
    keys: GroupIndex
    codes: Ints
    sums: Floats
    precisions: Floats
    likelihood_ratio: float = 0.0

    @classmethod
    def from_column(cls, plan: Plan, train: Rows, name: str) -> RandomIntercept:
        column = ComputedColumn.from_expression(Variable(name), plan.dataset.columns)
        is_present = train.select_from(plan.dataset.file.read_codes(name)[0]) >= 0
        keys, present_codes = learn_keys(plan.dataset, [column], Rows(train.to_array()[is_present]))
        codes = np.full(len(train), -1)
        codes[is_present] = present_codes
        return cls(name, keys, codes, np.zeros(len(keys) + 1), np.ones(len(keys) + 1))

    @property
    def effects(self) -> Floats:
        return self.sums / self.precisions

    def fit_effects(self, residuals: Floats, weights: Floats) -> RandomIntercept:
        """Estimate the variance ratio by maximum likelihood. `residuals` include this effect."""
        weighted = weights * residuals
        sums = np.bincount(self.codes + 1, weighted)[1:]
        level_weights = np.bincount(self.codes + 1, weights)[1:]
        total = float(weighted @ residuals)
        if not total:
            return self

        def compute_deviance(log_penalty: float) -> float:
            penalty = np.exp(log_penalty) * level_weights.mean()
            explained = np.sum(sums**2 / (level_weights + penalty)) / total
            log_determinant = np.log1p(level_weights / penalty).sum()
            return float(len(residuals) * np.log(max(1 - explained, 1e-15)) + log_determinant)

        optimum = optimize.minimize_scalar(compute_deviance, bounds=LOG_PENALTY_BOUNDS)
        precisions = level_weights + np.exp(optimum.x) * level_weights.mean()
        return replace(
            self,
            sums=np.append(sums, 0.0),
            precisions=np.append(precisions, np.inf),
            likelihood_ratio=-optimum.fun,
        )


@dataclass(frozen=True)
class RandomEffects:
    """The intercepts of several categories. `weights` and `residuals` are the training rows'."""

    intercepts: Sequence[RandomIntercept]
    weights: Floats
    residuals: Floats

    @classmethod
    def from_columns(cls, plan: Plan, train: Rows, names: Sequence[str]) -> RandomEffects:
        weights = np.ones(len(train))
        if plan.weights:
            weights = train.select_from(numbers(plan.dataset, plan.weights))
        intercepts = [RandomIntercept.from_column(plan, train, name) for name in names]
        return cls(intercepts, weights, np.zeros(len(train)))

    @property
    def rss(self) -> float:
        return float(self.weights @ self.residuals**2)

    def update_effects(self, residuals: Floats) -> RandomEffects:
        """Take one backfitting step, from `residuals` that are net of the present effects."""
        residuals = residuals.copy()
        residuals[find_gross_errors(np.abs(residuals) * np.sqrt(self.weights))] = 0.0
        # After winsorizing the mean is not zero, and it belongs to the intercept or to smearing.
        residuals -= np.average(residuals, weights=self.weights)
        intercepts = []
        for intercept in self.intercepts:
            partial_residuals = residuals + intercept.effects[intercept.codes]
            updated = intercept.fit_effects(partial_residuals, self.weights)
            residuals = partial_residuals - updated.effects[updated.codes]
            intercepts.append(updated)
        return replace(self, intercepts=intercepts, residuals=residuals)

    def select_significant(self) -> RandomEffects:
        """Keep the categories whose levels have a significant variance, the strongest first."""
        ranked = sorted(self.intercepts, key=lambda intercept: -intercept.likelihood_ratio)
        kept = [item for item in ranked if item.likelihood_ratio > MIN_LIKELIHOOD_RATIO]
        return replace(self, intercepts=kept[:MAX_CATEGORY_COUNT])

    def predict_leave_one_out(self, indices: Ints) -> Floats:
        """Return the sum of these training rows' effects, each estimated without the row."""
        weights = self.weights[indices]
        total = np.zeros(len(indices))
        for intercept in self.intercepts:
            codes = intercept.codes[indices]
            other_weights = intercept.precisions[codes] - weights
            total += intercept.effects[codes] - weights * self.residuals[indices] / other_weights
        return total

    def count_parameters(self) -> float:
        """Return the effects' effective degrees of freedom: the sum of the rows' leverages."""
        leverages = (self.weights / item.precisions[item.codes] for item in self.intercepts)
        return float(sum(leverage.sum() for leverage in leverages))

    def attach_to(self, training: Training, tss: float) -> Training:
        """Return `training` with the effects subtracted from its response, whose TSS was `tss`."""
        keys = [intercept.keys for intercept in self.intercepts]
        table = training.plan.dataset
        levels = np.array([key_codes(table, item, table.all_rows) for item in keys], np.int32)
        total_weight = self.weights.sum()
        sizes = np.hstack([*(item.precisions[:-1] for item in self.intercepts), total_weight])
        effects = np.zeros((len(sizes), len(training.encoder.names)))
        effects[:-1, -1] = np.hstack([intercept.effects[:-1] for intercept in self.intercepts])
        slack = np.zeros(len(sizes))
        absorbed = Absorbed(effects, sizes, slack, list(map(len, keys)), tss)
        return replace(training, effects=keys, levels=levels, absorbed=absorbed)
