"""Encode a frame as a block of the design matrix. Fitting and prediction share this one path."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.data.frame import Frame, Labels, Layout
from app.data.schema import Column
from app.formula.bases import BASES, Constants
from app.formula.binding import ComputedColumn
from app.formula.coding import CodedTerm, assign_design_columns, build_design_width_error
from app.formula.curve_products import MAX_BATCHED_ROWS, CurveProducts
from app.formula.datetime_functions import DATE_PARTS
from app.formula.expressions import Values, evaluate_expression, is_condition, render_expression
from app.formula.invalid_values import (
    MAX_MAGNITUDE,
    UNREADABLE_REASONS,
    InvalidValue,
    find_invalid_rows,
)
from app.formula.inversion import InverseTransform, invert_expression
from app.formula.levels import MISSING_CODE, UNSEEN_CODE, Levels, convert_to_labels
from app.formula.nodes import Expression, list_variables
from app.formula.terms import CATEGORICAL_WRAPPERS, Factor, Formula

MIN_COMPACT_WIDTH = 4
"""A categorical term with fewer design columns is always encoded as dense indicators."""


@dataclass(frozen=True, slots=True)
class EncoderState:
    """The encoder's parameters, estimated from the training rows.

    Attributes
    ----------
    levels : the levels of each categorical variable, by `Factor.key`.
    constants : the parameters of each basis expansion, by `Factor.name`.
    medians : the imputed value of each numeric input, or None if imputation is off.
    indicated : the inputs that have a missing-value indicator.
    statistics : the mean, median and standard deviation of an expression, by its text.
    spanned_margins : marginal terms that contrast coding treats as already in the model.
    """

    levels: dict[str, Levels] = field(default_factory=dict)
    constants: dict[str, Constants] = field(default_factory=dict)
    medians: dict[str, float] | None = None
    indicated: list[str] = field(default_factory=list)
    statistics: dict[str, list[float]] = field(default_factory=dict)
    spanned_margins: list[str] = field(default_factory=list)


@dataclass(slots=True)
class EncodedBlock:
    """The encoded rows of one frame.

    Attributes
    ----------
    data : shape (dense_column_count, row_count)
        The transposed design without its intercept, then the response if it was requested.
    codes : each row's level code, by `Factor.key`.
    invalid_values : the cells that make their row unusable.
    imputed : the cells that were replaced by an imputed value or a fallback level.
    offsets : shape (offset_count, row_count)
    coded : for each compact term, each row's nonzero column of [1 X y], or 0 if it has none.
    values : the columns from which expressions were evaluated, by name.
    """

    data: Floats
    codes: dict[str, Ints]
    invalid_values: list[InvalidValue]
    imputed: list[InvalidValue]
    offsets: Floats | None = None
    coded: Sequence[Ints] = ()
    values: Values | None = None


def is_category(factor: Factor, columns: Mapping[str, Column]) -> bool:
    """Return whether `factor` is categorical, by its wrapper, column type or function."""
    if factor.wrapper:
        return factor.wrapper in CATEGORICAL_WRAPPERS
    if factor.column:
        return columns[factor.column].type in ("category", "boolean")
    function = factor.expression.function
    return is_condition(factor.expression) or (function in DATE_PARTS and function != "year")


class Encoder:
    """Transform frames into design blocks, given a formula and the fitted state.

    Attributes
    ----------
    layout : the input columns.
    with_targets : the input columns, followed by those of the response.
    terms : the coded terms, followed by the missing-value indicators.
    names : the name of each design column, starting with the intercept.
    untransformed_columns : the design column of each numeric input that is a term by itself.
    compact : the terms that can be encoded as column indices instead of indicators.
    computed : the bound expression of each factor, including the response and the offsets.
    categories : the categorical factors, by key. A column that appears only in conditions is
        not among them, and accepts any level.
    inverse : the transform from the response to the units of `outcome`, if they differ.
    """

    def __init__(
        self,
        formula: Formula,
        columns: Mapping[str, Column],
        state: EncoderState,
        max_width: float = math.inf,
    ) -> None:
        self.formula = formula
        self.state = state
        self.columns = {name: columns[name] for name in [*formula.inputs, *formula.targets]}
        self.layout = Layout([columns[name] for name in formula.inputs])
        self.with_targets = Layout(list(self.columns.values()))
        self.number_names = [column.name for column in self.layout.numbers]
        number_indices = {name: index for index, name in enumerate(self.number_names)}

        self.terms = assign_design_columns(
            formula, self._get_levels, max_width, state.spanned_margins
        )
        self.names = ["(Intercept)", *(name for term in self.terms for name in term.names)]
        self._add_missing_indicators(max_width)

        self.untransformed_columns = {
            term.term[0].key: term.start for term in self.terms if _is_untransformed(term)
        }
        self._untransformed_input_indices = np.array(
            [number_indices[name] for name in self.untransformed_columns], dtype=np.intp
        )
        self._untransformed_design_indices = np.array(
            list(self.untransformed_columns.values()), dtype=np.intp
        )
        untransformed_starts = set(self.untransformed_columns.values())
        self._derived_terms = [
            term for term in self.terms if term.start not in untransformed_starts
        ]
        self._is_identity = not (self._derived_terms or formula.offsets)
        self.compact = [
            term
            for term in self._derived_terms
            if len(term.names) >= MIN_COMPACT_WIDTH and all(term.codes)
        ]
        self._curve_products = None
        if any(factor.wrapper in ("curve", "trend", "levels") for factor in formula.factors):
            self._curve_products = CurveProducts(
                self._derived_terms, state.constants, number_indices
            )
        self._categorical_number_indices = {
            name: number_indices[name] for name in state.levels if name in number_indices
        }

        factors = [formula.response, *formula.factors, *formula.offsets]
        self.computed = {factor: self._bind(factor.expression) for factor in factors}
        self.categories = {
            factor.key: factor for factor in formula.factors if is_category(factor, columns)
        }
        self.outcome = self._bind(formula.outcome)
        self.inverse = self._build_inverse_transform()
        expression_inputs = list_variables(
            *(factor.expression for factor in factors if not factor.column)
        )
        self._compared_categories = [
            column.name for column in self.layout.labels if column.name in expression_inputs
        ]

    def _get_levels(self, factor: Factor) -> Levels | None:
        return self.state.levels[factor.key] if is_category(factor, self.columns) else None

    def _get_statistics(self, expression: Expression) -> list[float]:
        return self.state.statistics[render_expression(expression)]

    def _bind(self, expression: Expression) -> ComputedColumn:
        return ComputedColumn.from_expression(expression, self.columns, self._get_statistics)

    def _add_missing_indicators(self, max_width: float) -> None:
        for column in self.state.indicated:
            name = f"{column}[missing]"
            if len(self.names) > max_width:
                raise build_design_width_error(max_width, name)
            self.terms.append(CodedTerm(name, (), [], len(self.names), [name], column))
            self.names.append(name)

    def _build_inverse_transform(self) -> InverseTransform | None:
        response = self.formula.response
        if self.formula.outcome == response.expression:
            return None
        inverse = invert_expression(self.computed[response].expression)
        return InverseTransform(inverse) if inverse else None

    def to_target_units(self, values: Floats) -> Floats:
        """Back-transform `values`, of any shape, from the response scale to that of `outcome`."""
        return self.inverse(values) if self.inverse else values

    def encode(
        self,
        frame: Frame,
        *,
        targets: bool = False,
        compact: bool = False,
        steady: Values | None = None,
        is_tame: bool = False,
    ) -> EncodedBlock:
        """Encode `frame` as a transposed design block, shape (dense_column_count, row_count).

        `frame.numbers` is imputed in place. The encoding of an invalid row is meaningless.

        Parameters
        ----------
        targets : whether `frame` has the response's columns. The response is then the last row.
        compact : whether the terms in `self.compact` go to `coded` instead of `data`.
        steady : the inputs of step functions, held fixed for numerical differentiation.
        is_tame : whether the caller guarantees that all numbers are finite and in range.
        """
        numbers = frame.numbers
        formula = self.formula
        block = EncodedBlock(numbers, {}, [], [])
        if self.state.levels:
            self._encode_categorical_inputs(frame, block)
        missing_masks: dict[str, Mask] = {}
        if not (is_tame or _is_norm_in_range(numbers)):
            missing_masks = self._impute_numbers(frame, block)
        if self._is_identity and not (targets and formula.response.column is None):
            return block

        values = self.with_targets.get_values_by_name(frame)
        for name in self._compared_categories:
            values[name] = self.state.levels[name].normalize_labels(values[name])
        block.values = values

        compact_terms = {term.start: term for term in self.compact} if compact else {}
        # Each design column's row of `data`. The intercept and compact terms take no rows.
        data_rows = np.arange(-1, len(self.names) - 1)
        for term in compact_terms.values():
            data_rows[term.columns.stop - 1 :] -= len(term.names)
        dense_column_count = data_rows[-1] + 1
        if targets:
            dense_column_count += 1
        data = np.empty((dense_column_count, frame.n_rows))
        block.data = data
        untransformed_rows = data_rows[self._untransformed_design_indices]
        data[untransformed_rows] = numbers[self._untransformed_input_indices]

        def evaluate_factor(factor: Factor) -> Floats:
            """Return the factor's columns, shape (column_count, row_count)."""
            result = evaluate_expression(self.computed[factor].expression, values, steady)
            result = np.array(np.broadcast_to(result, frame.n_rows), float, ndmin=2)
            if factor.column is None:
                _replace_out_of_domain(result, factor, None, block)
            if basis := BASES.get(factor.wrapper or ""):
                return basis.columns(result[0], self.state.constants[factor.name])
            return result

        with np.errstate(all="ignore"):
            for key, factor in self.categories.items():
                if factor.column is None:
                    labels = convert_to_labels(
                        evaluate_factor(factor)[0], self.computed[factor].as_column
                    )
                    self._encode_labels(key, labels, block)

            remaining_terms = self._derived_terms
            if self._curve_products and frame.n_rows <= MAX_BATCHED_ROWS and not compact_terms:
                self._curve_products.fill(data, numbers, block.codes)
                remaining_terms = self._curve_products.remaining_terms
            for term in remaining_terms:
                if term.start in compact_terms:
                    continue
                term_data = data[data_rows[term.start] :][: len(term.names)]
                if term.indicates:
                    term_data[:] = missing_masks.get(term.indicates, False)
                    continue
                factor_columns: list[Any] = []
                for factor, codes in zip(term.term, term.codes, strict=True):
                    if codes is None:
                        factor_columns.append(evaluate_factor(factor))
                    else:
                        indicators = block.codes[factor.key] == np.array(codes)[:, None]
                        factor_columns.append(indicators)
                term_data[:] = reduce(_compute_interaction, factor_columns)
                if len(factor_columns) > 1 or term.term[0].degree:
                    _replace_out_of_domain(term_data, term.term[0], term.name, block)

            if formula.offsets:
                block.offsets = np.vstack([evaluate_factor(offset) for offset in formula.offsets])
            if targets:
                data[-1] = evaluate_factor(formula.response)
        block.coded = [self._find_design_columns(term, block) for term in compact_terms.values()]
        return block

    def _find_design_columns(self, term: CodedTerm, block: EncodedBlock) -> Ints:
        """Return each row's nonzero design column in a compact term, or 0 if it has none."""
        included_codes = [codes for codes in term.codes if codes]
        row_codes = [block.codes[factor.key] for factor in term.term]
        # The lookup table has one axis per factor. The first factor varies fastest.
        level_counts = [len(self.state.levels[factor.key].names) for factor in term.term]
        included_counts = [len(codes) for codes in included_codes]
        lookup = np.zeros(level_counts, np.int32)
        lookup[np.ix_(*included_codes)] = np.reshape(term.columns, included_counts, order="F")
        if len(row_codes) == 1:
            return lookup.take(row_codes[0])
        return lookup.take(np.ravel_multi_index(row_codes, lookup.shape))

    def _encode_categorical_inputs(self, frame: Frame, block: EncodedBlock) -> None:
        for column, labels in zip(self.layout.labels, frame.labels, strict=False):
            is_missing = self._encode_labels(column.name, labels, block)
            if is_missing is not None:
                self._record_missing_values(column.name, is_missing, frame, block)
        for name, index in self._categorical_number_indices.items():
            labels = convert_to_labels(frame.numbers[index], self.columns[name])
            self._encode_labels(name, labels, block)

    def _encode_labels(self, key: str, labels: Labels, block: EncodedBlock) -> Mask | None:
        """Store the level codes in `block`. Return the missing-value mask, or None if all match."""
        levels = self.state.levels[key]
        codes = levels.encode(labels)
        block.codes[key] = codes
        if codes.min(initial=0) >= 0:
            return None
        is_unseen = codes == UNSEEN_CODE
        is_missing = codes == MISSING_CODE
        if block.invalid_values and key not in self.columns:
            # In invalid rows, the expression was evaluated on placeholders.
            is_unseen &= ~find_invalid_rows(block.invalid_values)
        if is_unseen.any() and key in self.categories:
            records = block.imputed if levels.min_count else block.invalid_values
            records.append(InvalidValue(key, "unseen_level", is_unseen, labels))
        codes[codes == UNSEEN_CODE] = levels.fallback_code
        codes[is_missing] = levels.missing_code
        return np.asarray(is_missing)

    def _impute_numbers(self, frame: Frame, block: EncodedBlock) -> dict[str, Mask]:
        """Record and replace missing or out-of-range numbers. Return the missing-value masks."""
        names = [column.name for column in self.with_targets.numbers]
        medians = self.state.medians or {}
        is_unusable = ~(np.abs(frame.numbers) <= MAX_MAGNITUDE)
        missing_masks = {}
        for index in np.flatnonzero(is_unusable.any(axis=1)):
            name = names[index]
            values = frame.numbers[index]
            is_missing = np.isnan(values)
            missing_masks[name] = is_missing
            self._record_missing_values(name, is_missing, frame, block)
            is_out_of_range = is_unusable[index] & ~is_missing
            if is_out_of_range.any():
                block.invalid_values.append(InvalidValue(name, "non_finite", is_out_of_range))
            values[is_unusable[index]] = medians.get(name, 1.0)
        return missing_masks

    def _record_missing_values(
        self, name: str, is_missing: Mask, frame: Frame, block: EncodedBlock
    ) -> None:
        """Record unparseable cells as invalid, and empty ones as imputed or invalid."""
        reason_codes = frame.unreadable.get(name)
        if reason_codes is not None:
            for reason_code in set(reason_codes.tolist()) - {0}:
                rows = reason_codes == reason_code
                reason = UNREADABLE_REASONS[reason_code]
                block.invalid_values.append(InvalidValue(name, "unreadable_value", rows, reason))
            is_missing = is_missing & (reason_codes == 0)
        if is_missing.any():
            records = block.invalid_values if self.state.medians is None else block.imputed
            records.append(InvalidValue(name, "missing_value", is_missing))


