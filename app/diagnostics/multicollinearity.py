"""Can the features' effects be told apart?"""

from collections.abc import Iterable, Mapping

import numpy as np

from app.arrays import Floats
from app.diagnostics.examined_model import ExaminedModel, TermColumns
from app.diagnostics.finding import (
    TOO_FEW,
    Advice,
    Change,
    EffectSize,
    Finding,
    Status,
    Test,
    listing,
    not_applicable,
)
from app.regression.correlation import high_pairs
from app.regression.inference import lost_sum
from app.regression.summary import invert, triangle

EFFECT, THRESHOLD = "vif", 10.0
NEAR_COPY = 30.0
"""The inflation that one other term must cause for a drop to be needed, rather than an option."""
MAX_PAIRS = 20
MAX_DROPS, MANY_DROPS = 25, 12
MAX_RISE = 0.01
"""By this share the RMSE may rise when terms are dropped. Past it, one had an effect of its own."""

KEEPING = Advice(
    "Keep every feature, and steady the estimates with a ridge penalty. It has no p-values.",
    (Change("ridge"),),
)


class _Inflation:
    """Generalised variance inflation (Fox and Monette) among some terms, as others are dropped."""

    def __init__(self, factor: Floats, groups: Mapping[int, list[int]]) -> None:
        columns = [column for group in groups.values() for column in group]
        if len(columns) < len(factor):
            factor = triangle(factor[:, columns])
        places = iter(range(len(columns)))
        self.groups = {term: [next(places) for _ in group] for term, group in groups.items()}
        root = invert(factor)
        self.correlation, self.inverse = factor.T @ factor, root @ root.T

    def logs(self, terms: Iterable[int] | None = None) -> dict[int, float]:
        def log_determinant(matrix: Floats, group: list[int]) -> float:
            if len(group) == 1:
                return float(np.log(max(matrix[group[0], group[0]], 1.0)))
            return float(np.linalg.slogdet(matrix[np.ix_(group, group)])[1])

        return {
            term: sum(
                log_determinant(m, self.groups[term]) for m in (self.correlation, self.inverse)
            )
            for term in (self.groups if terms is None else terms)
        }

    def is_inflated(self, term: int) -> bool:
        return bool(self.logs([term])[term] / len(self.groups[term]) > np.log(THRESHOLD))

    def stand_in(self, term: int, among: Iterable[int]) -> int:
        """Return the term that takes over the most of this one's effect when it goes."""
        weights = np.abs(self.inverse[self.groups[term][0]])
        return max(among, key=lambda other: weights[self.groups[other]].max())

    def worst(self, among: Iterable[int]) -> tuple[int, float]:
        """Return the most inflated term, the later of two alike, and its inflation per column."""
        each = {term: log / len(self.groups[term]) for term, log in self.logs(among).items()}
        top = max(each.values())
        return max(term for term in each if each[term] >= top - 0.01), float(np.exp(top))

    def drop(self, term: int) -> None:
        group = self.groups.pop(term)
        side = self.inverse[:, group]
        self.inverse = self.inverse - side @ np.linalg.pinv(side[group], hermitian=True) @ side.T


def check(model: ExaminedModel) -> Finding:
    ols, terms = model.ols, model.terms
    if ols.df_residual < 1:
        return not_applicable(TOO_FEW, EFFECT, THRESHOLD)
    places = {int(column): place for place, column in enumerate(ols.kept[int(ols.intercept) :])}
    groups = {i: [places[c] for c in term.columns if c in places] for i, term in enumerate(terms)}
    redundant = [
        index
        for index, term in enumerate(terms)
        if not groups[index] and not term.implicit and ols.deviation[term.columns].any()
    ]
    groups = {index: group for index, group in groups.items() if group}
    every = _Inflation(ols.slopes_factor, groups)
    with np.errstate(over="ignore"):
        inflations = {terms[term].name: float(np.exp(log)) for term, log in every.logs().items()}

    # A square or an interaction is bound to resemble its own variables, and that harms nothing.
    leading = {index: group for index, group in groups.items() if terms[index].leading}
    among = every if leading == groups else _Inflation(ols.slopes_factor, leading)
    pairs = _correlated_pairs(model, among)
    focused = [term for term in leading if terms[term].focused]
    worst, value = among.worst(focused or leading) if leading else (0, 1.0)
    effect = EffectSize(EFFECT, value, THRESHOLD)
    status: Status = "warn" if value > THRESHOLD / 2 else "pass"
    message, remedies = "Each feature brings information of its own.", []
    if status != "pass":
        name = terms[worst].name
        alike = [a if b == name else b for a, b, _ in pairs if name in (a, b)]
        message = (
            f"{name} largely repeats {listing(alike) or 'the other features'}, which makes its "
            f"standard error {np.sqrt(value):,.1f} times as large. "
        )
        message += (
            "The model's penalty steadies the estimates."
            if model.penalty
            else "The intervals already show that, and predictions are unharmed."
        )
    if redundant and ols.df_residual > 0:
        status, effect = "warn", EffectSize("aliased_terms", len(redundant), 0)
        message = (
            f"The other terms exactly determine {listing([terms[i].name for i in redundant])}, so "
            "no effect of its own can be estimated."
        )
    elif ols.aliased.size and status == "pass":
        status = "warn"
        message = "Some columns are constant or determined by others, and have no estimate."
    if ols.df_residual > 0 and not model.penalty:
        drops: dict[int, list[str]] = {}
        for term in redundant:
            if _may_go(terms[term]) and _is_spare(model, [*drops, term]):
                drops[term] = _determining(model, term)
        is_needed = bool(drops) and not focused
        if value > THRESHOLD:
            _add_near_copies(model, leading, drops)
        if drops:
            names = {terms[term].name for term in drops}
            copies = [r for a, b, r in pairs if r * r > 1 - 1 / NEAR_COPY and names & {a, b}]
            is_needed |= value > THRESHOLD and bool(copies or focused)
            status, remedies = "fail" if is_needed else "warn", [_dropping(model, drops), KEEPING]
            remedies = remedies[::-1] if len(drops) >= MANY_DROPS else remedies
    tests = [Test("condition_number", ols.condition_number)]
    return Finding(status, message, effect, tests, inflations, pairs=pairs, remedies=remedies)


