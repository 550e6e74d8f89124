"""A model's prediction as one expression, from which every language is printed."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product
from operator import mul

import numpy as np

from app.arrays import Floats
from app.errors import TooLargeError
from app.formula.bases import BASES
from app.formula.coding import CodedTerm
from app.formula.linear_splines import LinearSpline
from app.formula.nodes import Expression, build_call, build_clip, build_sum
from app.formula.terms import Factor
from app.modelling.export.inputs_tree import by_key, by_level, cell, usable, written
from app.modelling.export.tree import NOTHING, Operand, merged
from app.modelling.fitted_model import FittedModel
from app.modelling.members import member
from app.modelling.prediction.predictor import Predictor
from app.regression.absorption import SLACK_TOLERANCE
from app.regression.smearing import Smear
from app.schemas.predict_options import PredictOptions

MAX_NUMBERS = 250_000
"""Of coefficients over all groups, and of the levels of fixed effects."""


def prediction_tree(predictor: Predictor, options: PredictOptions) -> Expression:
    pooled, groups = predictor.model, predictor.model.groups
    size = predictor.width * (len(groups.keys) if groups else 1) + sum(map(len, pooled.effects))
    if size > MAX_NUMBERS:
        detail = (
            f"As code, a model may have {MAX_NUMBERS:,} coefficients and levels. Export a bundle."
        )
        raise TooLargeError("too_large", detail)

    def tree(model: FittedModel) -> Expression:
        line = _Writer(model).line()
        is_mean = predictor.estimate_for(options) == "mean"
        return build_call(
            "", line, line if options.scale == "model" else _undone(model, line, is_mean)
        )

    answer, codes = tree(pooled).operands[1], range(len(groups.keys) if groups else 0)
    if groups and (trees := {c: tree(own) for c in codes if (own := member(pooled, groups, c))}):
        own_codes = (code if code in trees else NOTHING for code in codes)
        code = by_key(groups.keys, pooled.na_values, own_codes, NOTHING, NOTHING)
        line, own_answer = merged(trees, code).operands
        answer = build_call("ifelse", build_call("isnull", line + code), answer, own_answer)
    return answer


def _undone(model: FittedModel, line: Expression, is_mean: bool) -> Expression:
    if not (inverse := model.encoder.inverse):
        return line
    smear, parts = model.mean_of, [(line, 1.0)]
    if is_mean and isinstance(smear, Smear):
        parts = [
            (line + error, share) for error, share in zip(smear.errors, smear.shares, strict=True)
        ]
        if np.isfinite(smear.low):
            ends = build_call("least", line, smear.low), build_call("greatest", line, smear.high)
            parts = [(build_clip(at, *ends), share) for at, share in parts]
    undone = [written(inverse.expression, {"": at}, {}) * share for at, share in parts]
    return build_call("given", build_call("within", build_sum(undone), np.finfo(float).max), line)


class _Writer:
    """`required` are the values without which a row has no answer."""

    def __init__(self, model: FittedModel) -> None:
        self.model, self.encoder, self.learned = model, model.encoder, model.encoder.state
        self.imputes, self.required = self.learned.medians is not None, list[Expression]()
        self.cells = {c.name: cell(c, model.na_values) for c in self.encoder.layout.columns}
        self.values = dict(self.cells)
        for column in self.encoder.layout.numbers:
            value = self.cells[column.name]
            if self.learned.medians is not None:
                value = build_call("coalesce", value, self.learned.medians.get(column.name, 1.0))
            self.values[column.name] = usable(value)
            self.required += [usable(value)] * (
                column.name not in self.encoder.untransformed_columns
            )
        for column in self.encoder.layout.labels:
            if not (self.imputes or column.name in self.encoder.categories):
                is_missing = build_call("isnull", self.cells[column.name])
                self.required.append(build_call("ifelse", is_missing, NOTHING, 0.0))
        self.columns = {f: self._columns(f) for f in self.encoder.formula.factors}

    def line(self) -> Expression:
        """Return the prediction on the model's scale."""
        model, slopes, shift = self.model, self.model.line.centred, self.model.ols.shift
        constants, parts, gaps = [slopes[0], shift[-1]], list[Expression](), list[Expression]()
        for term in self.encoder.terms:
            if term.indicates or any(term.codes):
                constants += (-slopes[term.columns] * shift[term.columns]).tolist()
            if term.indicates:
                gaps.append(build_call("isnull", self.cells[term.indicates]) * slopes[term.start])
            else:
                parts += self._term(term)
        fitted: Expression = build_sum(
            [math.fsum(constants), *parts, *[build_sum(gaps)] * bool(gaps)]
        )
        added = [usable(self._value(offset)) for offset in self.encoder.formula.offsets]
        if limits := model.limits and model.rounded.limits:
            self.required.append(fitted)
            fitted = self._held(fitted, *limits)
        if extra := [*added, *self._effects()]:
            fitted = build_sum([fitted, *extra])
        return build_call("given", fitted, build_sum(self.required)) if self.required else fitted

    def _value(self, factor: Factor) -> Expression:
        return written(self.encoder.computed[factor].expression, self.values, self.learned.levels)

    def _columns(self, factor: Factor) -> Sequence[Expression]:
        value = self._value(factor)
        if factor.column is None:
            self.required.append(value := usable(value))
        if basis := BASES.get(factor.wrapper or ""):
            return basis.written(value, self.learned.constants[factor.name])
        return [value]

    def _term(self, term: CodedTerm) -> list[Expression]:
        """Each product of the numbers' columns has a coefficient, which the categories choose."""
        pairs = list(zip(term.term, term.codes, strict=True))
        numbers, levels = [f for f, c in pairs if not c], [(f, c) for f, c in pairs if c]
        places = np.reshape(term.columns, [len(c or self.columns[f]) for f, c in pairs], order="F")
        places = places.transpose(np.argsort([bool(c) for _, c in pairs], kind="stable").tolist())
        slopes, shift, parts = self.model.line.centred, self.model.ols.shift, list[Expression]()
        if not numbers:
            return [self._chosen(levels, slopes[places])]
        is_bounded = all(isinstance(BASES.get(f.wrapper or ""), LinearSpline) for f in numbers)
        for at in product(*(range(len(self.columns[f])) for f in numbers)):
            column = reduce(mul, (self.columns[f][k] for f, k in zip(numbers, at, strict=True)))
            if (numbers[1:] or numbers[0].degree) and not is_bounded:
                column = usable(column)
            if levels:
                parts.append(column * self._chosen(levels, slopes[places[at]]))
            else:
                parts.append((column - shift[places[at]]) * slopes[places[at]])
        return parts

    def _chosen(self, levels: list[tuple[Factor, list[int]]], slopes: Floats) -> Expression:
        """`slopes` has an axis for each category, with the levels that have a column."""
        (factor, codes), *others = levels
        known = self.learned.levels[factor.key]
        table = np.zeros((len(known.names), *slopes.shape[1:]))
        table[codes] = slopes
        values: list[Operand] = [self._chosen(others, each) if others else each for each in table]
        key = self.cells[factor.column] if factor.column else self.columns[factor][0]
        return by_level(key, self.encoder.computed[factor].as_column, known, values, self.imputes)

    def _held(self, fitted: Expression, low: float, high: float) -> Expression:
        ols, ahead = self.model.rounded.ols, list[Expression]()
        for term in self.model.trends:
            time, at = self.columns[term.term[0]][0], term.start
            beyond = time - build_clip(time, ols.low[at], ols.high[at])
            ahead.append(beyond * self.model.line.estimates[at])
        if not ahead:
            return build_clip(fitted, low, high)
        return build_clip(fitted - build_sum(ahead), low, high) + build_sum(ahead)

    def _effects(self) -> list[Expression]:
        model, recipe = self.model, self.model.recipe
        if not model.absorbed:
            return []
        absorbed = model.absorbed
        boundaries = np.cumsum(absorbed.n_levels)

        def look_up(values: Floats, unseen: Operand, absent: Operand) -> list[Expression]:
            by_effect = zip(model.effects, np.split(values, boundaries), strict=False)
            return [
                by_key(keys, model.na_values, own.tolist(), unseen, absent)
                for keys, own in by_effect
            ]

        if absorbed.has_redundant_levels:
            # An unknown level makes the sum null, and counts as connected.
            slack = build_call(
                "coalesce", build_sum(look_up(absorbed.slack, NOTHING, NOTHING)), 0.0
            )
            self.required.append(build_call("within", slack, SLACK_TOLERANCE))
        unseen = 0.0 if recipe.min_level_count else NOTHING
        absent = 0.0 if recipe.missing == "impute" else NOTHING
        return look_up(absorbed.compute_level_effects(model.line.centred[1:]), unseen, absent)
