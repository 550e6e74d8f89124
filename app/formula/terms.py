"""A parsed formula: a response, and terms that are products of factors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from app.data.names import format_number_label
from app.formula.bases import RAW_POLY
from app.formula.expressions import quote_literal, quote_name, render_expression
from app.formula.inversion import invert_expression
from app.formula.nodes import Expression, Variable, get_column_name, list_variables

CATEGORICAL_WRAPPERS = ("C", "factor", "levels")
"""The wrappers that make a factor categorical. `levels` is one-hot, with no reference level."""


class Factor(NamedTuple):
    """One multiplicand of a term, numeric or categorical, as in patsy.

    Attributes
    ----------
    wrapper : the outermost function, if it is a categorical wrapper, a basis or `offset`.
    degree : the number of columns of a basis, or else 0.
    reference : the reference level, if the formula specifies one.
    knots, boundary_knots : those of a spline. They are empty unless the formula specifies them.
    """

    expression: Expression
    wrapper: str | None = None
    degree: int = 0
    reference: str | None = None
    knots: tuple[float, ...] = ()
    boundary_knots: tuple[float, ...] = ()

    @classmethod
    def from_column(cls, column: str) -> Factor:
        """Build the factor that is `column`, untransformed."""
        return cls(Variable(column))

    @property
    def column(self) -> str | None:
        """The column's name if the expression is a single variable, or else None."""
        return get_column_name(self.expression)

    @property
    def name(self) -> str:
        """The factor's text in coefficient names, which omits the reference level."""
        factor = self if self.reference is None else self._replace(reference=None)
        return factor.render(str)

    @property
    def key(self) -> str:
        """The key under which a categorical factor's levels are stored."""
        return render_expression(self.expression)

    def render(self, format_name: Callable[[str], str]) -> str:
        """Return the factor in formula syntax, applying `format_name` to column names."""
        text = render_expression(self.expression, format_name)
        if self.wrapper == RAW_POLY:
            return f"poly({text}, {self.degree}, raw=TRUE)"
        if self.degree:
            size = _render_knots("knots", self.knots) if self.knots else str(self.degree)
            arguments = [text, size]
            if self.boundary_knots:
                arguments.append(_render_knots("Boundary.knots", self.boundary_knots))
            return f"{self.wrapper}({', '.join(arguments)})"
        if self.reference is not None:
            text += ", ref=" + quote_literal(self.reference, '"')
        return f"{self.wrapper}({text})" if self.wrapper else text


def _render_knots(keyword: str, knots: Iterable[float]) -> str:
    return f"{keyword}=c({', '.join(map(format_number_label, knots))})"


Term = tuple[Factor, ...]


def format_term_name(term: Term) -> str:
    """Return the names of the term's factors, joined by colons."""
    return ":".join(factor.name for factor in term)


def list_term_variables(term: Iterable[Factor]) -> list[str]:
    """Return the distinct column names in `term`, in order of first occurrence."""
    return list_variables(*(factor.expression for factor in term))


@dataclass(frozen=True)
class Formula:
    """A model formula, expanded into terms.

    Attributes
    ----------
    absorbed : the fixed effects. Each has one level per combination of its expressions' values.
    is_signed : whether the response raises negative values to a power, and so is not invertible.
    """

    response: Factor
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    absorbed: tuple[tuple[Expression, ...], ...] = ()
    is_signed: bool = False

    @cached_property
    def targets(self) -> list[str]:
        """The columns that the response reads."""
        return list_variables(self.response.expression)

    @cached_property
    def outcome(self) -> Expression:
        """The predicted quantity: an invertible response's column, or else the response."""
        response = self.response.expression
        if invert_expression(response) and not self.is_signed:
            return Variable(self.targets[0])
        return response

    @cached_property
    def target(self) -> str:
        """The text of `outcome`."""
        return render_expression(self.outcome)

    @cached_property
    def factors(self) -> list[Factor]:
        """The distinct factors of all terms, in order of first occurrence."""
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that the terms and offsets read."""
        return list_term_variables([*self.factors, *self.offsets])

    def __str__(self) -> str:
        summands = [] if self.intercept else ["0"]
        for term in self.terms:
            summands.append(":".join(factor.render(quote_name) for factor in term))
        summands += [offset.render(quote_name) for offset in self.offsets]
        right_side = " + ".join(summands) or "1"
        fixed_effects = " + ".join(
            "^".join(render_expression(expression, quote_name) for expression in effect)
            for effect in self.absorbed
        )
        if fixed_effects:
            right_side += f" | {fixed_effects}"
        return f"{self.response.render(quote_name)} ~ {right_side}"
