"""The logs, splines and interactions that a line is missing, found a step at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from app.arrays import Floats
from app.diagnostics.interactions import Pair
from app.formula import splines
from app.formula.nodes import (
    Expression,
)
from app.formula.terms import Factor, Formula, Term, list_term_variables
from app.modelling.advice.crossings import Crossing, Crossings, Side, promising
from app.regression.absorption import within
from app.regression.metrics import skewness
from app.regression.projection import Bidding, Offers, Projection, orthonormal
from app.regression.residuals import Residuals

SPLINE_DF = (2, 3, 4, 6, 9)
ROWS_PER_DF = 15
MAX_CURVES, MAX_PAIRS, MAX_CROSSED = 8, 6, 10
STEP_COST, PAIR_COST, COLUMN_COST, SPLINE_COST = 4.0, 8.0, 1.0, 2.0
"""In twice the log-likelihood, on top of what leaving rows out already charges."""
WORTHWHILE = 0.008
"""The share of the squared error that a change must remove, to be worth reading about."""
SHORTLIST, SLACK = 4, 8.0


class Form(NamedTuple):
    factor: Factor
    columns: Floats
    cost: float = 0.0


@dataclass(frozen=True, slots=True)
class Input:
    """A term of one factor. `logged` is how its log is written. A new shape replaces `powers`."""

    factor: Factor
    columns: Floats
    values: Floats | None = None
    logged: tuple[Expression, Floats] | None = None
    is_free: bool = True
    powers: Sequence[Term] = ()

    def forms(self) -> Iterator[Form]:
        """Yield the form that it has, and each that it may take."""
        yield Form(self.factor, self.columns)
        if self.values is None or not self.is_free:
            return
        base, values = self.factor.expression, self.values
        step = max(STEP_COST, WORTHWHILE * len(values))
        width = max(COLUMN_COST, WORTHWHILE * len(values) / 4)
        if self.logged:
            cost = step + width * (1 - len(self.columns))
            yield Form(Factor(self.logged[0]), self.logged[1][None], cost)
            if skewness(values) > 1 > abs(skewness(self.logged[1])) - 1:
                base, values = self.logged
        ordered = np.sort(values)
        most = min(int(np.count_nonzero(np.diff(ordered))) - 1, len(values) // ROWS_PER_DF)
        for df in (df for df in SPLINE_DF if self.factor.degree < df <= most):
            columns = splines.columns(values, splines.learn(ordered, df))
            cost = step + SPLINE_COST + width * (df - len(self.columns))
            yield Form(Factor(base, "ns", df), columns, cost)

    def side(self, form: Form, *, beside_number: bool) -> Side:
        """Two numbers cross as they are or by their logs. A level gets its own copy of a curve."""
        factor, columns = form.factor, form.columns
        if beside_number and factor.degree and self.values is not None:
            is_logged = self.logged and factor.expression == self.logged[0]
            values = self.logged[1] if self.logged and is_logged else self.values
            factor, columns = Factor(factor.expression), values[None]
        elif self.powers and columns is self.columns:
            columns = columns[:1]
        return Side(factor, columns, self.values is None)


Choices = tuple[int, ...]
"""The form of each input, by its position."""


class _Fit(NamedTuple):
    """`directions` are each input's own, in the basis's coordinates."""

    whole: Projection
    directions: list[Floats]


class _Winner(NamedTuple):
    offer: int
    fit: Projection
    gain: float


class ShapeSearch:
    """`fixed` are the design's other columns."""

    def __init__(self, base: Residuals, fixed: Floats, inputs: Sequence[Input], room: int) -> None:
        self.base, self.inputs, self.room = base, inputs, room
        self.fixed, self.n = base.weigh(fixed), len(base.block)
        self.forms = [list(each.forms()) for each in inputs]
        self.offers = [Offers([self.weighed(f.columns) for f in forms]) for forms in self.forms]
        self.usable, self.unchanged = ~base.isolated, (0,) * len(inputs)
        self._unchanged = self._design(self.unchanged)

    def weighed(self, columns: Floats) -> Floats:
        if self.base.ols.intercept:
            columns = within(self.base.block, columns - columns.mean(axis=-1, keepdims=True))
        return self.base.weigh(columns)

    def best(self, target: Floats, formula: Formula) -> tuple[Choices, list[Term]]:
        """A missing interaction can pass for a curve, so see whether it does as well alone."""
        choices, fit = self.curves(target)
        crossings = self._crossings(self._open_pairs(fit, target, formula), choices)
        cost = max(PAIR_COST + 2 * np.log(len(crossings) or 1), 2 * WORTHWHILE * self.n)
        added, score = self.pairs(crossings, fit.whole, cost)
        if added and any(choices):
            plain = self._fit(self.unchanged, target).whole
            alone, rival = self.pairs(self._crossings(added, self.unchanged), plain, cost)
            if rival < score + STEP_COST * np.count_nonzero(choices):
                choices, added = self.unchanged, alone
        return choices, [each.term for each in added.values()]

    def curves(self, target: Floats) -> tuple[Choices, _Fit]:
        """Take the inputs in the order of what they would gain, and then once more."""
        choices, fit = self.unchanged, self._fit(self.unchanged, target)
        shaped = [index for index, forms in enumerate(self.forms) if forms[1:]]

        @cache
        def best(index: int, choices: Choices) -> tuple[float, int]:
            return self._best_form(index, choices[index], fit, target)

        for _ in range(2):
            gains = {index: best(index, choices)[0] for index in shaped}
            for index in sorted(filter(gains.get, gains), key=lambda index: -gains[index]):
                gain, choice = best(index, choices)
                if gain and (choices[index] or np.count_nonzero(choices) < MAX_CURVES):
                    choices = (*choices[:index], choice, *choices[index + 1 :])
                    fit = self._fit(choices, target)
        return choices, fit

    def _best_form(self, index: int, now: int, fit: _Fit, target: Floats) -> tuple[float, int]:
        """Return what the input's best form gains over the one that it has, and that form."""
        offers, costs = self.offers[index], np.array([form.cost for form in self.forms[index]])
        bidding = Bidding(offers, fit.whole.without(fit.directions[index], target))
        promise = self.n * bidding.gains() - 2 * offers.sizes - costs
        promise, promise[now] = promise - promise[now], np.nan
        found = self._winner(bidding, promise, self._score(fit.whole) + costs[now] - costs)
        return (found.gain, found.offer) if found else (0.0, now)

    def pairs(self, offered: Crossings, fit: Projection, cost: float) -> tuple[Crossings, float]:
        """Keep each interaction that pays. Also return the score."""
        if self.base.block.levels is None:  # Fixed effects would hide most of a product.
            offered = promising(offered, self.base, fit.errors, cost, 2 + COLUMN_COST)
        if not offered:
            return {}, self._score(fit)
        products = (each.columns(self.base.ols.intercept) for each in offered.values())
        offers = Offers([self.base.weigh(within(self.base.block, each)) for each in products])
        bidding, room, chosen = Bidding(offers, fit), self.room, Crossings()
        while len(chosen) < MAX_PAIRS:
            costs = np.where(offers.sizes > room, np.inf, cost + COLUMN_COST * offers.sizes)
            promise = self.n * bidding.gains() - 2 * offers.sizes - costs
            if not (found := self._winner(bidding, promise, self._score(bidding.fit) - costs)):
                break
            bidding.accept(found.fit)
            room -= int(offers.sizes[found.offer])
            chosen.update([list(offered.items())[found.offer]])
        return chosen, self._score(bidding.fit) + cost * len(chosen)

    def _winner(self, bidding: Bidding, promise: Floats, to_beat: Floats) -> _Winner | None:
        """`promise` is each offer's gain by the RSS. Only the likeliest are worth the leverages."""
        found = None
        for index in np.argsort(-promise)[:SHORTLIST].tolist():
            most = found.gain if found else 0.0
            if promise[index] > most - SLACK:
                fit = bidding.result(index)
                if (gain := to_beat[index] - self._score(fit)) > most:
                    found = _Winner(index, fit, gain)
        return found

    def _open_pairs(self, fit: _Fit, target: Floats, formula: Formula) -> Iterator[Pair]:
        """Yield the pairs of the inputs that explain most, unless the formula has them."""
        free = [index for index, each in enumerate(self.inputs) if each.is_free]
        if len(free) > MAX_CROSSED:
            effects = fit.whole.basis @ target
            free.sort(key=lambda at: -np.linalg.norm(orthonormal(fit.directions[at])[0] @ effects))
        known = set(map(frozenset, formula.terms))
        for pair in combinations(sorted(free[:MAX_CROSSED]), 2):
            factors = frozenset(self.inputs[index].factor for index in pair)
            if factors not in known and len(list_term_variables(factors)) > 1:
                yield pair

    def _crossings(self, pairs: Iterable[Pair], choices: Choices) -> Crossings:
        @cache
        def side(index: int, beside_number: bool) -> Side:
            form = self.forms[index][choices[index]]
            return self.inputs[index].side(form, beside_number=beside_number)

        found = Crossings()
        for pair in pairs:
            are_numbers = all(self.inputs[index].values is not None for index in pair)
            found[pair] = Crossing(*(side(index, are_numbers) for index in pair))
        return {pair: each for pair, each in found.items() if each.has_rows}

    def _design(self, choices: Choices) -> tuple[Floats, Floats, list[Floats]]:
        blocks = [
            o.columns[o.spans[choice]] for o, choice in zip(self.offers, choices, strict=True)
        ]
        basis, whitener = orthonormal(np.vstack([self.fixed, *blocks]))
        leverage = np.einsum("ij,ij->j", basis, basis)
        leverage += 0.0 if (levels := self.base.block.level_leverage) is None else levels
        ends = np.cumsum([len(self.fixed), *map(len, blocks)])
        return basis, leverage, np.split(whitener.T, ends)[1:-1]

    def _fit(self, choices: Choices, target: Floats) -> _Fit:
        basis, leverage, directions = self._design(choices) if any(choices) else self._unchanged
        errors = target - basis @ target @ basis
        return _Fit(Projection(basis, errors, leverage, basis[:0]), directions)

    def _score(self, fit: Projection) -> float:
        errors = fit.left_out * self.usable
        return float(self.n * np.log(errors @ errors + 1e-300))
