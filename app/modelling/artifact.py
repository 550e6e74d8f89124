"""The schema of a model's file. A change to what is named here needs a new format."""

import math
from collections.abc import Sequence
from typing import Any

import orjson

from app.cancellation import raise_if_cancelled
from app.data.schema import Column
from app.formula.binding import ComputedColumn
from app.formula.encoder import Encoder, EncoderState
from app.formula.group_index import GroupIndex
from app.formula.levels import Levels
from app.formula.nodes import (
    from_lists,
    to_lists,
)
from app.formula.terms import Factor, Formula
from app.jsontext import to_json
from app.modelling.fitted_model import FittedModel
from app.modelling.groups import Groups
from app.modelling.recipe import Recipe
from app.modelling.selection import Split
from app.regression.absorption import Absorbed
from app.regression.adaptive import Spread
from app.regression.ols import Line, Ols
from app.regression.sandwich import Covariance
from app.regression.solvers.penalty import Penalty

Artifact = dict[str, Any]

_OLS = "n_rows weight log_weight intercept shift mean deviation"
_OLS += " low high kept aliased relations factor rss tss trace"
_COLUMN = "name type n_missing role problem decimal date_order false_word true_word unit"
_COLUMN += " prefix suffix zone has_utc_offsets middle_year"
_LINE = "estimates centred"
_COVARIANCE = "df middle blind corrections"
_MODEL = "converged caveat ranges positive na_values has_checks scale robust_r_squared example"
_MODEL += " errors response_range limits"
_ABSORBED = "effects sizes slack n_levels tss loadings row_counts withheld effect_variances"
_GROUPS = "sizes summaries artifacts pooled verdicts"


def to_artifact(model: FittedModel, *, has_recipe: bool = True) -> Artifact:
    """Return what is stored of `model`. A group's model can do without the pooled one's recipe.

    The many small values go as one JSON text, which joblib writes far faster.
    """
    learned = model.encoder.state
    description = _take(model, _MODEL + " penalty rounding") | {
        "recipe": model.recipe if has_recipe else None,
        "weights": model.weights and _stored_value(model.weights),
        "formula": stored_formula(model.encoder.formula),
        "columns": list(map(_stored_column, model.encoder.columns.values())),
        "levels": {n: [v.counts, v.n_missing, v.min_count] for n, v in learned.levels.items()},
        **_take(learned, "constants medians indicated statistics spanned_margins"),
        "spread": model.spread,
    }
    return {
        "description": to_json(description),
        "ols": _take(model.ols, _OLS) | {"line": _take(model.ols.line, _LINE)},
        "line": None if model.line is model.ols.line else _take(model.line, _LINE),
        "covariance": model.covariance and _take(model.covariance, _COVARIANCE),
        "withheld_directions": model.withheld_directions,
        "split": model.split and _take(model.split, "train test"),
        "absorbed": model.absorbed
        and [_take(model.absorbed, _ABSORBED), *map(stored_keys, model.effects)],
        "groups": model.groups and [stored_keys(model.groups.keys), _take(model.groups, _GROUPS)],
    }


def from_artifact(
    stored: Artifact, max_width: float = math.inf, recipe: Recipe | None = None
) -> FittedModel:
    """Restore a model, with `recipe` in place of any that was stored."""
    raise_if_cancelled()
    small = orjson.loads(stored["description"])
    levels = {name: Levels(*parts) for name, parts in small["levels"].items()}
    encoder = Encoder(
        restored_formula(small["formula"]),
        {column["name"]: Column(**column) for column in small["columns"]},
        EncoderState(
            levels,
            small["constants"],
            small["medians"],
            small["indicated"],
            small["statistics"],
            small.get("spanned_margins", []),  # Formats 1 and 2 have none.
        ),
        max_width,
    )
    ols = Ols(**stored["ols"] | {"line": Line(**stored["ols"]["line"])})
    absorbed, *effects = stored["absorbed"] or [None]
    return FittedModel(
        recipe or Recipe(**small["recipe"]),
        encoder,
        ols,
        Line(**stored["line"]) if stored["line"] else ols.line,
        covariance=stored["covariance"] and Covariance(**stored["covariance"]),
        penalty=small["penalty"] and Penalty(**small["penalty"]),
        weights=small["weights"] and _restored_value(small["weights"]),
        absorbed=absorbed and Absorbed(**absorbed),
        effects=list(map(restored_keys, effects)),
        groups=stored["groups"]
        and Groups(restored_keys(stored["groups"][0]), **stored["groups"][1]),
        split=stored["split"] and Split(**stored["split"]),
        spread=Spread.restore(small["spread"]),
        rounding=small.get("rounding", "none"),  # Formats 1 and 2 predict with exact ranges.
        withheld_directions=stored.get("withheld_directions"),
        **{name: small[name] for name in _MODEL.split()},
    )


def stored_formula(formula: Formula) -> list[Any]:
    def factors(given: Sequence[Factor]) -> list[Any]:
        return [[to_lists(expression), *rest] for expression, *rest in given]

    absorbed = [list(map(to_lists, each)) for each in formula.absorbed]
    rest = [formula.intercept, factors(formula.offsets), absorbed, formula.is_signed]
    return [*factors([formula.response]), list(map(factors, formula.terms)), *rest]


def restored_formula(stored: list[Any]) -> Formula:
    def factors(given: list[Any]) -> tuple[Factor, ...]:
        return tuple(  # Formats 1 and 2 have no knots.
            Factor(from_lists(expression), wrapper, degree, reference, *map(tuple, knots))
            for expression, wrapper, degree, reference, *knots in given
        )

    response, terms, intercept, offsets, absorbed, is_signed = stored
    absorbed = tuple(tuple(map(from_lists, each)) for each in absorbed)
    left, right = factors([response])[0], tuple(map(factors, terms))
    return Formula(left, right, intercept, factors(offsets), absorbed, is_signed)


def _stored_column(column: Column) -> Artifact:
    """Its ends are those of the whole dataset, and no part of the model."""
    return _take(column, _COLUMN)


def _stored_value(value: ComputedColumn) -> list[Any]:
    return [value.name, to_lists(value.expression), list(map(_stored_column, value.columns))]


def _restored_value(stored: list[Any]) -> ComputedColumn:
    name, expression, columns = stored
    return ComputedColumn(
        name, from_lists(expression), tuple(Column(**column) for column in columns)
    )


def stored_keys(keys: GroupIndex) -> list[Any]:
    distinct = [to_json(each) if isinstance(each, list) else each for each in keys.distinct]
    return [list(map(_stored_value, keys.parts)), distinct, keys.joined]


def restored_keys(stored: list[Any]) -> GroupIndex:
    parts, distinct, joined = stored
    distinct = [orjson.loads(each) if isinstance(each, bytes) else each for each in distinct]
    return GroupIndex(list(map(_restored_value, parts)), distinct, joined)


def _take(source: object, names: str) -> Artifact:
    return {name: getattr(source, name) for name in names.split()}
