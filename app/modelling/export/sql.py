"""A prediction as one SELECT.

Databases stop at what IEEE arithmetic only notes, such as log(0) or an overflow, so each such
function is guarded, and gives what the service would have.
"""

import hashlib
import math
import re
from collections.abc import Collection
from itertools import batched

from app.data.type_inference.words import MISSING_WORDS
from app.errors import InvalidError
from app.formula.nodes import Call, Expression, Numeral, String, Variable, build_call
from app.modelling.export.printing import Printer
from app.modelling.export.sql_names import (
    normalize_identifier,
    quote_identifier,
    require_distinct_names,
)
from app.modelling.export.sql_timestamps import build_timestamp_readers
from app.schemas.exports import DEFAULT_OUTPUT_COLUMN, Dialect, ExportRequest

REAL = "DOUBLE PRECISION"
MAX_SELECT_ENTRIES = {"postgres": 1_664, "sqlite": 2_000}
STEPS_PER_BATCH = 600
"""Leaves room in a select list for the inputs of the widest design."""
_SPECIAL = re.compile(r"([\x00-\x1f\\])")
_DECIMAL = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$"
_PADDING = " \t\r\n\xa0"


def _flag(test: str) -> str:
    return f"CAST(CAST({test} AS INTEGER) AS {REAL})"


def _log(text: str, zero: str = "0") -> str:
    return f"CASE WHEN {{0}} > {zero} THEN {text} WHEN {{0}} = {zero} THEN -INF END"


def _exp(value: str) -> str:
    return f"CASE WHEN {value} > 650 THEN INF WHEN {value} < -650 THEN 0 ELSE exp({value}) END"


def _near_zero(series: str, rest: str) -> str:
    return (
        f"CASE WHEN abs({{0}}) < 1e-100 THEN {{0}} WHEN abs({{0}}) < 1e-4 THEN {{0}} * "
        f"({series}) ELSE {rest} END"
    )


def _tame(value: str) -> str:
    return (
        f"CASE WHEN abs({value}) > 1e150 THEN sign({value}) * INF WHEN abs({value}) < 1e-150 "
        f"THEN 0 ELSE {value} END"
    )


