"""A recursive-descent parser for arithmetic and logical expressions, with R's precedence."""

import math
from collections.abc import Callable, Collection

from app.data.names import build_unknown_column_error, match_name, quote
from app.formula.bases import BASES
from app.formula.binding import STATISTICS
from app.formula.datetime_functions import DATE_PARTS
from app.formula.expressions import COMPARISONS, CONSTANTS, FUNCTIONS, OPERAND_COUNTS
from app.formula.function_aliases import UNSUPPORTED_FUNCTION_HINTS, resolve_alias
from app.formula.nodes import (
    Constant,
    Expression,
    Numeral,
    String,
    Variable,
    build_call,
    list_variables,
)
from app.formula.terms import CATEGORICAL_WRAPPERS
from app.formula.tokens import Token, TokenStream

MAX_OPERATIONS = 100
MAX_CHOICES = 1_000
_PYTHON_OPERATORS = {"and": "&", "or": "|", "not": "!", "in": "%in%"}
_DATE_CASTS = ("as.Date", "Timestamp", "to_datetime")
_CASTS = ("as.numeric", "as.double", "float", *_DATE_CASTS)


def parse_expression(
    text: str, columns: Collection[str], subject: str, *, allows_is_na: bool = False
) -> Expression:
    """Parse all of `text` as an expression that uses at least one of `columns`.

    `subject` describes the text in error messages. Set `allows_is_na` if the expression is
    evaluated on rows with missing values.
    """
    tokens = TokenStream(text, subject)
    expression = ExpressionParser(tokens, columns, allows_is_na=allows_is_na).parse_expression()
    tokens.require("the end", "end")
    if not list_variables(expression):
        raise tokens.build_error("this uses no column.", 1)
    return expression


