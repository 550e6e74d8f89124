"""Parse one factor of a term: a column, or a function of an expression in columns."""

from functools import partial

from app.errors import InvalidError
from app.formula.bases import BASES, RAW_POLY
from app.formula.expression_parser import ExpressionParser
from app.formula.expressions import quote_literal, quote_name, render_expression
from app.formula.function_aliases import UNSUPPORTED_FUNCTION_HINTS, resolve_alias
from app.formula.nodes import Expression, list_variables
from app.formula.spline_arguments import parse_spline_arguments
from app.formula.terms import CATEGORICAL_WRAPPERS, Factor
from app.formula.tokens import Token


class FactorParser(ExpressionParser):
    """Extend the expression grammar with wrappers: bases, categorical codings and `offset`."""

    def parse_factor(self) -> Factor:
        """Parse one factor. The limit on operations applies to each factor separately."""
        self.operation_count = 0
        token = self.tokens.require("a column or a function", "name", "backticked")
        factor = self._parse_wrapper(token) or Factor(self.parse_identifier(token))
        if not list_variables(factor.expression):
            raise self.tokens.build_error("this term uses no column.", token.position)
        return factor

    def parse_positive_integer(self, description: str, maximum: int) -> int:
        """Parse an integer from 1 to `maximum`. Error messages refer to it by `description`."""
        token = self.tokens.require(description, "number")
        value = float(token.text)
        if not (1 <= value <= maximum and value.is_integer()):
            reason = f"{description} must be a whole number from 1 to {maximum}."
            raise self.tokens.build_error(reason, token.position)
        return int(value)

    def _parse_wrapper(self, token: Token) -> Factor | None:
        """Parse the call that starts with `token`, or return None if it is not a wrapper's."""
        tokens = self.tokens
        name = resolve_alias(token.text)
        is_wrapper = token.kind == "name" and name in (*BASES, *CATEGORICAL_WRAPPERS, "offset")
        if not (is_wrapper and tokens.accept("(")):
            return None
        with tokens.limit_nesting():
            if name in BASES:
                factor = self._parse_basis(name)
            elif name == "offset":
                factor = Factor(self.parse_expression(), name)
            else:
                factor = self._parse_categorical(name, token.text)
        tokens.require("a closing bracket", ")")
        return factor

    def _parse_basis(self, name: str) -> Factor:
        expression = self.parse_expression()
        basis = BASES[name]
        if name == "ns":
            parse_df = partial(self.parse_positive_integer, "the df", basis.MAX_SIZE)
            return parse_spline_arguments(self.tokens, expression, parse_df)
        self.tokens.require(f"a comma and the {basis.SIZE}, as in {name}(x, 3)", ",")
        self._accept_keyword(basis.SIZE)
        if self.tokens.next.kind == "name":
            reason = f"{name} takes only its {basis.SIZE}, as in {name}(x, 3)."
            raise self.tokens.build_error(reason)
        size = self.parse_positive_integer(f"the {basis.SIZE}", basis.MAX_SIZE)
        if name == "poly" and self.tokens.accept(",") and self._parse_raw_flag():
            return Factor(expression, RAW_POLY, size)
        return Factor(expression, name, size)

    def _parse_raw_flag(self) -> bool:
        """Parse the argument raw=TRUE or raw=FALSE of `poly`, and return its value."""
        position = self.tokens.next.position
        if self._accept_keyword("raw"):
            value = resolve_alias(self.tokens.consume().text)
            if value in ("TRUE", "T", "FALSE", "F"):
                return value in ("TRUE", "T")
        raise self.tokens.build_error("expected raw=TRUE.", position)

    def _parse_categorical(self, name: str, alias: str) -> Factor:
        """Parse the arguments of the categorical wrapper `name`, written as `alias`."""
        tokens = self.tokens
        is_relevel = alias == "relevel"
        if is_relevel:
            # R's relevel takes factor(x) as well as x.
            inner = self.parse_factor()
            expression = inner.expression
            if inner.wrapper in ("C", "factor"):
                name = inner.wrapper
        else:
            expression = self.parse_expression()
        if not tokens.accept(","):
            return Factor(expression, name)
        if alias == "i" and not tokens.next.is_name("ref"):
            raise self._build_interaction_error(expression)
        if tokens.next.is_name("Treatment"):
            return Factor(expression, name, reference=self._parse_treatment())
        if not (self._accept_keyword("ref") or is_relevel):
            hint = UNSUPPORTED_FUNCTION_HINTS.get(tokens.next.text, "")
            raise tokens.build_error(f'expected ref="level". {hint}'.strip())
        return Factor(expression, name, reference=self._parse_level())

    def _parse_treatment(self) -> str | None:
        """Parse patsy's Treatment(reference=level), and return the level if there is one."""
        tokens = self.tokens
        tokens.consume()
        if not tokens.accept("(") or tokens.accept(")"):
            return None
        self._accept_keyword("reference")
        reference = self._parse_level()
        tokens.require("a closing bracket", ")")
        return reference

    def _build_interaction_error(self, period: Expression) -> InvalidError:
        """Parse the rest of fixest's i(period, variable, ref=level), and suggest its equivalent."""
        tokens = self.tokens
        position = tokens.next.position
        self._accept_keyword("var")
        variable = render_expression(self.parse_expression(), quote_name)
        arguments = render_expression(period, quote_name)
        if tokens.accept(","):
            self._accept_keyword("ref")
            arguments += ", ref=" + quote_literal(self._parse_level(), '"')
        reason = f"i() takes no second variable. Write {variable}:C({arguments})."
        return tokens.build_error(reason, position)

    def _parse_level(self) -> str:
        sign = "-" if self.tokens.accept("-") else ""
        return sign + self.tokens.require("a level in quotes", "string", "number").text

    def _accept_keyword(self, keyword: str) -> bool:
        """Consume `keyword=` if the next token is `keyword`, and return whether it was."""
        if not self.tokens.next.is_name(keyword):
            return False
        self.tokens.consume()
        self.tokens.require(f"= after {keyword}", "=")
        return True
