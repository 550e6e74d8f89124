"""Parse a formula in Wilkinson-Rogers notation, and expand it into terms as R does."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce

from app.errors import InvalidError
from app.formula.expressions import quote_name
from app.formula.factors import FactorParser
from app.formula.nodes import Expression, list_variables
from app.formula.terms import Factor, Formula, Term
from app.formula.tokens import Token, TokenStream

MAX_FIXED_EFFECT_COLUMNS = 8
MAX_INTERACTION_ORDER = 1_000
MAX_EXPANSION_STEPS = 1_000_000
"""Bounds the cost of expanding a formula, even if most of its terms cancel."""

DotExpander = Callable[[list[str]], Sequence[str]]
"""Returns the columns that `.` stands for, given those of the response."""
NestingCallback = Callable[[Factor], object]
"""Receives each factor to the left of a `/`, where division may have been intended."""
_TermMasks = dict[int, None]
"""An ordered set of terms. Each term is a bit mask over the indices of its factors."""


@dataclass
class _TermSet:
    """The value of a subformula. `intercept` is None unless it specifies 0 or 1."""

    masks: _TermMasks = field(default_factory=dict)
    intercept: bool | None = None


def parse_formula(
    text: str,
    columns: Collection[str],
    expand_dot: DotExpander,
    max_terms: int,
    on_nesting: NestingCallback = id,
) -> Formula:
    """Parse `text`, of the form `response ~ terms | fixed effects`, over the given `columns`."""
    return _FormulaParser(text, columns, expand_dot, max_terms, on_nesting).parse()


class _FormulaParser:
    """A recursive-descent parser. From lowest to highest precedence: `+ -`, `* /`, `:`, `^`."""

    def __init__(
        self,
        text: str,
        columns: Collection[str],
        expand_dot: DotExpander,
        max_terms: int,
        on_nesting: NestingCallback,
    ) -> None:
        self.tokens = TokenStream(text)
        self.factor_parser = FactorParser(self.tokens, columns)
        self.expand_dot = expand_dot
        self.on_nesting = on_nesting
        self.max_terms = max_terms
        # `.` may exceed `max_terms` until columns are subtracted from it.
        self.max_intermediate_terms = max(max_terms, len(columns))
        self.factor_indices: dict[Factor, int] = {}
        self.dot_masks: _TermMasks | None = None
        self.step_count = 0
        self.response = self._parse_response()

    def parse(self) -> Formula:
        """Parse everything after the response. As in R, terms are sorted by interaction order."""
        self.tokens.require("~", "~")
        right_side = self._parse_sum()
        fixed_effects = self._parse_fixed_effects() if self.tokens.accept("|") else ()
        end = self.tokens.require("+ or the end", "end")
        if len(right_side.masks) > self.max_terms:
            raise self._build_term_limit_error(end)
        all_terms = self._decode_terms(sorted(right_side.masks, key=int.bit_count))
        offset_terms = [
            term for term in all_terms if any(factor.wrapper == "offset" for factor in term)
        ]
        if any(len(term) > 1 for term in offset_terms):
            raise self.tokens.build_error("an offset can be added, but not crossed.", end.position)
        excluded_terms = list(offset_terms)
        if self.dot_masks:
            # `.` includes the column of a fixed effect, which would be aliased with that effect.
            excluded_terms += [(Factor(effect[0]),) for effect in fixed_effects if len(effect) == 1]
        terms = tuple(term for term in all_terms if term not in excluded_terms)
        has_intercept = right_side.intercept is not False or bool(fixed_effects)
        if not (terms or has_intercept):
            raise self.tokens.build_error("the model has no terms and no intercept.", end.position)
        offsets = tuple(term[0] for term in offset_terms)
        return Formula(self.response, terms, has_intercept, offsets, fixed_effects)

    def _parse_response(self) -> Factor:
        position = self.tokens.next.position
        expression = self.factor_parser.parse_expression()
        if not list_variables(expression):
            raise self.tokens.build_error("the left side uses no column.", position)
        return Factor(expression)

    def _parse_fixed_effects(self) -> tuple[tuple[Expression, ...], ...]:
        """Parse the effects after `|`. `+` separates them; `^` and `:` combine their columns."""
        tokens = self.tokens
        effects: list[list[Expression]] = [[]]
        while True:
            position = tokens.next.position
            factor = self.factor_parser.parse_factor()
            effects[-1].append(factor.expression)
            if factor.wrapper not in (None, "C", "factor") or tokens.next.kind == "[":
                hint = "For a slope per level, write x:g before the |."
                raise tokens.build_error(f"a fixed effect is a column. {hint}", position)
            if sum(map(len, effects)) > MAX_FIXED_EFFECT_COLUMNS:
                reason = f"fixed effects may name {MAX_FIXED_EFFECT_COLUMNS} columns at most."
                raise tokens.build_error(reason, position)
            if tokens.accept("+"):
                effects.append([])
            elif tokens.next.kind == "|":
                raise tokens.build_error("there are no instrumental variables.")
            elif not tokens.accept("^", ":"):
                return tuple(dict.fromkeys(map(tuple, effects)))

    def _parse_sum(self) -> _TermSet:
        result = _TermSet()
        sign = self.tokens.accept("+", "-")
        while True:
            is_addition = sign is None or sign.kind == "+"
            token = self.tokens.next
            operand = self._parse_product()
            self._count_steps(len(operand.masks), token)
            if is_addition:
                self._add_terms(result.masks, operand.masks, token)
            else:
                for mask in operand.masks:
                    result.masks.pop(mask, None)
            if operand.intercept is not None:
                result.intercept = operand.intercept if is_addition else not operand.intercept
            sign = self.tokens.accept("+", "-")
            if sign is None:
                return result

    def _parse_product(self) -> _TermSet:
        """Parse crossing and nesting: a*b is a + b + a:b, and a/b is a + a:b."""
        left = self._parse_interaction()
        while token := self.tokens.accept("*", "/"):
            right = self._parse_interaction()
            if token.kind == "*":
                added_masks = [*right.masks, *self._cross(left, right, token).masks]
            else:
                # The right operand is nested within all the factors of the left one.
                outer_mask = reduce(operator.or_, left.masks, 0)
                [outer_term] = self._decode_terms([outer_mask])
                for factor in outer_term:
                    self.on_nesting(factor)
                outer = _TermSet({outer_mask: None}, left.intercept)
                added_masks = list(self._cross(outer, right, token).masks)
            left = _TermSet(dict(left.masks))
            self._add_terms(left.masks, added_masks, token)
        return left

    def _parse_interaction(self) -> _TermSet:
        left = self._parse_power()
        while token := self.tokens.accept(":", "%in%"):
            left = self._cross(left, self._parse_power(), token)
        return left

    def _parse_power(self) -> _TermSet:
        """Parse (a + b + c)^k, which expands to all interactions up to order k."""
        base = self._parse_atom()
        token = self.tokens.accept("^")
        if token is None:
            return base
        order = self.factor_parser.parse_positive_integer("a power", MAX_INTERACTION_ORDER)
        if len(base.masks) == 1:
            [term] = self._decode_terms(base.masks)
            base_text = " * ".join(factor.render(quote_name) for factor in term)
            if " * " in base_text:
                base_text = f"({base_text})"
            raise self.tokens.build_error(
                "^ crosses terms, and does nothing to a single one. For a power, write "
                f"I({base_text}^{order}).",
                token.position,
            )
        result = base
        for _ in range(min(order, len(base.masks)) - 1):
            result = self._cross(base, result, token)
        return result

    def _parse_atom(self) -> _TermSet:
        tokens = self.tokens
        if tokens.accept("("):
            with tokens.limit_nesting():
                inner = self._parse_sum()
            tokens.require("a closing bracket", ")")
            return inner
        if token := tokens.accept("number"):
            if token.text not in ("0", "1") or tokens.next.kind == "name":
                raise tokens.build_error(
                    "the only numbers here are 0 and 1. Put arithmetic inside I(), and a name "
                    "that starts with a digit in `backticks`.",
                    token.position,
                )
            return _TermSet(intercept=token.text == "1")
        if tokens.accept("."):
            if self.dot_masks is None:
                names = self.expand_dot(list_variables(self.response.expression))
                self.dot_masks = {
                    self._register_factor(Factor.from_column(name)): None for name in names
                }
            return _TermSet(self.dot_masks)
        mask = self._register_factor(self.factor_parser.parse_factor())
        return _TermSet({mask: None})

    def _register_factor(self, factor: Factor) -> int:
        """Return the bit mask of `factor`, assigning the next bit if it is new."""
        if len(self.factor_indices) > 2 * self.max_intermediate_terms:
            raise self._build_term_limit_error(self.tokens.next)
        index = self.factor_indices.setdefault(factor, len(self.factor_indices))
        return 1 << index

    def _decode_terms(self, masks: Iterable[int]) -> list[Term]:
        factors = list(self.factor_indices)
        return [tuple(factors[index] for index in _iter_set_bits(mask)) for mask in masks]

    def _cross(self, left: _TermSet, right: _TermSet, token: Token) -> _TermSet:
        """Return the interaction of each term of `left` with each term of `right`."""
        if left.intercept is not None or right.intercept is not None:
            reason = "0 and 1 can be added or taken away, but not crossed."
            raise self.tokens.build_error(reason, token.position)
        self._count_steps(len(left.masks) * len(right.masks), token)
        masks = (left_mask | right_mask for left_mask in left.masks for right_mask in right.masks)
        result = _TermSet()
        self._add_terms(result.masks, masks, token)
        return result

    def _add_terms(self, destination: _TermMasks, masks: Iterable[int], token: Token) -> None:
        for mask in masks:
            destination[mask] = None
            if len(destination) > self.max_intermediate_terms:
                raise self._build_term_limit_error(token)

    def _count_steps(self, step_count: int, token: Token) -> None:
        self.step_count += step_count
        if self.step_count > MAX_EXPANSION_STEPS:
            raise self._build_term_limit_error(token)

    def _build_term_limit_error(self, token: Token) -> InvalidError:
        reason = f"it expands to more than {self.max_terms:,} terms (LEASTWISE_MAX_DESIGN_WIDTH)."
        return self.tokens.build_error(reason, token.position, "too_many_terms")


def _iter_set_bits(mask: int) -> Iterator[int]:
    """Yield the indices of the set bits of `mask`, in ascending order."""
    while mask:
        lowest_bit = mask & -mask
        yield lowest_bit.bit_length() - 1
        mask ^= lowest_bit