_DIVISION = "CASE WHEN {1} <> 0 THEN QUOTIENT WHEN {1} = 0 AND {0} <> 0 THEN sign({0}) * INF END"
_TEMPLATES = {
    **{sign: f"({{0}} {sign} {{1}})" for sign in "+-*"},
    **{s: _flag(f"{{0}} {s} {{1}}") for s in ("<", "<=", ">", ">=")},
    **{name: f"{name}({{0}})" for name in ("abs", "floor", "lower")},
    **{name: f"{name}({{0}}, {{1}})" for name in ("least", "greatest", "coalesce")},
    **{name: f"CASE WHEN abs({{0}}) < INF THEN {name}({{0}}) END" for name in ("sin", "cos")},
    **{f"log{base}": _log(f"ln({{0}}) / {math.log(base)!r}e0") for base in (2, 10)},
    "==": _flag("{0} = {1}"),
    "!=": _flag("{0} <> {1}"),
    "&": _flag("{0} <> 0 AND {1} <> 0"),
    "|": _flag("{0} <> 0 OR {1} <> 0"),
    "!": _flag("{0} = 0"),
    "isnull": _flag("{0} IS NULL"),
    "negative": "(- {0})",
    "/": _DIVISION.replace("QUOTIENT", "{0} / {1}"),
    "^": "CASE WHEN {1} = 0 OR {0} = 1 THEN 1 WHEN {0} < 0 AND {1} <> floor({1}) THEN NULL "
    "WHEN {0} = 0 AND {1} > 0 THEN 0 WHEN {0} = 0 AND {1} < 0 THEN INF WHEN {0} = 0 THEN NULL "
    "WHEN {1} * ln(abs(nullif({0}, 0))) > 650 THEN power(sign({0}), {1}) * INF "
    "WHEN {1} * ln(abs(nullif({0}, 0))) < -650 THEN 0 ELSE power(CAST({0} AS "
    + REAL
    + "), {1}) END",
    "log": _log("ln({0})"),
    "log1p": _near_zero("1 - {0} * (0.5e0 - {0} / 3)", _log("ln(1 + {0})", "-1")),
    "exp": _exp("{0}"),
    "expm1": _near_zero("1 + {0} * (0.5e0 + {0} / 6)", _exp("{0}") + " - 1"),
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
    "qlogis": (
        "CASE WHEN {0} > 0 AND {0} < 1 THEN ln({0} / (1 - {0})) WHEN {0} = 0 THEN -INF WHEN "
        "{0} = 1 THEN INF END"
    ),
    "plogis": f"(1 / (1 + {_exp('(- {0})')}))",
    "pmin": "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
    "pmax": "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
    "ifelse": f"CAST(CASE {{0}} <> 0 WHEN TRUE THEN {{1}} WHEN FALSE THEN {{2}} END AS {REAL})",
    "within": "CASE WHEN abs({0}) <= {1} THEN {0} END",
    "given": "CASE WHEN {1} IS NOT NULL THEN {0} END",
    "unless": "nullif({0}, {1})",
    "defined": f"nullif({{0}}, CAST('NaN' AS {REAL}))",
    "text": "nullif(trim(CAST({0} AS TEXT), PADDING), '')",
    "present": "CASE WHEN lower({0}) NOT IN (MISSING_WORDS) THEN {0} END",
    "is_instant": _flag("IS_INSTANT AND {0} IS NOT NULL"),
    "iso_text": "nullif(trim(CAST({0} AS TEXT), PADDING), '')",
    "upper": "upper({0})",
    "ltrim": "ltrim({0}, {1})",
    "remove": "replace({0}, {1}, '')",
    "length": f"CAST(length({{0}}) AS {REAL})",
    "substr": "substr({0}, CAST({1} AS INTEGER), CAST({2} AS INTEGER))",
    "between": "CASE WHEN {0} BETWEEN {1} AND {2} THEN {0} END",
    "digits": (
        f"CASE WHEN {{0}} <> '' AND ltrim({{0}}, '0123456789') = '' THEN CAST({{0}} AS {REAL}) END"
    ),
}
_IS_INSTANT = {
    "postgres": "CAST(pg_typeof({0}) AS TEXT) = 'timestamp with time zone'",
    "duckdb": "typeof({0}) = 'TIMESTAMP WITH TIME ZONE'",
    "sqlite": "FALSE",
}
# {0} is the cell and {1} its text, through which a float32 becomes its shortest decimal.
_PARSE_NUMBER = (
    f"CASE WHEN IS_DOUBLE THEN nullif(CAST({{0}} AS {REAL}), CAST('NaN' AS {REAL})) "
    f"WHEN {{1}} ~ '{_DECIMAL}' THEN CAST({{1}} AS {REAL}) "
    "WHEN lower({1}) NOT IN (MISSING_WORDS) THEN INF END"
)
_OWN: dict[str, dict[str, str]] = {
    "postgres": {
        "*": f"({_tame('{0}')} * {_tame('{1}')})",
        "/": _DIVISION.replace("{1} <> 0", "abs({1}) >= 1e-150")
        .replace("{1} = 0", "abs({1}) < 1e-150")
        .replace("QUOTIENT", f"{_tame('{0}')} / {_tame('{1}')}"),
        "parse_number": _PARSE_NUMBER.replace(
            "IS_DOUBLE", "pg_typeof({0}) = CAST('double precision' AS regtype)"
        ),
        # Unlike a cast to text, JSON has ISO 8601 under every DateStyle.
        "iso_text": "nullif(trim(to_jsonb({0}) #>> CAST(ARRAY[] AS TEXT[]), PADDING), '')",
    },
    "duckdb": {"parse_number": _PARSE_NUMBER.replace("IS_DOUBLE", "typeof({0}) = 'DOUBLE'")},
    "sqlite": {
        "least": "min({0}, {1})",
        "greatest": "max({0}, {1})",
        "defined": "{0}",
        "parse_number": (
            "CASE WHEN CAST({0} AS REAL) = {0} THEN CAST({0} AS REAL) "
            "WHEN lower({1}) NOT IN (MISSING_WORDS) THEN INF END"
        ),
    },
}


