"""Center the numeric factors of new interactions, so that main effects stay average effects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from app.formula.bases import BASES, RAW_POLY
from app.formula.nodes import Call, build_call, unwrap_expression
from app.formula.terms import Factor, Formula, Term


def center_factor(factor: Factor) -> Factor:
    """Return a numeric factor whose columns are zero at the training mean, or on average."""
    if factor.wrapper == "ns":
        # The ns basis is zero at the minimum, whereas curve has centered columns. Being piecewise
        # linear, it needs one more column for a similar fit.
        return Factor(factor.expression, "curve", min(factor.degree + 1, BASES["curve"].MAX_SIZE))
    if factor.wrapper not in (None, RAW_POLY):
        return factor
    match unwrap_expression(factor.expression):
        case Call("scale", _) | Call("-", (_, Call("mean", _))):
            return factor
    deviation = factor.expression - build_call("mean", factor.expression)
    return factor._replace(expression=build_call("I", deviation))


@dataclass(frozen=True, slots=True)
class InteractionCentering:
    """Center the interactions that a remedy adds to `original`, or reshapes in it.

    `categories` are the categorical factors. `protected` are the factors of the terms in `focus`
    or `bounds`, whose coefficients must keep their names and meanings.
    """

    original: Formula
    categories: Collection[Factor]
    protected: Collection[Factor]

    def can_center(self, term: Term, existing_terms: Sequence[Term]) -> bool:
        """Return whether `term` can be added and centered without altering `existing_terms`."""
        if not self._has_category(term):
            return True
        return all(
            self._can_replace(factor, existing_terms)
            for factor in term
            if factor not in self.categories and center_factor(factor) != factor
        )

    def can_reshape(self, factor: Factor) -> bool:
        """Return whether a new shape for `factor` leaves each protected main effect its meaning.

        Such an effect holds where its partners are zero, and a new shape moves that point.
        """
        is_centered = factor not in self.categories and center_factor(factor) == factor
        return is_centered or not self._has_protected_partner(factor, self.original.terms)

    def center_interactions(self, formula: Formula) -> Formula:
        """Return `formula` with the numeric factors of its new interactions centered."""
        has_constant = formula.intercept or any(
            term[0] in self.categories for term in formula.terms if len(term) == 1
        )
        if not has_constant:
            return formula  # Centering would move a fit that must pass through the origin.
        new_terms = [
            term for term in formula.terms if len(term) > 1 and term not in self.original.terms
        ]
        # A category gets contrasts only if the rest of its term is in the formula too, so a factor
        # that is crossed with a category is centered in every term.
        replaced_everywhere = {
            factor
            for term in new_terms
            for factor in term
            if self._has_category(term) and self._is_shiftable(factor, formula.terms)
        }

        def center_term(term: Term) -> Term:
            is_numeric_product = term in new_terms and not self._has_category(term)
            return tuple(
                center_factor(factor)
                if factor in replaced_everywhere
                or (is_numeric_product and self._is_shiftable(factor, formula.terms))
                else factor
                for factor in term
            )

        return replace(formula, terms=tuple(dict.fromkeys(map(center_term, formula.terms))))

    def _has_category(self, term: Term) -> bool:
        return any(factor in self.categories for factor in term)

    def _is_shiftable(self, factor: Factor, terms: Sequence[Term]) -> bool:
        """Return whether adding a constant to `factor` leaves the span of `terms` unchanged."""
        if factor in self.categories or factor in self.protected:
            return False
        factor_sets = {frozenset(term) for term in terms}
        margins = [factors - {factor} for factors in factor_sets if factor in factors]
        # A spline or polynomial of x spans x itself.
        linear_parts = {
            frozenset([Factor(term[0].expression)])
            for term in terms
            if len(term) == 1 and term[0].degree
        }
        return all(margin in factor_sets | linear_parts for margin in margins if margin)

    def _can_replace(self, factor: Factor, terms: Sequence[Term]) -> bool:
        """Return whether `factor` can be centered in every one of `terms`."""
        return self._is_shiftable(factor, terms) and not self._has_protected_partner(factor, terms)

    def _has_protected_partner(self, factor: Factor, terms: Sequence[Term]) -> bool:
        partners = {partner for term in terms if factor in term for partner in term}
        return not partners.isdisjoint(self.protected)
