"""Whether a model that came from outside is within the limits, and agrees with itself."""

from dataclasses import replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from app.data.parsed import read_records
from app.errors import InvalidError
from app.formula.bases import BASES
from app.formula.group_index import GroupIndex
from app.formula.terms import Formula
from app.modelling.encoding import MAX_LABEL_CHARACTERS, MAX_NAME_CHARACTERS
from app.modelling.export.bundle_schema import Description
from app.modelling.fitted_model import FittedModel
from app.modelling.grouping import MAX_GROUPS
from app.modelling.groups import Groups
from app.modelling.prediction.grouped import predictor_of
from app.modelling.prediction.intervals import interval_warnings
from app.modelling.prediction.row_schema import row_schema
from app.modelling.results import own_results
from app.regression.smearing import N_BINS
from app.schemas.predict_options import PredictOptions
from app.settings import Settings


def check_limits(small: Description, formula: Formula, settings: Settings) -> None:
    """What must hold before an encoder is built."""
    _within(len(small["columns"]), settings.max_columns, "columns (LEASTWISE_MAX_COLUMNS)")
    n_terms = len(formula.terms) + len(formula.offsets)
    _within(n_terms, settings.max_design_width, "terms (LEASTWISE_MAX_DESIGN_WIDTH)")
    _within(len(str(formula)), MAX_NAME_CHARACTERS, "characters of formula")
    labels = (label for counts, _, _ in small["levels"].values() for label in counts)
    _within(sum(map(len, labels)), MAX_LABEL_CHARACTERS, "characters of levels")
    for column in small["columns"]:
        _require(column.type != "unresolved" and 100 <= column.middle_year <= 9900, "columns")


def check_model(model: FittedModel, settings: Settings) -> None:
    encoder, ols, covariance = model.encoder, model.ols, model.covariance
    width, rank, formula = len(encoder.names), ols.rank, encoder.formula
    _within(sum(map(len, encoder.names)), MAX_NAME_CHARACTERS, "characters of names")
    for key in encoder.categories:
        n_levels = len(encoder.state.levels[key].names)
        _within(n_levels, settings.max_levels, "levels (LEASTWISE_MAX_LEVELS)")
    _require(all(levels.names for levels in encoder.state.levels.values()), "levels")
    for factor in (factor for factor in formula.factors if factor.degree):
        given = encoder.state.constants[factor.name]
        usual = BASES[factor.wrapper or ""].learn(np.arange(40.0), factor.degree)
        _require(list(map(len, given)) == list(map(len, usual)), "constants")
    for line in (model.line, ols.line):
        _shaped("line", (width,), line.estimates, line.centred)
    _shaped("ols", (width + 1,), ols.shift, ols.mean, ols.deviation, ols.low, ols.high)
    _shaped("ols.factor", (rank, rank), ols.factor)
    columns = sorted([*ols.kept.tolist(), *ols.aliased.tolist(), *[0] * (not formula.intercept)])
    _require(columns == list(range(width)) and _ascends(ols.kept), "ols.kept")
    _require(ols.intercept == formula.intercept, "ols.intercept")
    _require(ols.factor.diagonal().all() and not np.tril(ols.factor, -1).any(), "ols.factor")
    _require(set(encoder.number_names) <= model.ranges.keys(), "ranges")
    _require(set(encoder.state.indicated) <= set(encoder.number_names), "indicated")
    if covariance:
        _shaped("covariance", (rank, rank), covariance.middle)
        n_blind = 0 if covariance.blind is None else len(covariance.blind)
        _shaped("covariance", (n_blind, rank), covariance.blind)
        _shaped("covariance", (2, width), covariance.corrections)
    if model.errors:
        _within(len(model.errors[0]), 2 * N_BINS, "errors")
    if spread := model.spread:
        shares = spread.probabilities
        _require(_ascends(np.hstack([0, shares, 1])), "spread")
        _shaped("spread", shares.shape, spread.quantiles)
    _require(len(model.effects) == len(formula.absorbed), "absorbed")
    if absorbed := model.absorbed:
        _require(list(absorbed.n_levels) == list(map(len, model.effects)), "absorbed")
        _shaped("absorbed", (sum(absorbed.n_levels) + 1, width), absorbed.effects)
        _shaped("absorbed", absorbed.effects.shape[:1], absorbed.sizes, absorbed.slack)
        if (loadings := absorbed.loadings) is not None:
            _require(loadings.ndim == 2 and len(loadings) == len(absorbed.sizes), "absorbed")
        _shaped("absorbed", (len(model.effects),), absorbed.effect_variances)
        if (withheld := absorbed.withheld) is not None:
            is_in_range = (withheld >= 0) & (withheld < len(absorbed.sizes))
            _require(withheld.ndim == 1 and is_in_range.all(), "absorbed")
    if (directions := model.withheld_directions) is not None:
        _shaped("withheld_directions", (len(directions), width), directions)
    for keys in model.effects:
        _check_keys(keys)