def as_sql(tree: Expression, request: ExportRequest, known_columns: Collection[str]) -> str:
    """Return a SELECT of the table's columns and the prediction.

    `known_columns` are those of the training table, which the table is likely to have too.
    """
    dialect = request.dialect
    assert dialect is not None
    source = ".".join(map(quote_identifier, request.table_path))
    # The digest keeps the steps' names apart from those of any table and its columns.
    digest = hashlib.sha256(repr([source, *known_columns]).encode()).hexdigest()[:8]
    printer = _Sql(tree, dialect, f"_lw{digest}_")
    require_distinct_names(printer.inputs, known_columns, dialect)
    if dialect == "duckdb":  # It would reorder the rows of a correlated subquery.
        columns, answer, rows = _write_steps_as_columns(printer, source)
    else:
        columns, answer, rows = "t.*", _write_steps_as_subquery(printer), source

    output_name = request.output_column or DEFAULT_OUTPUT_COLUMN
    output = quote_identifier(output_name)
    known_identifiers = {normalize_identifier(name, dialect) for name in known_columns}
    is_taken = normalize_identifier(output_name, dialect) in known_identifiers
    if is_taken and dialect != "postgres":
        # These keep the first of a subquery's equal names, and add a suffix to the later one.
        return f"SELECT * FROM (SELECT {answer} AS {output}, {columns}\nFROM {rows} AS t) AS t\n"
    if is_taken and not request.output_column:
        detail = f"The training table has a column {output_name!r}. Set output_column."
        raise InvalidError("not_exportable", detail)
    return (
        f"SELECT {columns}, {answer} AS {output}\nFROM {rows} AS t\n"
        "-- An ambiguous name here means that the table has it too: export with output_column.\n"
        f"WHERE NOT EXISTS (SELECT {output} FROM {source} AS t, (SELECT 0 AS {output}) AS u "
        "WHERE FALSE)\n"
    )


def _write_steps_as_subquery(printer: _Sql) -> str:
    """Return the answer as an expression that computes its steps for each row."""
    layers = printer.list_layers(STEPS_PER_BATCH)
    if not layers:
        return printer.answer.text
    # OFFSET keeps the planner from putting each step back wherever it is used.
    fence = "LIMIT -1 OFFSET 0" if printer.dialect == "sqlite" else "OFFSET 0"
    selects = []
    source = ""
    for number, (carried, names) in enumerate(layers, start=1):
        columns = [*carried, *(f"{printer.steps[name].text} AS {name}" for name in names)]
        if len(columns) > MAX_SELECT_ENTRIES[printer.dialect]:
            detail = (
                f"This model needs {len(columns):,} values in one SELECT, and {printer.dialect} "
                f"allows {MAX_SELECT_ENTRIES[printer.dialect]:,}. Use dialect duckdb, or a bundle."
            )
            raise InvalidError("not_exportable", detail)
        layer = f"{printer.prefix}step{number}"
        selects.append(f"{layer} AS (SELECT\n    {_lines(columns)}\n  {source} {fence})")
        source = f"FROM {layer}"
    return f"(\n  WITH {_lines(selects, 2)}\n  SELECT {printer.answer.text}\n  {source}\n)"


def _write_steps_as_columns(printer: _Sql, source: str) -> tuple[str, str, str]:
    """Return the select list of the table's own columns, the answer, and what they select from."""
    selects = []
    for number, (_, names) in enumerate(printer.list_layers(len(printer.steps)), start=1):
        columns = [f"{printer.steps[name].text} AS {name}" for name in names]
        layer = f"{printer.prefix}step{number}"
        selects.append(f"{layer} AS (SELECT *,\n    {_lines(columns)}\n  FROM {source} AS t)")
        source = layer
    if not selects:
        return "*", printer.answer.text, source
    rows = f"(\n  WITH {_lines(selects, 2)}\n  SELECT * FROM {source}\n)"
    return f"* EXCLUDE ({', '.join(printer.steps)})", printer.answer.text, rows


def _lines(texts: list[str], indent: int = 4) -> str:
    return (",\n" + " " * indent).join(texts)