class ExpressionParser:
    """Parse expressions from a token stream.

    From lowest to highest, the precedence is: `|`, `&`, `!`, comparisons and `%in%`, `+ -`,
    `* /`, unary signs, `^`. `operation_count` is limited to MAX_OPERATIONS.
    """

    def __init__(
        self, tokens: TokenStream, columns: Collection[str], *, allows_is_na: bool = False
    ) -> None:
        self.tokens = tokens
        self.columns = columns
        self.allows_is_na = allows_is_na
        self.operation_count = 0

    def parse_expression(self) -> Expression:
        """Parse a complete expression, including logical operators."""
        return self._parse_left_associative(self._parse_conjunction, "|")

    def parse_sum(self) -> Expression:
        """Parse an arithmetic expression, stopping at a comparison or logical operator."""
        return self._parse_left_associative(self._parse_product, "+", "-")

    def parse_identifier(self, token: Token) -> Expression:
        """Parse the function call, constant or column that starts with the consumed `token`."""
        if token.kind == "name":
            name = resolve_alias(token.text)
            if self.tokens.accept("("):
                with self.tokens.limit_nesting():
                    expression = self._parse_call(name, token)
                self.tokens.require("a closing bracket", ")")
                return expression
            if name in CONSTANTS and token.text not in self.columns:
                return Constant(name)
        return self._resolve_column(token)

    def _resolve_column(self, token: Token) -> Expression:
        name = match_name(token.text, self.columns)
        if name is None:
            error = build_unknown_column_error(token.text, self.columns)
            raise self.tokens.build_error(error.detail, token.position, error.code)
        return Variable(name)

    def _parse_call(self, name: str, token: Token) -> Expression:
        """Parse the arguments of the function `name`, up to the closing parenthesis."""
        if name == "Q":
            return self._resolve_column(self.tokens.require("a column's name in quotes", "string"))
        if name in ("is.na", "notna") and self.allows_is_na:
            is_missing = build_call("is.na", self.parse_expression())
            return is_missing if name == "is.na" else build_call("!", is_missing)
        if name not in (*FUNCTIONS, *DATE_PARTS, *STATISTICS, *_CASTS, "power", "square"):
            raise self.tokens.build_error(_describe_unknown_function(name, token), token.position)
        arguments = self._parse_arguments()
        match name, arguments:
            case "log", [value, Numeral(2.0 | 10.0 as base)]:
                return build_call(f"log{base:g}", value)
            case "power", [value, exponent]:
                return build_call(
                    "I", build_call("^", _wrap_operand(value), _wrap_operand(exponent))
                )
            case "square", [value]:
                return build_call("I", build_call("^", _wrap_operand(value), 2.0))
            case _, [value] if name in _CASTS:
                if isinstance(value, String) or name in _DATE_CASTS:
                    return value
                return build_call("I", build_call("*", _wrap_operand(value), 1.0))
        valid_counts = range(2, 3) if name == "power" else OPERAND_COUNTS.get(name, range(1, 2))
        if len(arguments) not in valid_counts:
            expected = _describe_argument_count(valid_counts)
            raise self.tokens.build_error(f"{name} takes {expected}.", token.position)
        return build_call(name, *arguments)

    def _parse_arguments(self) -> list[Expression]:
        arguments = [self.parse_expression()]
        while self.tokens.accept(","):
            if self.tokens.next.is_name("base"):
                self.tokens.consume()
                self.tokens.require("= after base", "=")
            arguments.append(self.parse_expression())
        return arguments

    def _accept_operator(self, *operators: str) -> str | None:
        """Consume one of `operators`, or its Python keyword unless a column has that name."""
        token = self.tokens.next
        operator = token.kind
        if token.kind == "name" and token.text not in self.columns:
            operator = _PYTHON_OPERATORS.get(token.text, operator)
        if operator not in operators:
            return None
        self.tokens.consume()
        return operator

    def _parse_left_associative(
        self, parse_operand: Callable[[], Expression], *operators: str
    ) -> Expression:
        left = parse_operand()
        while operator := self._accept_operator(*operators):
            left = build_call(operator, left, parse_operand())
        return left

    def _count_operation(self) -> None:
        self.operation_count += 1
        if self.operation_count > MAX_OPERATIONS:
            raise self.tokens.build_error(f"a term has over {MAX_OPERATIONS} operations.")

    def _parse_conjunction(self) -> Expression:
        return self._parse_left_associative(self._parse_negation, "&")

    def _parse_negation(self) -> Expression:
        if self._accept_operator("!", "~"):
            self._count_operation()
            return build_call("!", self._parse_negation())
        return self._parse_comparison()

    def _parse_comparison(self) -> Expression:
        left = self.parse_sum()
        if self._accept_operator("%in%"):
            return build_call("%in%", left, *self._parse_choices())
        if self.tokens.next.is_name("not"):
            self.tokens.consume()
            if not self._accept_operator("%in%"):
                raise self.tokens.build_error('expected in after not, as in g not in ["a"].')
            return build_call("!", build_call("%in%", left, *self._parse_choices()))
        operator = self._accept_operator(*COMPARISONS)
        if not operator:
            return left
        comparison = build_call(operator, left, self.parse_sum())
        if self.tokens.next.kind in COMPARISONS:
            raise self.tokens.build_error("comparisons cannot be chained. Write x > 1 & x < 5.")
        return comparison

    def _parse_choices(self) -> list[Expression]:
        """Parse the list of literals after %in%: c(...), (...) or [...]."""
        tokens = self.tokens
        if tokens.next.is_name("c"):
            tokens.consume()
        opening = tokens.require('a list, such as c("a", "b")', "(", "[")
        choices = [self._parse_choice()]
        while tokens.accept(",") and len(choices) < MAX_CHOICES:
            choices.append(self._parse_choice())
        tokens.require("a closing bracket", ")" if opening.kind == "(" else "]")
        return choices

    def _parse_choice(self) -> Expression:
        sign = -1 if self.tokens.accept("-") else 1
        token = self.tokens.require("a number, or a level in quotes", "number", "string")
        if token.kind == "string":
            return String(token.text)
        return Numeral(sign * self._parse_number(token))

    def _parse_product(self) -> Expression:
        return self._parse_left_associative(self._parse_unary, "*", "/")

    def _parse_unary(self) -> Expression:
        """Parse an atom with any signs and exponents. `^` is right-associative."""
        self._count_operation()
        if sign := self.tokens.accept("-", "+"):
            operand = self._parse_unary()
            return build_call("negative", operand) if sign.kind == "-" else operand
        base = self._parse_atom()
        if self.tokens.accept("^"):
            return build_call("^", base, self._parse_unary())
        return base

    def _parse_atom(self) -> Expression:
        tokens = self.tokens
        kinds = ("name", "backticked", "number", "string", "(")
        token = tokens.require("a column or a number", *kinds)
        if token.kind == "(":
            with tokens.limit_nesting():
                inner = self.parse_expression()
            tokens.require("a closing bracket", ")")
            return build_call("(", inner)
        if token.kind == "string":
            return String(token.text)
        if token.kind == "number":
            return Numeral(self._parse_number(token))
        return self.parse_identifier(token)

    def _parse_number(self, token: Token) -> float:
        value = float(token.text)
        if math.isinf(value):
            raise self.tokens.build_error("this number is too large.", token.position)
        return value


def _wrap_operand(node: Expression) -> Expression:
    """Parenthesize `node` unless it is a leaf, a function call or already in parentheses."""
    function = node.function
    is_atom = function in ("", "(") or (function.isalnum() and function != "negative")
    return node if is_atom else build_call("(", node)


def _describe_argument_count(valid_counts: range) -> str:
    minimum = valid_counts[0]
    quantity = f"{minimum} or more" if len(valid_counts) > 1 else str(minimum)
    noun = "values" if minimum > 1 else "value"
    return f"{quantity} {noun}"


def _describe_unknown_function(name: str, token: Token) -> str:
    if name in (*BASES, *CATEGORICAL_WRAPPERS, "offset"):
        return f"{quote(token.text)} must be a whole term, outside any other function."
    supported = ", ".join([*FUNCTIONS, *DATE_PARTS, *STATISTICS, *filter(str.isalpha, BASES), "C"])
    hint = UNSUPPORTED_FUNCTION_HINTS.get(name, f"Use {supported} or offset.")
    return f"{quote(token.text)} is not allowed. {hint}"
