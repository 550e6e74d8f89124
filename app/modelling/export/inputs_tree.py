"""A row's cells as the encoder takes them: read, imputed, and matched to levels."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize

import numpy as np

from app.data.options import ReadOptions
from app.data.schema import Column
from app.data.type_inference.words import BOOLEAN_CODES, BOOLEAN_WORDS, MISSING_WORDS
from app.formula.binding import ComputedColumn
from app.formula.datetime_functions import DATE_PARTS
from app.formula.expressions import evaluate_expression
from app.formula.group_index import GroupIndex
from app.formula.invalid_values import MAX_MAGNITUDE
from app.formula.levels import MISSING_LABEL, UNSEEN_CODE, Levels
from app.formula.nodes import (
    Expression,
    Numeral,
    String,
    Variable,
    build_call,
    build_sum,
    list_variables,
)
from app.modelling.export.calendar import build_local_time, date_part, days_of
from app.modelling.export.tree import NOTHING, UNREADABLE, Operand, lookup

MOST_RESPELLED = 2_000
"""With more labels than this, only their exact spellings are written out."""


def usable(node: Expression) -> Expression:
    return build_call("within", node, MAX_MAGNITUDE)


@lru_cache(maxsize=4096)
def cell(column: Column, na_values: str | None) -> Expression:
    """Return a column's text or number, with no value where it is missing."""
    missing = ReadOptions(na_values=na_values).missing_cells
    text = build_call("text", Variable(column.name))
    if column.type == "datetime":
        days = days_of(column)
        if not missing:
            return days
        return lookup(build_call("iso_text", Variable(column.name)), [(NOTHING, missing)], days)
    if column.type == "number":
        number: Expression = build_call("number", Variable(column.name))
        if codes := list(filter(np.isfinite, map(_number, missing))):
            number = lookup(number, [(NOTHING, codes)], number)
        if words := [word for word in missing if not np.isfinite(_number(word))]:
            number = lookup(text, [(NOTHING, words)], number)
        return number
    for word in missing:
        text = build_call("unless", text, String(word))
    if column.type == "category":
        return text
    truths = BOOLEAN_WORDS | BOOLEAN_CODES
    cases: list[tuple[Operand, list[str]]] = [(NOTHING, sorted(MISSING_WORDS))]
    for truth in (True, False):
        cases.append((float(truth), [word for word in truths if truths[word] == truth]))
    return lookup(build_call("lower", text), cases, UNREADABLE)


def written(
    node: Expression, values: dict[str, Expression], levels: dict[str, Levels]
) -> Expression:
    """Turn a bound expression into the export's, with these `values` for its columns."""
    if isinstance(node, Variable):
        return values[node.name]
    if not list_variables(node):
        with np.errstate(all="ignore"):
            return Numeral(float(evaluate_expression(node, {})))
    function, (first, *rest) = node.function, node.operands
    texts = [part.text for part in rest if isinstance(part, String)]
    inner = written(first, values, levels)
    if function == "local_time":
        return build_local_time(
            list_variables(first)[0], inner, float(evaluate_expression(rest[0], {}))
        )
    if function in DATE_PARTS:
        return date_part(function, inner, texts[0] if texts else None)
    if function == "%in%" and texts and (known := levels.get(list_variables(first)[0])):
        chosen = [s for s in spellings(known, texts) if known.normalize_label(s) in texts]
        return lookup(inner, [(1.0, chosen)], 0.0, float(MISSING_LABEL in texts))
    if function == "%in%":
        choices = [p if isinstance(p, String) else written(p, values, levels) for p in rest]
        return lookup(inner, [(1.0, choices)], 0.0)
    parts = [inner, *(written(part, values, levels) for part in rest)]
    if function in ("I", "("):
        return inner
    if function == "^" and parts[1] == Numeral(2.0):
        return inner * inner
    while function in ("pmin", "pmax") and parts[2:]:
        parts[-2:] = [build_call(function, *parts[-2:])]
    return (
        build_call("defined", build_call(function, *parts))
        if function in "+-*/"
        else build_call(function, *parts)
    )


def spellings(levels: Levels, labels: Iterable[str]) -> list[str]:
    """Return the labels, and the other ways in which cells commonly have them."""
    found = dict.fromkeys(labels)
    for label in list(found) if len(levels.counts) <= MOST_RESPELLED else ():
        cases = [label, label.lower(), label.upper(), label.title(), label.capitalize()]
        found |= dict.fromkeys([*cases, *(normalize(form, label) for form in ("NFC", "NFD"))])
        if (number := _number(label)).is_integer():
            found |= dict.fromkeys([f"{number:.0f}", f"{number:.1f}"])
    return list(found)


def by_level(
    key: Expression, column: Column, levels: Levels, values: Sequence[Operand], imputes: bool
) -> Expression:
    """Return the value of a row's level, given one for each code."""
    keys: list[list[str | float]] = [[] for _ in levels.names]
    if column.type == "category":
        keys = _by_code(levels)
    else:
        key = build_call("floor", key * 86_400_000 + 0.5) if column.type == "datetime" else key
        for label in levels.counts:
            keys[levels.find_code(label)].append(_value(label, column))
    otherwise = values[levels.fallback_code] if levels.min_count else NOTHING
    if_null = values[levels.missing_code] if imputes else NOTHING
    return lookup(key, zip(values, keys, strict=True), otherwise, if_null)


def by_key(
    keys: GroupIndex,
    na_values: str | None,
    values: Iterable[Operand],
    unseen: Operand,
    absent: Operand,
) -> Expression:
    """Return the value of a row's fixed effect or group."""
    parts = [_part(part, na_values) for part in keys.parts]
    known = [_cells(distinct) for distinct in keys.distinct]
    key, cases = parts[0], known[0]
    for part, own, joined in zip(parts[1:], known[1:], keys.joined, strict=True):
        code, rank = (lookup(k, enumerate(c), -1e18) for k, c in ((key, cases), (part, own)))
        key, cases = build_sum([code * len(own), rank]), [[each] for each in joined.tolist()]
    return lookup(key, zip(values, cases, strict=True), unseen, absent)


def _part(part: ComputedColumn, na_values: str | None) -> Expression:
    return written(part.expression, {c.name: cell(c, na_values) for c in part.columns}, {})


def _cells(distinct: Sequence[str] | np.ndarray) -> Sequence[Sequence[str | float]]:
    if isinstance(distinct, np.ndarray):
        return [[value] for value in distinct.tolist()]
    return _by_code(Levels(dict.fromkeys(distinct, 1)))


def _by_code(levels: Levels) -> list[list[str | float]]:
    found: list[list[str | float]] = [[] for _ in levels.names]
    for label in spellings(levels, levels.counts):
        if (code := levels.find_code(label)) != UNSEEN_CODE:
            found[code].append(label)
    return found


def _value(label: str, column: Column) -> float:
    if column.type == "boolean":
        return float(label == column.true_word)
    return float(np.datetime64(label, "ms").astype(int) if column.type == "datetime" else label)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
