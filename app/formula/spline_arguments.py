"""Parse the arguments of `ns`: its degrees of freedom, knots and boundary knots, as in R."""

import math
from collections.abc import Callable

from app.formula import splines
from app.formula.nodes import Expression
from app.formula.terms import Factor
from app.formula.tokens import TokenStream

_USAGE_HINT = "Write ns(x, 3), ns(x, knots=c(3, 6)) or ns(x, 3, Boundary.knots=c(1, 9))."


def parse_spline_arguments(
    tokens: TokenStream, expression: Expression, parse_df: Callable[[], int]
) -> Factor:
    """Parse the arguments of `ns` after the first. As in R, `knots` overrides `df`."""
    df = 0
    knot_arguments: dict[str, tuple[float, ...]] = {}
    while tokens.accept(","):
        token = tokens.accept("name")
        keyword = token.text if token else "df"
        if token:
            if keyword not in ("df", "knots", "Boundary.knots") or keyword in knot_arguments:
                reason = f"ns takes df, knots and Boundary.knots, each once. {_USAGE_HINT}"
                raise tokens.build_error(reason, token.position)
            tokens.require(f"= after {keyword}", "=")
        if keyword != "df":
            knot_arguments[keyword] = _parse_knots(tokens)
        elif df:
            raise tokens.build_error(f"ns takes one df. {_USAGE_HINT}")
        else:
            df = parse_df()
    interior = knot_arguments.get("knots", ())
    boundary = knot_arguments.get("Boundary.knots", ())
    if not (df or knot_arguments):
        raise tokens.build_error(f"expected a comma and the df. {_USAGE_HINT}")
    if boundary and len(boundary) != 2:
        raise tokens.build_error(f"Boundary.knots takes two numbers. {_USAGE_HINT}")
    if len(interior) >= splines.MAX_SIZE:
        raise tokens.build_error(f"ns takes at most {splines.MAX_SIZE - 1} knots.")
    column_count = len(interior) + 1 if interior else (df or 1)
    return Factor(expression, "ns", column_count, knots=interior, boundary_knots=boundary)


def _parse_knots(tokens: TokenStream) -> tuple[float, ...]:
    """Parse a number, c(...) or [...], and return the distinct numbers in ascending order."""
    position = tokens.next.position
    if tokens.next.is_name("c"):
        tokens.consume()
    opening = tokens.accept("(", "[")
    values = [_parse_number(tokens)]
    if opening:
        while tokens.accept(","):
            values.append(_parse_number(tokens))
        tokens.require("a closing bracket", ")" if opening.kind == "(" else "]")
    if len(set(values)) < len(values) or not all(map(math.isfinite, values)):
        raise tokens.build_error("knots must be distinct, finite numbers.", position)
    return tuple(sorted(values))


def _parse_number(tokens: TokenStream) -> float:
    sign = -1 if tokens.accept("-") else 1
    token = tokens.accept("number")
    if token is None:
        raise tokens.build_error(f"a knot must be a number. {_USAGE_HINT}")
    return sign * float(token.text)
