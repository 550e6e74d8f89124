"""Assign design columns to terms by treatment coding, following R's rules for contrasts."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import product

from app.data.names import quote, quote_all
from app.errors import InvalidError
from app.formula.levels import UNSEEN_CODE, Levels
from app.formula.terms import Factor, Formula, Term, format_term_name, list_term_variables


@dataclass(frozen=True, slots=True)
class CodedTerm:
    """A term with its design columns.

    Attributes
    ----------
    codes : for each factor, the codes of the levels that have a column, or None if it is numeric.
    start : the index of the term's first column in [1 X y].
    names : the name of each column.
    indicates : for a missing-value indicator, which has no factors, the name of its input.
    """

    name: str
    term: Term
    codes: list[list[int] | None]
    start: int
    names: list[str]
    indicates: str | None = None

    @property
    def columns(self) -> range:
        """The indices of the term's columns in [1 X y]."""
        return range(self.start, self.start + len(self.names))

    @property
    def inputs(self) -> list[str]:
        """The names of the input columns that the term reads."""
        return [self.indicates] if self.indicates else list_term_variables(self.term)


def assign_design_columns(
    formula: Formula,
    get_levels: Callable[[Factor], Levels | None],
    max_width: float,
    spanned_margins: Collection[str] = (),
) -> list[CodedTerm]:
    """Assign design columns to the terms of `formula`, using treatment contrasts.

    A categorical factor drops its reference level if its margin, the rest of its term, is already
    in the model: within an earlier term, or as one of the `spanned_margins`. Without an intercept,
    the first such factor keeps every level, so that the design spans the constant.
    """
    coded_terms: list[CodedTerm] = []
    start = 1
    needs_constant = not formula.intercept
    for index, term in enumerate(formula.terms):
        factor_codes: list[list[int] | None] = []
        factor_column_names: list[list[str]] = []
        for factor, margin in zip(term, list_margins(term), strict=True):
            levels = get_levels(factor)
            name = factor.name
            if levels is None:
                basis_names = [f"{name}[{number}]" for number in range(1, factor.degree + 1)]
                factor_codes.append(None)
                factor_column_names.append(basis_names or [name])
                continue
            codes = _order_level_codes(factor, levels)
            is_spanned = _is_margin_spanned(margin, formula.terms[:index], spanned_margins)
            if is_spanned and factor.wrapper != "levels":
                if not needs_constant and len(codes) > 1:
                    codes = codes[1:]
                needs_constant = False
            factor_codes.append(codes)
            factor_column_names.append([f"{name}[{levels.names[code]}]" for code in codes])
        width = math.prod(map(len, factor_column_names))
        if start - 1 + width > max_width:
            raise build_design_width_error(max_width, format_term_name(term))
        # Reversed twice, so that the first factor varies fastest.
        column_names = [":".join(names[::-1]) for names in product(*factor_column_names[::-1])]
        coded_terms.append(
            CodedTerm(format_term_name(term), term, factor_codes, start, column_names)
        )
        start += width
    return coded_terms


def list_margins(term: Term) -> list[Term]:
    """Return, for each factor of `term`, the term without that factor."""
    return [term[:index] + term[index + 1 :] for index in range(len(term))]


def build_design_width_error(max_width: float, name: str) -> InvalidError:
    """Build the error for the term `name`, with which the design exceeds `max_width` columns."""
    return InvalidError(
        "too_many_terms",
        f"With {quote(name)} the design has more than {max_width:,} columns "
        "(LEASTWISE_MAX_DESIGN_WIDTH). Use fewer terms, or absorb a category as in y ~ x | g.",
    )


def _is_margin_spanned(
    margin: Term, earlier_terms: Sequence[Term], spanned_margins: Collection[str]
) -> bool:
    if not margin:
        return True
    factors = set(margin)
    return any(map(factors.issubset, earlier_terms)) or format_term_name(margin) in spanned_margins


def _order_level_codes(factor: Factor, levels: Levels) -> list[int]:
    """Return all level codes, with that of the reference level first."""
    reference = 0 if factor.reference is None else levels.find_code(factor.reference)
    if reference == UNSEEN_CODE:
        raise InvalidError(
            "unknown_level",
            f"{factor.name} has no level {quote(factor.reference or '')} in the training rows. "
            f"Its levels are {quote_all(levels.names)}.",
        )
    return [reference, *(code for code in range(len(levels.names)) if code != reference)]
