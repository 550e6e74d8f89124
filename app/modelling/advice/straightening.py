"""Better formulas for a line: the target's transform, the inputs' shapes and interactions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.arrays import Floats, quantiles
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import listing
from app.formula.coding import CodedTerm
from app.formula.encoder import is_category
from app.formula.expressions import FUNCTIONS, evaluate_expression
from app.formula.nodes import (
    Call,
    Expression,
    Variable,
    build_call,
)
from app.formula.terms import Factor, Formula, Term, list_term_variables
from app.modelling.advice.centering import InteractionCentering
from app.modelling.advice.safety import has_treatment_focus
from app.modelling.advice.shapes import Input, ShapeSearch
from app.modelling.computed_columns import imputed
from app.modelling.fitted_model import FittedModel
from app.modelling.search.bench import Bench, Trial
from app.modelling.search.transforms import FEWEST_VALUES, WORDS, transforms_of

MAX_INPUTS = 40


@dataclass(frozen=True, slots=True)
class Rewrite:
    formula: Formula
    steps: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        sentence = "; ".join(self.steps)
        return f"{sentence[:1].upper()}{sentence[1:]}."


class Straightener:
    def __init__(
        self, bench: Bench, base: Trial, model: FittedModel, examined: ExaminedModel
    ) -> None:
        self.bench = bench
        self.base = base
        self.model = model
        self.terms = examined.terms
        self.has_treatment_focus = has_treatment_focus(examined)
        self.formula = model.encoder.formula

    @cached_property
    def transforms(self) -> list[str]:
        """Those that every row of the target can take. A bound other than 0 is in its units."""
        formula, ends = self.formula, self.model.recipe.bounds.values()
        name, table = formula.response.column, self.bench.plan.dataset
        is_number = name and table.columns[name].type == "number"
        if not (name and is_number) or formula.offsets or any(map(any, ends)):
            return []
        values = self.base.residuals.response
        if not formula.intercept or values.min() < 0 or self.has_treatment_focus:
            return []
        if name in self.model.positive:
            return transforms_of(values, values.min())
        return transforms_of(
            values, min(np.nanmin(table.file.read_numbers(table.columns[name])), 0)
        )

    def transformed(self, function: str | None) -> Rewrite:
        if function is None:
            return Rewrite(self.formula)
        response = Factor(build_call(function, self.formula.response.expression))
        step = "model " + WORDS[function].format(self.formula.target)
        return Rewrite(replace(self.formula, response=response), (step,))

    def reshaped(self, function: str | None) -> Rewrite:
        """Search for the terms that best follow the target, under this transform."""
        start, search, residuals = self.transformed(function), self._search, self.base.residuals
        target = FUNCTIONS[function](residuals.response) if function else residuals.block.data[-1]
        choices, added = search.best(search.weighed(target), self.formula)
        terms, steps = list(self.formula.terms), list(start.steps)
        swaps = {
            each.factor: search.forms[index][choice].factor
            for index, (each, choice) in enumerate(zip(search.inputs, choices, strict=True))
            if choice
        }
        gone = [term for each in search.inputs if each.factor in swaps for term in each.powers]
        terms = [tuple(swaps.get(f, f) for f in term) for term in terms if term not in gone]
        for wording, is_curve in (("use the log of {}", False), ("let {} follow a curve", True)):
            if names := [old.key for old, new in swaps.items() if bool(new.degree) == is_curve]:
                steps.append(wording.format(listing(names, 8)))
        added = [term for term in added if self._centering.can_center(term, terms)]
        if added:
            names = [" with ".join(list_term_variables(term)) for term in added]
            steps.append(f"add the interaction{'s' * (len(added) > 1)} of {listing(names, 8)}")
        formula = replace(start.formula, terms=tuple(dict.fromkeys(terms + added)))
        centered = self._centering.center_interactions(formula)
        if centered != formula:
            steps.append("center the numbers in interactions, so main effects are at their means")
        steps += self._describe_reference_levels(added)
        return Rewrite(centered, tuple(steps))

    def _describe_reference_levels(self, interactions: list[Term]) -> list[str]:
        """Return a step that names the categories at whose reference level main effects hold."""
        categories = [
            factor.key
            for term in interactions
            for factor in term
            if factor in self._centering.categories
        ]
        if not categories:
            return []
        names = listing(list(dict.fromkeys(categories)), 8)
        return [
            f"a term crossed with {names} then has its coefficient for the reference level only, "
            "and /effects gives its average effect"
        ]

    @cached_property
    def _centering(self) -> InteractionCentering:
        encoder = self.model.encoder
        categories = {f for f in self.formula.factors if is_category(f, encoder.columns)}
        protected = {
            factor
            for coded, described in zip(encoder.terms, self.terms, strict=True)
            for factor in coded.term
            if described.bounded or (described.focused and len(coded.term) == 1)
        }
        return InteractionCentering(self.formula, categories, protected)

    @cached_property
    def _search(self) -> ShapeSearch:
        encoder, residuals = self.base.model.encoder, self.base.residuals
        data, kept = residuals.block.unabsorbed, set(self.base.model.ols.kept.tolist())
        strength = np.abs(self.base.model.line.estimates) * self.base.model.ols.deviation[:-1]
        singles = [
            (coded, described)
            for coded, described in zip(encoder.terms, self.terms, strict=False)
            if len(coded.term) == 1 and kept.issuperset(coded.columns)
        ]
        singles.sort(key=lambda pair: -strength[pair[0].columns].max())
        singles = sorted(singles[:MAX_INPUTS], key=lambda pair: pair[0].start)
        powers: dict[str | None, list[CodedTerm]] = {c.term[0].column: [] for c, _ in singles}
        for coded, _ in singles:
            match coded.term[0].expression:
                case Call("I", (Call("^", (Variable(name), _)),)) if name in powers:
                    powers[name].append(coded)
        inputs, merged = [], [coded for each in powers.values() for coded in each]
        for coded, described in (pair for pair in singles if pair[0] not in merged):
            factor, own = coded.term[0], powers[coded.term[0].column]
            columns = data[[column - 1 for each in (coded, *own) for column in each.columns]]
            is_free = not (described.focused or described.bounded)
            is_free = is_free and self._centering.can_reshape(factor)
            values = self._values(factor) if coded.codes == [None] else None
            has_shape = values is not None and len(np.unique(values)) >= FEWEST_VALUES
            logged = self._logged(factor, values) if values is not None and has_shape else None
            inputs.append(Input(factor, columns, values, logged, is_free, [c.term for c in own]))
        taken = {column for coded, _ in singles for column in coded.columns}
        fixed = residuals.centred[sorted(kept - taken)]
        room = self.bench.table.settings.max_design_width - len(self.model.encoder.names) - 80
        return ShapeSearch(residuals, fixed, inputs, room)

    def _values(self, factor: Factor) -> Floats:
        encoder = self.base.model.encoder
        return imputed(self.bench.table, encoder.computed[factor], encoder.state.medians or {})

    def _logged(self, factor: Factor, values: Floats) -> tuple[Expression, Floats] | None:
        """New rows must have a log too: a count may be 0, and so may whatever comes close."""
        name = factor.column
        if not name or factor.degree or self.model.encoder.columns[name].type != "number":
            return None
        low, column = self.model.ranges[name][0], factor.expression
        if (
            low < 0
            or values.min() < 0
            or (Factor(build_call("log", column)),) in self.formula.terms
        ):
            return None
        is_count = (values == np.floor(values)).all()
        tenth, ninth = quantiles(np.sort(values), 0.1, 0.9)
        if name not in self.model.positive or (is_count and low <= 2):
            return (build_call("log1p", column), np.log1p(values)) if ninth >= 3 else None
        if low < tenth / 10:
            column = build_call("pmax", column, float(f"{low:.2g}"))
        return build_call("log", column), np.log(evaluate_expression(column, {name: values}))