def _is_untransformed(term: CodedTerm) -> bool:
    """Return whether `term` is a numeric input column by itself."""
    if term.codes != [None]:
        return False
    factor = term.term[0]
    return bool(factor.column) and not factor.wrapper


def _is_norm_in_range(values: Floats) -> bool:
    """Test the Frobenius norm, which detects NaN, infinities and huge values in one pass."""
    if values.flags.forc:
        flat = values.ravel("K")
        return bool(np.vdot(flat, flat) <= MAX_MAGNITUDE * MAX_MAGNITUDE)
    # `vdot` would copy a non-contiguous view.
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.vecdot(values, values).sum() <= MAX_MAGNITUDE * MAX_MAGNITUDE)


def _replace_out_of_domain(
    values: Floats, factor: Factor, term_name: str | None, block: EncodedBlock
) -> None:
    """Set non-finite or huge `values` to 1 in place, and record the newly invalid rows."""
    if _is_norm_in_range(values):
        return
    is_unusable = ~(np.abs(values) <= MAX_MAGNITUDE)
    rows = np.asarray(is_unusable.any(axis=0))
    if block.invalid_values:
        rows &= ~find_invalid_rows(block.invalid_values)
    if rows.any():
        column = list_variables(factor.expression)[0]
        block.invalid_values.append(
            InvalidValue(column, "out_of_domain", rows, term_name or factor.name)
        )
    values[is_unusable] = 1.0


def _compute_interaction(first: Floats, second: Floats) -> Floats:
    """Return the Khatri-Rao product of two factors' columns, with `first` varying fastest."""
    products = second[:, None] * first
    return products.reshape(len(first) * len(second), first.shape[1])
