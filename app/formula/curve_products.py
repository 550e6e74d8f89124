"""Encode many linear-spline and categorical terms together, in a few array operations."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from app.arrays import Floats, Ints
from app.formula.bases import BASES, Constants
from app.formula.coding import CodedTerm
from app.formula.linear_splines import (
    HAT_PARAMETER_COUNT,
    LinearSpline,
    build_hat_parameters,
    evaluate_hat_functions,
)
from app.formula.terms import Factor

MAX_BATCHED_ROWS = 32
"""Up to this row count, the overhead of NumPy calls outweighs the work per row."""
_CONSTANT_INDEX = -1


def _is_linear_spline(factor: Factor) -> bool:
    """Return whether `factor` is a linear spline of an untransformed column."""
    return isinstance(BASES.get(factor.wrapper or ""), LinearSpline) and factor.column is not None


def _is_batchable(term: CodedTerm) -> bool:
    """Return whether `term` has one or two factors, each categorical or a linear spline."""
    return len(term.term) in (1, 2) and all(
        codes or _is_linear_spline(factor)
        for factor, codes in zip(term.term, term.codes, strict=True)
    )


class CurveProducts:
    """Compute main effects and two-way interactions as products of two shared operands.

    The operands are the linear splines' columns, then the level indicators, then the constant 1.
    The caller must encode the `remaining_terms`, which do not have this form.
    """

    def __init__(
        self,
        terms: Sequence[CodedTerm],
        constants: Mapping[str, Constants],
        number_indices: Mapping[str, int],
    ) -> None:
        batched_terms = [term for term in terms if _is_batchable(term)]
        self.remaining_terms = [term for term in terms if not _is_batchable(term)]
        coded_factors = [
            (factor, codes)
            for term in batched_terms
            for factor, codes in zip(term.term, term.codes, strict=True)
        ]

        splines = list(dict.fromkeys(factor for factor, codes in coded_factors if not codes))
        spline_columns = [(factor, index) for factor in splines for index in range(factor.degree)]
        self._spline_input_indices = np.array(
            [number_indices[factor.key] for factor, _ in spline_columns], int
        )
        hat_parameters = [build_hat_parameters(constants[factor.name]) for factor in splines]
        self._hat_parameters = np.hstack([np.empty((HAT_PARAMETER_COUNT, 0, 1)), *hat_parameters])

        indicators = list(
            dict.fromkeys(
                (factor.key, code) for factor, codes in coded_factors for code in codes or ()
            )
        )
        self._category_keys = list(dict.fromkeys(key for key, _ in indicators))
        self._indicator_key_indices = np.array(
            [self._category_keys.index(key) for key, _ in indicators], int
        )
        self._indicator_codes = np.array([code for _, code in indicators], int)[:, None]

        operands = [*spline_columns, *indicators]
        operand_indices = {operand: index for index, operand in enumerate(operands)}

        def list_operand_indices(factor: Factor, codes: list[int] | None) -> list[int]:
            if codes:
                return [operand_indices[factor.key, code] for code in codes]
            return [operand_indices[factor, index] for index in range(factor.degree)]

        index_pairs: list[tuple[int, int]] = []
        for term in batched_terms:
            first_indices = list_operand_indices(term.term[0], term.codes[0])
            second_indices = [_CONSTANT_INDEX]
            if len(term.term) == 2:
                second_indices = list_operand_indices(term.term[1], term.codes[1])
            # The first factor varies fastest.
            index_pairs += product(second_indices, first_indices)
        pair_array = np.array(index_pairs, np.intp).reshape(-1, 2)
        self._left_indices = pair_array[:, 0].copy()
        self._right_indices = pair_array[:, 1].copy()
        self._data_rows = np.array(
            [column - 1 for term in batched_terms for column in term.columns], int
        )

    def fill(self, data: Floats, numbers: Floats, codes: Mapping[str, Ints]) -> None:
        """Write the batched terms' columns into `data`, shape (column_count, row_count).

        `numbers` has shape (input_count, row_count), and each of `codes` has shape (row_count,).
        """
        spline_column_count = len(self._spline_input_indices)
        operand_count = spline_column_count + len(self._indicator_key_indices) + 1
        operands = np.ones((operand_count, data.shape[1]))
        spline_inputs = numbers.take(self._spline_input_indices, 0)
        operands[:spline_column_count] = evaluate_hat_functions(spline_inputs, self._hat_parameters)
        if self._category_keys:
            row_codes = np.array([codes[key] for key in self._category_keys])
            indicators = row_codes.take(self._indicator_key_indices, 0) == self._indicator_codes
            operands[spline_column_count:-1] = indicators
        left = operands.take(self._left_indices, 0)
        right = operands.take(self._right_indices, 0)
        data[self._data_rows] = left * right
