"""Bind a parsed expression to typed columns: check types, and resolve literals and statistics."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from app.arrays import Floats
from app.data.frame import Layout
from app.data.names import quote
from app.data.schema import NO_ZONE, SEVERAL_ZONES, Column
from app.data.type_inference.cells import Cells
from app.data.type_inference.conversion import as_days
from app.data.type_inference.words import BOOLEAN_WORDS
from app.data.zones import parse_offset
from app.errors import InvalidError
from app.formula.datetime_functions import DATE_PARTS
from app.formula.expressions import (
    COMPARISONS,
    CONSTANTS,
    Values,
    evaluate_expression,
    is_condition,
    render_expression,
)
from app.formula.nodes import (
    Call,
    Constant,
    Expression,
    Numeral,
    String,
    Variable,
    build_call,
    get_column_name,
    list_variables,
    unwrap_expression,
)

STATISTICS = ("mean", "median", "sd", "scale")
"""The stateful transforms, whose parameters are estimated from the training rows."""
StatisticsLookup = Callable[[Expression], Sequence[float]]
"""Returns the training mean, median and standard deviation of an expression."""


def compute_statistics(values: Floats) -> list[float]:
    """Return the mean, median and sample standard deviation of `values`, shape (row_count,).

    With fewer than two values, return those that make `scale` the identity.
    """
    if len(values) < 2:
        return [0.0, 0.0, 1.0]
    return [float(values.mean()), float(np.median(values)), float(values.std(ddof=1))]


def _reject_statistics(expression: Expression) -> Sequence[float]:
    """Raise an error. This is the `StatisticsLookup` where there are no training rows."""
    detail = f"Only a formula's terms can use {', '.join(STATISTICS)}. Write the number instead."
    raise _build_formula_error(detail)


@dataclass(frozen=True, slots=True)
class ComputedColumn:
    """A column defined by a bound `expression`, with the `columns` that it reads."""

    name: str
    expression: Expression
    columns: tuple[Column, ...]

    @classmethod
    def from_expression(
        cls,
        expression: Expression,
        columns: Mapping[str, Column],
        statistics: StatisticsLookup = _reject_statistics,
    ) -> ComputedColumn:
        """Bind a parsed `expression`. A single variable may be of any type."""
        input_columns = tuple(columns[name] for name in list_variables(expression))
        is_variable = get_column_name(expression) is not None
        bound = expression if is_variable else bind_expression(expression, columns, statistics)
        return cls(render_expression(expression), bound, input_columns)

    @property
    def as_column(self) -> Column:
        """The schema of the result."""
        if isinstance(self.expression, Variable):
            return self.columns[0]
        return Column(self.name, "boolean" if is_condition(self.expression) else "number")

    @property
    def layout(self) -> Layout:
        """The layout of a frame that holds the input columns."""
        return Layout(self.columns)

    def __call__(self, values: Values) -> Floats:
        """Evaluate the expression without floating-point warnings. Return shape (row_count,)."""
        with np.errstate(all="ignore"):
            return evaluate_expression(self.expression, values)


def bind_expression(
    expression: Expression, columns: Mapping[str, Column], statistics: StatisticsLookup
) -> Expression:
    """Resolve the strings, constants and statistics in `expression`, and reject type errors."""
    return _Binder(expression, columns, statistics).visit(expression)


@dataclass(slots=True)
class _Binder:
    """A visitor that binds each node. Error messages quote the whole expression, `root`."""

    root: Expression
    columns: Mapping[str, Column]
    get_statistics: StatisticsLookup

    def visit(self, node: Expression) -> Expression:
        """Return the bound form of `node`."""
        match node:
            case Variable(name) if self.columns[name].type == "category":
                raise build_not_numeric_error(name, render_expression(self.root))
            case String(text):
                raise _build_formula_error(
                    f"In {render_expression(self.root)}, {quote(text)} needs a column to compare "
                    "with."
                )
            case Constant(name):
                return Numeral(CONSTANTS[name])
            case Variable() | Numeral():
                return node
        function = node.function
        operands = node.operands
        if function in STATISTICS:
            return self._bind_statistic(function, operands[0])
        if function in DATE_PARTS:
            return _bind_date_part(function, self._get_column(operands[0]), render_expression(node))
        if function == "is.na" and (column := self._get_column(operands[0])):
            return build_call(function, Variable(column.name))
        if function in ("==", "!=", "%in%") and (level_test := self._bind_level_test(node)):
            return level_test
        if function in (*COMPARISONS, "%in%"):
            return self._bind_comparison(node)
        return build_call(function, *map(self.visit, operands))

    def _get_column(self, node: Expression) -> Column | None:
        node = unwrap_expression(node)
        return self.columns[node.name] if isinstance(node, Variable) else None

    def _bind_statistic(self, function: str, operand: Expression) -> Expression:
        bound_operand = self.visit(operand)
        mean, median, sd = map(Numeral, self.get_statistics(operand))
        if function == "scale":
            return (bound_operand - mean) / sd
        return {"mean": mean, "median": median, "sd": sd}[function]

    def _bind_level_test(self, node: Call) -> Expression | None:
        """Rewrite a comparison of a categorical column with literals as %in%, or return None."""
        operands = node.operands
        if isinstance(operands[0], String):
            operands = operands[::-1]
        variable, *literals = operands
        column = self._get_column(variable)
        labels = [
            String(render_expression(literal)) if isinstance(literal, Numeral) else literal
            for literal in literals
        ]
        if not column or column.type != "category" or set(map(type, labels)) != {String}:
            return None
        membership = build_call("%in%", Variable(column.name), *labels)
        return build_call("!", membership) if node.function == "!=" else membership

    def _bind_comparison(self, node: Call) -> Expression:
        """Bind a comparison, parsing its string literals in the type of its first column."""
        operands: Sequence[Expression] = node.operands
        column = next(filter(None, map(self._get_column, operands)), None)
        if column:
            if local_comparison := _bind_local_comparison(node, column):
                return local_comparison
            operands = [
                _parse_literal(operand.text, column) if isinstance(operand, String) else operand
                for operand in operands
            ]
            _require_quoted_dates(node, column)
        return build_call(node.function, *map(self.visit, operands))


def build_not_numeric_error(name: str, usage: str) -> InvalidError:
    """Build the error for the categorical column `name` where `usage` requires numbers."""
    return InvalidError(
        "not_numeric",
        f"{quote(name)} is a category, but {usage} needs numbers. If it holds numbers, upload the "
        f'file with types={name}:number. To test for a level, write I({name} == "level").',
    )


def _build_formula_error(detail: str) -> InvalidError:
    return InvalidError("invalid_formula", detail)


def bind_local_time(column: Column) -> Expression:
    """Return the expression for the local time, in days, of a column that `has_utc_offsets`."""
    return build_call("local_time", Variable(column.name), parse_offset(column.zone))


def _bind_date_part(part: str, column: Column | None, usage: str) -> Expression:
    """Return the date part in local time: by each cell's UTC offset, or else the column's zone."""
    if column is None or column.type != "datetime":
        raise _build_formula_error(
            f"{usage} needs a column of dates. If it is one, upload it as a datetime."
        )
    if column.has_utc_offsets:
        return build_call(part, bind_local_time(column))
    if column.zone and column.zone != SEVERAL_ZONES:
        return build_call(part, Variable(column.name), String(column.zone))
    return build_call(part, Variable(column.name))


def _bind_local_comparison(comparison: Expression, column: Column) -> Expression | None:
    """Compare local times if `column` has UTC offsets and the other operands are naive dates."""
    texts = [operand.text for operand in comparison.operands if isinstance(operand, String)]
    if not column.has_utc_offsets or len(texts) != len(comparison.operands) - 1:
        return None
    if Cells(pa.array(texts)).zones.null_count < len(texts):
        return None
    naive_column = replace(column, zone=NO_ZONE)
    operands = [
        _parse_literal(operand.text, naive_column)
        if isinstance(operand, String)
        else bind_local_time(column)
        for operand in comparison.operands
    ]
    return build_call(comparison.function, *operands)


def _require_quoted_dates(comparison: Expression, column: Column) -> None:
    """Reject `date > 2020` and `date > 2020-01-31`, which would compare with days since 1970."""
    has_numeric_constant = any(
        not isinstance(operand, String) and not list_variables(operand)
        for operand in comparison.operands
    )
    if has_numeric_constant and column.type == "datetime":
        raise _build_formula_error(
            f'In {render_expression(comparison)}, write the date in quotes, as "2024-01-31", or '
            f"compare year({column.name})."
        )


def _parse_literal(text: str, column: Column) -> Expression:
    """Convert `text` to the number that represents it in the type of `column`."""
    value = np.nan
    if column.type == "datetime":
        zone = None if column.zone == SEVERAL_ZONES else column.zone
        dates = Cells(pa.array([text])).parse_datetime_column(None, column.middle_year, zone)
        value = as_days(dates)[0]
    elif column.type == "boolean":
        value = BOOLEAN_WORDS.get(text.lower(), np.nan)
    elif column.type == "category":
        raise _build_formula_error(
            f"{quote(column.name)} is a category, with no order. Use ==, != or %in%."
        )
    else:
        with suppress(ValueError):
            value = float(text)
    if not np.isfinite(value):
        expected_by_type = {"datetime": 'a date, such as "2024-01-31"', "boolean": "TRUE or FALSE"}
        expected = expected_by_type.get(column.type, "a number")
        raise _build_formula_error(
            f"{quote(column.name)} cannot be compared with {quote(text)}. Give {expected}."
        )
    return Numeral(float(value))
