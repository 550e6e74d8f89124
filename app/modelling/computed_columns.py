"""Expressions worked out on every row of a table: conditions, weights, keys and levels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from app.arrays import Floats, Ints, Mask
from app.data.frame import Labels
from app.data.names import find_nearest_name, match_name, quote, quote_all
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.data.schema import Column
from app.errors import InvalidError
from app.formula.binding import ComputedColumn
from app.formula.expression_parser import parse_expression
from app.formula.expressions import is_condition, quote_name
from app.formula.group_index import GroupIndex
from app.formula.invalid_values import InvalidValue, build_invalid_value_error
from app.formula.levels import Levels, convert_to_labels
from app.formula.nodes import (
    Expression,
    String,
    Variable,
    build_call,
    list_variables,
    walk_expression,
)


def computed(table: Table, text: str, subject: str) -> ComputedColumn:
    """A column's name stands for that column, whatever signs it holds."""
    return ComputedColumn.from_expression(_parse_value(table, text, subject), table.columns)


def _parse_value(table: Table, text: str, subject: str, allows_is_na: bool = False) -> Expression:
    if name := match_name(text, table.columns):
        written: Expression = Variable(name)
    else:
        written = parse_expression(text, table.columns, subject, allows_is_na=allows_is_na)
    for used in list_variables(written):
        if problem := table.columns[used].problem:
            raise InvalidError("unresolved_column", problem)
    return written


def _exclude_missing_members(node: Expression) -> Expression:
    """Make `x %in% values` false where x is missing, as in R and pandas, rather than unknown."""
    if not node.operands:
        return node
    rewritten = build_call(node.function, *map(_exclude_missing_members, node.operands))
    if node.function != "%in%":
        return rewritten
    return build_call("&", rewritten, build_call("!", build_call("is.na", node.operands[0])))


def condition(table: Table, text: str) -> ComputedColumn:
    written = _parse_value(table, text, "where", allows_is_na=True)
    bound = ComputedColumn.from_expression(
        written, table.columns
    )  # First, so that an error quotes what was written.
    found = replace(
        ComputedColumn.from_expression(_exclude_missing_members(written), table.columns),
        name=bound.name,
    )
    if found.as_column.type != "boolean" and not is_condition(found.expression):
        detail = f'where must be a condition, such as x > 0 or g == "a", and is {quote(text)}.'
        raise InvalidError("invalid_formula", detail)
    return found


def require_levels(table: Table, bound: Expression) -> None:
    """A misspelt level would silently be false in every row."""
    for node in walk_expression(bound):
        named = {each.text for each in node.operands if isinstance(each, String)}
        if named and node.function == "%in%":
            (name,) = list_variables(node)
            levels = table.file.count_levels(name)[1].to_pylist()
            for label in sorted(named.difference(levels))[:1]:
                near = find_nearest_name(label, levels)
                hint = f"The nearest is {quote(near)}" if near else f"It has {quote_all(levels)}"
                detail = f"{quote(name)} has no level {quote(label)}. {hint}."
                raise InvalidError("unknown_level", detail)


def numbers(table: Table, value: ComputedColumn) -> Floats:
    return table.file.compute_column(value.layout, value)


def cells(table: Table, value: ComputedColumn, rows: Rows) -> Floats | Labels:
    if value.as_column.type != "category":
        return rows.select_from(numbers(table, value))
    codes, labels = table.file.read_codes(value.name)
    return Labels(rows.select_from(codes), labels.to_pylist())


def matching(table: Table, where: ComputedColumn) -> Mask:
    """As in R's `subset`, a row for which the condition is unknown does not match."""
    found: Mask = numbers(table, where) == 1
    if not found.any():
        require_levels(table, where.expression)
        raise InvalidError("no_matching_rows", f"No row has {where.name}. Change where.")
    return found


def rows_where(table: Table, text: str | None) -> Rows:
    if text is None:
        return table.all_rows
    return Rows(np.flatnonzero(matching(table, condition(table, text))))


def key_codes(table: Table, keys: GroupIndex, rows: Rows) -> Ints:
    return keys.encode_cells([cells(table, part, rows) for part in keys.parts])


def learn_keys(
    table: Table, parts: Sequence[ComputedColumn], rows: Rows
) -> tuple[GroupIndex, Ints]:
    found = [cells(table, part, rows) for part in parts]
    for part, values in zip(parts, found, strict=True):
        if not isinstance(values, Labels) and (undefined := ~np.isfinite(values)).any():
            fault = InvalidValue(part.columns[0].name, "out_of_domain", undefined, part.name)
            raise build_invalid_value_error(
                [fault], rows.to_array(), "Mend the data, or leave the row out."
            )
    return GroupIndex.fit(parts, found)


def read_labels(
    table: Table, value: ComputedColumn, medians: Mapping[str, float], most: float = np.inf
) -> Labels:
    column = value.as_column
    if column.type == "category":
        codes, values = table.file.read_codes(column.name)
        if len(values) > most:
            raise too_many_levels(column, table.settings.max_levels)
        return Labels(codes, values.to_pylist())
    is_bare = not value.expression.function  # Its gaps are then a level.
    found = imputed(table, value, {} if is_bare else medians)
    if len(pc.unique(found)) > most:
        raise too_many_levels(column, table.settings.max_levels)
    return convert_to_labels(found, column)


def imputed(table: Table, value: ComputedColumn, medians: Mapping[str, float]) -> Floats:
    def compute(values: dict[str, Any]) -> Floats:
        for name, given in values.items():
            if isinstance(given, Labels):
                values[name] = Levels({}).normalize_labels(given)
            elif name in medians:
                given[np.isnan(given)] = medians[name]
        return value(values)

    return table.file.compute_column(value.layout, compute)


def too_many_levels(column: Column, most: int) -> InvalidError:
    return InvalidError(
        "too_many_levels",
        f"{quote(column.name)} has more than {most:,} levels (LEASTWISE_MAX_LEVELS). To control "
        f"for it, absorb it as a fixed effect: y ~ x | {quote_name(column.name)}",
    )