def check_groups(pooled: FittedModel, groups: Groups) -> None:
    members = groups.artifacts
    count, width = len(groups.keys), len(pooled.ols.shift)
    _within(count, MAX_GROUPS, "groups")
    _check_keys(groups.keys)
    _shaped("groups.sizes", (count,), groups.sizes)
    _require((groups.sizes > 0).all(), "groups.sizes")
    _require({*members, *groups.pooled, *groups.verdicts} <= set(range(count)), "groups")
    if solved := sorted(set(range(count)) - {*members, *groups.pooled}):
        _shaped("groups.summaries", (count, width + 4, width), groups.summaries)
        own = groups.summaries[solved]
        is_solvable = own.diagonal(0, 1, 2).all() and (own[:, -1, 0] > 0).all()
        _require(is_solvable and np.abs(own).max() < 1e150, "groups.summaries")


def check_member(pooled: FittedModel, member: FittedModel) -> None:
    """Check that a group's model reads rows as `pooled`, which has no groups yet, and predicts."""
    get_inputs = attrgetter("encoder.formula", "encoder.columns", "weights", "key_columns")
    _require(get_inputs(member) == get_inputs(pooled), "groups.members")
    names = {term.name for term in pooled.encoder.terms}
    _require(names.issuperset(term.name for term in member.encoder.terms), "groups.members")
    try_out(replace(member, example=pooled.example))
    own_results(member)


def try_out(model: FittedModel) -> None:
    """Take a typical row down every path of a prediction."""
    predictor = predictor_of(model)
    rows = row_schema(predictor)["examples"] * 2
    for interval in ("prediction", "adaptive"):
        options = PredictOptions(
            interval=interval, explain=True, estimate="mean", on_invalid="null"
        )
        frame, _ = read_records(rows, predictor.layout_for(options), predictor.reading())
        predictor.predict(frame, options)
        list(interval_warnings(model, options))


def _check_keys(keys: GroupIndex) -> None:
    _require(len(keys.parts) == len(keys.distinct) == len(keys.joined) + 1, "keys")
    _require(all(map(_ascends, [*keys.distinct, *keys.joined])), "keys")
    for part, distinct in zip(keys.parts, keys.distinct, strict=True):
        _require(np.ndim(distinct[0]) == 0, "keys")
        _require(isinstance(distinct, list) == (part.as_column.type == "category"), "keys")
    count = len(keys.distinct[0])
    for distinct, joined in zip(keys.distinct[1:], keys.joined, strict=True):
        _require(joined.ndim == 1 and joined[0] >= 0 and joined[-1] < count * len(distinct), "keys")
        count = len(joined)
    keys.decode_key(0), keys.decode_key(len(keys) - 1)


def _ascends(values: Any) -> bool:
    return all(first < second for first, second in pairwise(values))


def _shaped(part: str, shape: tuple[int, ...], *arrays: Any) -> None:
    _require(all(each is None or each.shape == shape for each in arrays), part)


def _require(holds: object, part: str) -> None:
    if not holds:
        raise InvalidError("invalid_bundle", f"its {part} does not fit the rest")


def _within(count: int, most: int, things: str) -> None:
    if count > most:
        raise InvalidError("invalid_bundle", f"it has more than {most:,} {things}")
