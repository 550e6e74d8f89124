"""A fitted model: all that predicting needs, and which rows it was fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from app.arrays import Floats, Ints
from app.data.names import match_name
from app.data.schema import Column
from app.formula.binding import ComputedColumn
from app.formula.coding import CodedTerm
from app.formula.encoder import EncodedBlock, Encoder
from app.formula.group_index import GroupIndex
from app.formula.linear_splines import MAX_EXTRAPOLATION
from app.jsontext import Body
from app.modelling.groups import Groups
from app.modelling.recipe import Recipe
from app.modelling.rounding import (
    list_smearing_nodes,
    round_design_ranges,
    round_input_range,
    round_response_bounds,
    round_variance_model,
)
from app.modelling.selection import Split
from app.regression.absorption import Absorbed
from app.regression.adaptive import Spread
from app.regression.ols import Line, Ols
from app.regression.sandwich import Covariance
from app.regression.scaling import Scaler
from app.regression.smearing import ErrorBins, Smear, error_nodes, normal_nodes
from app.regression.smoother import own_fit
from app.regression.solvers.penalty import UNBOUNDED, Penalty, at_bounds


@dataclass(frozen=True)
class FittedModel:
    """`line` is what predicts. `ols` is the same fit, or else its twin.

    `caveat` is the solver's reason why the line is not the optimum. `ranges` has the training
    minimum, maximum, mean and deviation of each numeric input. `positive` names the columns whose
    log could be taken in every row used. `weights` gives a new row its weight. `split` is None in
    format 1. `spread` is known once it `has_checks`. `errors` are typical ones of a transformed
    target. `scale` is that of a robust fit. `example` has a training row's cells in the columns
    that are no inputs of terms. An automatic model has `limits`, and its `ols` is its own fit.

    `rounding` says whether predictions use exact ranges, as in formats 1 and 2, or round them
    first, or whether a bundle has rounded them. A bundle's model has no interval for a row whose
    centered design has a component along one of its `withheld_directions`.
    """

    recipe: Recipe
    encoder: Encoder
    ols: Ols
    line: Line
    ranges: dict[str, list[float]]
    na_values: str | None
    weights: ComputedColumn | None
    split: Split | None
    converged: bool = True
    caveat: str | None = None
    penalty: Penalty | None = None
    scale: float | None = None
    robust_r_squared: float | None = None
    effects: Sequence[GroupIndex] = ()
    absorbed: Absorbed | None = None
    groups: Groups | None = None
    example: Body = field(default_factory=dict)
    covariance: Covariance | None = None
    positive: Sequence[str] = ()
    errors: list[list[float]] | None = None
    response_range: list[float] | None = None
    has_checks: bool = False
    spread: Spread | None = None
    limits: list[float] | None = None
    rounding: Literal["none", "deferred", "applied"] = "deferred"
    withheld_directions: Floats | None = None

    @property
    def rounded(self) -> FittedModel:
        """The model whose ranges and residuals predictions use."""
        return self._rounded if self.rounding == "deferred" else self

    @cached_property
    def _rounded(self) -> FittedModel:
        return self.with_rounding()

    def with_rounding(self) -> FittedModel:
        """Return the model with its ranges rounded outward, and only the residuals it needs."""
        inverse = self.encoder.inverse
        is_within_levels = self.absorbed is not None and not self.is_automatic
        # Without a numeric term the fitted values are few, and one plus a residual is a target.
        rounds_residuals = all(all(term.codes) for term in self.encoder.terms)
        rounded = replace(
            self,
            rounding="applied",
            ols=round_design_ranges(self.ols, inverse, is_within_levels=is_within_levels),
            ranges={
                name: round_input_range(statistics, self.encoder.columns.get(name))
                for name, statistics in self.ranges.items()
            },
            limits=self.limits and round_response_bounds(self.limits, inverse),
            response_range=self.response_range
            and round_response_bounds(self.response_range, inverse),
            spread=self.spread
            and round_variance_model(self.spread, rounds_residuals=rounds_residuals),
        )
        if rounded.errors and isinstance(smear := rounded.mean_of, Smear):
            nodes = list_smearing_nodes(smear, rounds_residuals=rounds_residuals)
            return replace(rounded, errors=nodes)
        return rounded

    @property
    def is_automatic(self) -> bool:
        return self.limits is not None

    def design_of(self, encoded: EncodedBlock, places: Ints | None) -> tuple[Floats, Floats | None]:
        """Return the columns less any fixed effects' part, and what is added to the line."""
        offset = None if encoded.offsets is None else encoded.offsets.sum(axis=0)
        if places is None or not self.absorbed:
            return encoded.data, offset
        part = self.absorbed.part(places)
        return encoded.data - part[:-1], part[-1] + (0 if offset is None else offset)

    def held(self, design: Floats, fitted: Floats) -> Floats:
        """Keep an automatic model's predictions within its `limits`, which move on with a trend."""
        rounded = self.rounded
        low, high = rounded.limits or (-np.inf, np.inf)
        if len(fitted) == 1 and low <= fitted.item() <= high:
            return fitted
        at = np.array([term.start for term in self.trends], int)
        times = design[at - 1]
        beyond = times - times.clip(rounded.ols.low[at, None], rounded.ols.high[at, None])
        ahead = self.line.estimates[at] @ beyond
        return np.asarray((fitted - ahead).clip(low, high) + ahead)

    @cached_property
    def unclipped_encoder(self) -> Encoder:
        """The encoder, with every `curve` continued without a bound, as a `trend` is."""
        learned = self.encoder.state
        constants = dict(learned.constants)
        for factor in self.encoder.formula.factors:
            if factor.wrapper == "curve":
                knots, means, _ = constants[factor.name]
                constants[factor.name] = [knots, means, [-MAX_EXTRAPOLATION, MAX_EXTRAPOLATION]]
        unclipped = replace(learned, constants=constants)
        return Encoder(self.encoder.formula, self.encoder.columns, unclipped)

    @cached_property
    def trends(self) -> list[CodedTerm]:
        return [t for t in self.encoder.terms if [f.wrapper for f in t.term] == ["trend"]]

    @cached_property
    def parts(self) -> tuple[list[str], Floats]:
        """Each input and interaction, with a row that marks its columns."""
        found: dict[str, Floats] = {}
        for coded in self.encoder.terms:
            name = ":".join(coded.inputs)
            found.setdefault(name, np.zeros(len(self.encoder.names)))[coded.columns] = 1.0
        return list(found), np.array([*found.values()]).reshape(len(found), len(self.encoder.names))

    @cached_property
    def scaler(self) -> Scaler:
        return Scaler.learn(self.recipe.scaling, self.ols)

    @property
    def bounds(self) -> Floats | None:
        return bounds_of(self.recipe, self.encoder.names)

    @property
    def at_bounds(self) -> list[int]:
        if (bounds := self.bounds) is None:
            return []
        return list(np.flatnonzero(at_bounds(self.line, bounds)).tolist())

    @cached_property
    def own(self) -> Ols:
        """The fit whose residuals are those of `line`."""
        if self.is_least_squares or self.is_automatic:
            return self.ols
        own = self.ols  # A bundle that withholds directions keeps no auxiliary OLS fit.
        if self.withheld_directions is None:
            own = own_fit(self.ols, self.line, self.penalty, self.scaler, self.at_bounds)
        return replace(own, rss=self.scale**2 * own.df_residual) if self.scale else own

    @cached_property
    def mean_of(self) -> Callable[[Floats], Floats]:
        """Takes a prediction on the model's scale to the target's mean."""
        if not (inverse := self.encoder.inverse):
            return np.asarray
        if self.rounding == "deferred":
            return self.rounded.mean_of
        low, high = self.response_range or self.limits or (self.ols.low[-1], self.ols.high[-1])
        return Smear.of(inverse, self.errors or normal_nodes(self.ols), low, high)

    @property
    def target(self) -> str:
        return self.encoder.formula.target

    @property
    def targets(self) -> list[Column]:
        return [self.encoder.columns[name] for name in self.encoder.formula.targets]

    @property
    def keys(self) -> list[GroupIndex]:
        return [*self.effects, *([self.groups.keys] if self.groups else [])]

    @property
    def key_columns(self) -> list[Column]:
        """The columns that choose a row's fixed effects and group."""
        return [column for each in self.keys for part in each.parts for column in part.columns]

    @property
    def first(self) -> int:
        """The first column that has a coefficient to show. Fixed effects take the intercept's."""
        return int(not self.ols.intercept or bool(self.effects))

    @property
    def is_constrained(self) -> bool:
        """Whether aliased columns may have estimates too."""
        return bool(self.penalty or self.line.estimates[self.ols.aliased].any())

    def smeared(self, found: ErrorBins | None) -> FittedModel:
        """Return the model with the errors from which a transformed target gets its mean."""
        if not found:
            return self
        ends = [min(found.ends), max(found.ends)]
        return replace(self, errors=error_nodes(found.bins), response_range=ends)

    def checked(self, spread: Body | None) -> FittedModel:
        return replace(self, has_checks=True, spread=Spread.restore(spread))

    @property
    def is_least_squares(self) -> bool:
        return not (self.caveat or self.penalty or self.scale)

    @property
    def untested(self) -> list[str]:
        """The coefficients that rest on too few clusters for any standard error."""
        if self.covariance is None or self.covariance.corrections is None:
            return []
        found = np.flatnonzero(np.isnan(self.covariance.corrections[0]))
        return [self.encoder.names[column] for column in found if column >= self.first]

    @property
    def why_no_inference(self) -> str:
        if self.penalty:
            return "a penalty biases the estimates"
        return self.caveat or "there are as many terms as rows"


def bounds_of(recipe: Recipe, names: list[str]) -> Floats | None:
    """Return a row of lower bounds and a row of upper ones. A group may lack a term's level."""
    if not recipe.bounds:
        return None
    given = {match_name(term, names): ends for term, ends in recipe.bounds.items()}
    ends = np.array([given.get(name, [None, None]) for name in names], float).T
    return np.where(np.isnan(ends), UNBOUNDED, ends)