def _may_go(term: TermColumns) -> bool:
    return not (term.contained or term.focused or term.bounded)


def _determining(model: ExaminedModel, term: int) -> list[str]:
    ols = model.ols
    relations = np.flatnonzero(np.isin(ols.aliased, model.terms[term].columns)).tolist()
    columns = {column for index in relations for column in ols.determined_by(index).tolist()}
    return [other.name for other in model.terms if not columns.isdisjoint(other.columns)]


def _lost(model: ExaminedModel, dropped: list[int]) -> float:
    """Return what the RSS would gain without these terms, and any indicators of their gaps."""
    terms = model.terms
    names = {f"{terms[index].name}[missing]" for index in dropped}
    gone = [t for i, t in enumerate(terms) if i in dropped or (t.implicit and t.name in names)]
    return lost_sum(model.ols, [column for term in gone for column in term.columns])


def _is_spare(model: ExaminedModel, dropped: list[int]) -> bool:
    ols = model.ols
    return _lost(model, dropped) <= ((1 + MAX_RISE) ** 2 - 1) * ols.rss + 1e-20 * ols.tss


def _add_near_copies(
    model: ExaminedModel, leading: Mapping[int, list[int]], drops: dict[int, list[str]]
) -> None:
    """Add the inflated terms that the fit can spare, each with the term that would stand for it.

    Inflation from categories is the price of controlling for them, so they are swept out first.
    """
    terms = model.terms
    numbers = [term for term in leading if not model.is_indicator(terms[term])]
    if len(numbers) < 2:
        return
    swept = [column for term in leading if term not in numbers for column in leading[term]]
    columns = [column for term in numbers for column in leading[term]]
    factor = triangle(model.ols.slopes_factor[:, swept + columns])[len(swept) :, len(swept) :]
    places = iter(range(len(columns)))
    groups = {term: [next(places) for _ in leading[term]] for term in numbers}
    within = _Inflation(factor / np.linalg.norm(factor, axis=0), groups)
    inflated = [t for t in reversed(numbers) if within.is_inflated(t) and _may_go(terms[t])]
    stand_ins: set[int] = set()
    for term in sorted(inflated, key=lambda term: _lost(model, [term])):
        if len(drops) >= MAX_DROPS:
            break
        if term not in stand_ins and within.is_inflated(term) and _is_spare(model, [*drops, term]):
            kept = within.stand_in(term, (other for other in within.groups if other != term))
            drops[term] = [terms[kept].name]
            stand_ins.add(kept)
            within.drop(term)


def _dropping(model: ExaminedModel, drops: Mapping[int, list[str]]) -> Advice:
    gone = [model.terms[term].name for term in drops]
    stand_ins = dict.fromkeys(name for each in drops.values() for name in each if name not in gone)
    names, kept = listing(gone), listing(list(stand_ins))
    whom = "both" if len(drops) == 1 and len(*drops.values()) == 1 else "all of them"
    description = (
        f"Drop {names}, which raises the RMSE by under {MAX_RISE:.0%}. Then {kept} will stand for "
        f"{whom}, so keep a term whose own effect you are after."
    )
    return Advice(description, (Change("drop", tuple(drops)),))


def _correlated_pairs(model: ExaminedModel, among: _Inflation) -> list[tuple[str, str, float]]:
    single = {term: group[0] for term, group in among.groups.items() if len(group) == 1}
    names, places = [model.terms[term].name for term in single], list(single.values())
    return high_pairs(among.correlation[np.ix_(places, places)].clip(-1, 1), names)[:MAX_PAIRS]