class _Sql(Printer):
    def __init__(self, root: Expression, dialect: Dialect, prefix: str) -> None:
        self.dialect = dialect
        self.prefix = prefix
        words = {
            "INF": self._number(math.inf),
            "IS_INSTANT": _IS_INSTANT[dialect],
            "MISSING_WORDS": ", ".join(map(self._text, sorted(MISSING_WORDS))),
            "PADDING": self._text(_PADDING),
        }
        self.templates = {
            name: re.sub("|".join(words), lambda word: words[word[0]], text)
            for name, text in (_TEMPLATES | _OWN[dialect]).items()
        }
        super().__init__(root)

    def expand(self, node: Expression) -> Expression:
        match node:
            case Call("number", (column,)):
                return build_call("parse_number", column, build_call("text", column))
            case Call("seconds" | "zoned" | "utc_offset" as function, (Variable() as column,)):
                return build_timestamp_readers(column)[function]
        return node

    def template(self, node: Call) -> str:
        """An ordinary constant takes nothing out of range."""
        last = node.operands[-1]
        is_plain = isinstance(last, Numeral) and 1e-20 < abs(last.value) < 1e20
        if node.function in ("*", "/") and is_plain:
            return f"({{0}} {node.function} {{1}})"
        return super().template(node)

    def literal(self, leaf: Numeral | String | Variable) -> str:
        if isinstance(leaf, Variable):
            return f"t.{quote_identifier(leaf.name)}"
        return self._text(leaf.text) if isinstance(leaf, String) else self._number(leaf.value)

    def lookup(self, node: Expression, key: str, if_null: str, otherwise: str, *values: str) -> str:
        branches = [f"WHEN {key} IS NULL THEN {if_null}"]
        for case, value in zip(node.operands[3:], values, strict=True):
            keys = [self.literal(k) for k in case.operands[1:] if isinstance(k, Numeral | String)]
            branches.append(f"WHEN {key} IN ({', '.join(keys)}) THEN {value}")
        gap = "\n      " if values[2:] else " "
        return f"CAST(CASE {gap.join(branches)} ELSE {otherwise} END AS {REAL})"

    def list_layers(self, batch_size: int) -> list[tuple[list[str], list[str]]]:
        """Return for each subquery the steps that it passes on, and those that it computes.

        Steps are in the order of their use. Each batch of them starts after the one before it has
        ended, so that few are alive at once.
        """
        computed_in: dict[str, int] = {}
        layer_count = 0
        for batch in batched(self.steps.items(), max(batch_size, 1), strict=False):
            start = layer_count
            for name, code in batch:
                computed_in[name] = max([start, *(computed_in[need] + 1 for need in code.needs)])
                layer_count = max(layer_count, computed_in[name] + 1)
        last_use = dict.fromkeys(self.answer.needs, layer_count)
        for name, code in self.steps.items():
            for need in code.needs:
                last_use[need] = max(last_use.get(need, 0), computed_in[name])
        layers: list[tuple[list[str], list[str]]] = [([], []) for _ in range(layer_count)]
        for name, index in computed_in.items():
            layers[index][1].append(name)
            for carried, _ in layers[index + 1 : last_use[name]]:
                carried.append(name)
        return layers

    def _number(self, value: float) -> str:
        if math.isnan(value):
            return f"CAST(NULL AS {REAL})"
        text = repr(abs(value)) + "e0" * ("e" not in repr(value))
        if math.isinf(value):
            text = "9e999" if self.dialect == "sqlite" else f"CAST('Infinity' AS {REAL})"
        return f"(-{text})" if value < 0 else text

    def _text(self, text: str) -> str:
        """Whether a backslash escapes is a server's setting, so it goes by its number."""
        function, parts = "char" if self.dialect == "sqlite" else "chr", _SPECIAL.split(text)
        if "\0" in text and self.dialect == "postgres":  # Whose texts cannot hold one
            return "NULL"
        pieces = [
            f"{function}({ord(part)})" if at % 2 else "'" + part.replace("'", "''") + "'"
            for at, part in enumerate(parts)
            if part
        ]
        return " || ".join(pieces) or "''"
