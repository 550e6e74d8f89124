"""Detection of sentinels for missing values, such as -999, among a column's extreme values."""

import re

import numpy as np
from numpy.typing import ArrayLike

from app.arrays import Floats
from app.data.names import format_number_label

_VALUES_PER_TAIL = 8
_MAX_SENTINELS_PER_TAIL = 3
_NEIGHBOR_COUNT = 5
_MIN_GAP_RATIO = 10
"""The gap from a sentinel to its neighbors must exceed this multiple of their range."""
_ROUND_DIGITS = re.compile(r"\d0*")
_SENTINEL_DIGITS = re.compile(r"(\d)\1+|9+\d|3276[78]|65535|214748364[78]")
"""People choose a repeated digit as a sentinel, and programs the limit of an integer type."""


class Extremes:
    """The smallest and largest distinct finite values of a column, with their frequencies."""

    def __init__(self, value_counts: ArrayLike = ((), ())) -> None:
        self._value_counts = np.array(value_counts, np.float64)

    def dump_counts(self) -> list[list[float]]:
        """Return a row of ascending values and a row of their frequencies."""
        return list(self._value_counts.tolist())

    def add(self, values: Floats) -> None:
        """Update both tails with a block of values."""
        tail_values = self._value_counts[0]
        if len(tail_values) >= _VALUES_PER_TAIL:
            lower_cutoff = tail_values[_VALUES_PER_TAIL - 1]
            upper_cutoff = tail_values[-_VALUES_PER_TAIL]
        else:
            lower_cutoff = np.inf
            upper_cutoff = -np.inf
        candidates = values[(values <= lower_cutoff) | (values >= upper_cutoff)]
        if not candidates.size:
            return
        finite_candidates = candidates[np.isfinite(candidates)]
        block_values, block_counts = np.unique(finite_candidates, return_counts=True)
        block_tails = _select_tails(block_values, block_counts)
        merged_values, merged_counts = np.hstack([self._value_counts, block_tails])
        distinct_values, inverse_indices = np.unique(merged_values, return_inverse=True)
        distinct_counts = np.bincount(inverse_indices, weights=merged_counts)
        self._value_counts = _select_tails(distinct_values, distinct_counts)

    def find_sentinels(self) -> list[float]:
        """Return the values that recur, have a sentinel's digits and lie far from all others."""
        values, counts = self._value_counts
        descending_values = values[::-1]
        lower_count = _count_lower_sentinels(values, counts)
        upper_count = _count_lower_sentinels(-descending_values, counts[::-1])
        return [*values[:lower_count].tolist(), *descending_values[:upper_count].tolist()]


def _select_tails(ascending_values: ArrayLike, counts: ArrayLike) -> Floats:
    """Stack values and counts as two rows, and keep `_VALUES_PER_TAIL` columns at each end."""
    interior = slice(_VALUES_PER_TAIL, -_VALUES_PER_TAIL)
    return np.delete(np.array([ascending_values, counts]), interior, axis=1)


def _count_lower_sentinels(ascending_values: Floats, counts: Floats) -> int:
    """Count the sentinels at the start of `ascending_values`."""
    max_sentinel_count = min(_MAX_SENTINELS_PER_TAIL, len(ascending_values) - 2)
    for sentinel_count in range(1, max_sentinel_count + 1):
        candidate = ascending_values[sentinel_count - 1]
        neighbors = ascending_values[sentinel_count : sentinel_count + _NEIGHBOR_COUNT]
        digits = format_number_label(abs(candidate)).replace(".", "")
        # Doses and prices are round too, so a round sentinel must be alone, with several neighbors.
        is_round = sentinel_count == 1 and len(neighbors) > 2 and _ROUND_DIGITS.fullmatch(digits)
        if abs(candidate) < 1 or not (is_round or _SENTINEL_DIGITS.fullmatch(digits)):
            break
        gap = neighbors[0] - candidate
        is_repeated = counts[:sentinel_count].sum() > sentinel_count
        is_isolated = gap > _MIN_GAP_RATIO * (neighbors[-1] - neighbors[0])
        exceeds_data_range = gap > ascending_values[-1] - neighbors[0]
        # A sign that no other value has identifies a sentinel even if the data's range is wide.
        has_unique_sign = candidate < 0 <= neighbors[0]
        if is_repeated and is_isolated and (exceeds_data_range or has_unique_sign):
            return sentinel_count
    return 0
