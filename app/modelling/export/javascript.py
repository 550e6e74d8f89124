"""A prediction as an ES module that imports nothing."""

import json
from pathlib import Path

from app.data.type_inference.words import MISSING_WORDS
from app.formula.expressions import COMPARISONS
from app.formula.nodes import Expression, Numeral, String, Variable
from app.modelling.export.printing import Printer

_READERS = ("number", "text", "seconds", "zoned")
_HELPERS = Path(__file__).with_name("helpers.mjs")
_MATH = ("log", "log1p", "log2", "log10", "sqrt", "exp", "expm1", "abs", "sin", "cos", "floor")


def as_javascript(tree: Expression, model_id: str) -> str:
    printer = _JavaScript(tree)
    columns = [printer.literal(Variable(name)) for name in printer.inputs]
    lines = [
        f"// Made by Leastwise from {model_id}.",
        "",
        "/** Takes an object of cells by column. Gives a number, or null if the row has none. */",
        "export function predict(cells) {",
        "  const row = matchColumns(cells);",
        "  if (!row) return null;",
        *(f"  const {name} = {code.text};" for name, code in printer.steps.items()),
        f"  const answer = {printer.answer.text};",
        "  return Number.isFinite(answer) ? answer : null;",
        "}",
        "",
        *(f"const {name} = new Map({entries});" for entries, name in printer.tables.items()),
        f"const COLUMNS = new Set([{', '.join(columns)}]);",
        f"const MISSING = new Set({json.dumps(sorted(MISSING_WORDS))});",
    ]
    return "\n".join([*lines, _HELPERS.read_text()])


class _JavaScript(Printer):
    prefix = "v"

    def __init__(self, root: Expression) -> None:
        self.tables: dict[str, str] = {}
        self.templates = {
            **{sign: f"({{0}} {sign} {{1}})" for sign in "+-*/"},
            **{name: f"Math.{name}({{0}})" for name in _MATH},
            **{sign: f"known({{0}}, {{1}}, {{0}} {sign} {{1}})" for sign in COMPARISONS},
            **{name: f"{name}(cell(row, {{0}}))" for name in _READERS},
            **dict.fromkeys(["pmin", "least"], "Math.min({0}, {1})"),
            **dict.fromkeys(["pmax", "greatest"], "Math.max({0}, {1})"),
            "&": "({0} === 0 || {1} === 0 ? 0 : known({0}, {1}, true))",
            "|": "({0} || {1} ? 1 : known({0}, {1}, false))",
            "!": "known({0}, 0, {0} === 0)",
            "^": "({0} === 1 ? 1 : Math.pow({0}, {1}))",
            "iso_text": "text(cell(row, {0}))",
            "utc_offset": "utcOffset(cell(row, {0}))",
            "is_instant": "+(cell(row, {0}) instanceof Date)",
            "negative": "(-{0})",
            "qlogis": "Math.log({0} / (1 - {0}))",
            "plogis": "(1 / (1 + Math.exp(-{0})))",
            "ifelse": "(Number.isNaN({0}) ? NaN : {0} ? {1} : {2})",
            "isnull": "+Number.isNaN({0})",
            "coalesce": "(Number.isNaN({0}) ? {1} : {0})",
            "within": "within({0}, {1})",
            "given": "(Number.isNaN({1}) ? NaN : {0})",
            "unless": "({0} === {1} ? NaN : {0})",
            "lower": "(Number.isNaN({0}) ? NaN : {0}.toLowerCase())",
            "defined": "{0}",
        }
        super().__init__(root)

    def literal(self, leaf: Numeral | String | Variable) -> str:
        if isinstance(leaf, Numeral):
            text = json.dumps(leaf.value)
            return f"({text})" if text.startswith("-") else text
        text = json.dumps(leaf.text if isinstance(leaf, String) else leaf.name)
        return text.replace("<", "\\u003c")  # Inside a script element, < could end it.

    def lookup(self, node: Expression, key: str, if_null: str, otherwise: str, *values: str) -> str:
        """Constants go in the table. For other values it has their places in a list."""
        cases = [case.operands for case in node.operands[3:]]
        is_constant = all(isinstance(value, Numeral) for value, *_ in cases)
        entries = [
            f"[{self.literal(each)}, {values[place] if is_constant else place}]"
            for place, (_, *keys) in enumerate(cases)
            for each in keys
            if isinstance(each, Numeral | String)
        ]
        table = self.tables.setdefault(f"[{', '.join(entries)}]", f"TABLE{len(self.tables) + 1}")
        listed = "" if is_constant else f", [{', '.join(values)}]"
        return f"lookup({key}, {table}, {if_null}, {otherwise}{listed})"
