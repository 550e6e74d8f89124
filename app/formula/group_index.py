"""Factorize the levels of a fixed effect, or the keys of groups, as integer codes.

There may be a million keys, so they are stored in arrays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from app.arrays import Floats, Ints
from app.data.frame import Labels
from app.formula.binding import ComputedColumn
from app.formula.expressions import Values
from app.formula.levels import (
    MAX_EXACT_INTEGER,
    MISSING_CODE,
    UNSEEN_CODE,
    Levels,
    convert_to_labels,
    get_label_formatter,
)


@dataclass(frozen=True)
class GroupIndex:
    """An index of composite keys. A key's code is its rank in lexicographic order.

    Attributes
    ----------
    parts : the columns of the key.
    distinct : the sorted distinct values of each part.
    joined : for each part after the first, the sorted distinct values of
        prefix_code * len(distinct[part]) + part_code, where prefix_code encodes the earlier parts.
    """

    parts: Sequence[ComputedColumn]
    distinct: Sequence[Floats | list[str]]
    joined: Sequence[Ints]

    @classmethod
    def fit(
        cls, parts: Sequence[ComputedColumn], cells: Sequence[Floats | Labels]
    ) -> tuple[GroupIndex, Ints]:
        """Build the index from each part's `cells`, shape (row_count,), with none missing.

        Return it with each row's code, shape (row_count,).
        """
        distinct, part_codes = zip(*map(_factorize_sorted, cells), strict=True)
        codes = part_codes[0]
        joined = []
        for part_values, next_codes in zip(distinct[1:], part_codes[1:], strict=True):
            pair_codes = codes.astype(np.int64) * len(part_values) + next_codes
            distinct_pairs, codes = _factorize_sorted(pair_codes)
            joined.append(np.asarray(distinct_pairs))
        return cls(parts, distinct, joined), codes

    def __len__(self) -> int:
        return len(self.joined[-1] if self.joined else self.distinct[0])

    @property
    def name(self) -> str:
        """The key as a formula writes it, such as firm^year."""
        return "^".join(part.name for part in self.parts)

    @cached_property
    def _levels(self) -> list[Levels | None]:
        """The levels of each text part, and None for each numeric one."""
        return [
            Levels(dict.fromkeys(values, 1)) if isinstance(values, list) else None
            for values in self.distinct
        ]

    def build_indexes(self) -> None:
        """Build the lookup tables of the text parts now, rather than on first use."""
        for levels in filter(None, self._levels):
            levels.build_indexes()

    def encode(self, values: Values) -> Ints:
        """Return each row's code, UNSEEN_CODE or MISSING_CODE, shape (row_count,)."""
        return self.encode_cells([part(values) for part in self.parts])

    def encode_cells(self, cells: Sequence[Any]) -> Ints:
        """Return the codes as `encode` does, given the already evaluated `cells` of each part."""
        part_codes = [
            levels.encode(part_cells) if levels else _find_codes(np.asarray(distinct), part_cells)
            for part_cells, distinct, levels in zip(cells, self.distinct, self._levels, strict=True)
        ]
        codes = part_codes[0]
        for next_codes, distinct, joined in zip(
            part_codes[1:], self.distinct[1:], self.joined, strict=True
        ):
            # A negative code propagates, and missing takes precedence over unseen.
            min_codes = np.minimum(codes, next_codes)
            pair_codes = codes * np.int64(len(distinct)) + next_codes
            codes = np.where(min_codes < 0, min_codes, _find_codes(joined, pair_codes))
        return codes

    def compute_labels(self, values: Values) -> Labels:
        """Return each row's label for the first part, for error messages."""
        first_part = self.parts[0]
        cells: Any = first_part(values)
        return (
            cells if isinstance(cells, Labels) else convert_to_labels(cells, first_part.as_column)
        )

    def decode_key(self, code: int) -> dict[str, Any]:
        """Return the key with this `code`, as a JSON value for each part's name."""
        part_codes = []
        for distinct, joined in zip(self.distinct[:0:-1], self.joined[::-1], strict=True):
            code, part_code = divmod(int(joined[code]), len(distinct))
            part_codes.append(part_code)
        part_codes.append(code)
        part_codes.reverse()
        return {
            part.name: _to_json_value(distinct[part_code], part)
            for part, distinct, part_code in zip(self.parts, self.distinct, part_codes, strict=True)
        }

    def format_label(self, code: int) -> str:
        """Return the values of the key with this `code`, separated by commas."""
        return ", ".join(map(str, self.decode_key(code).values()))


def _factorize_sorted(cells: Floats | Ints | Labels) -> tuple[Any, Ints]:
    """Return the sorted distinct values, and each row's index into them."""
    order: list[int] | Ints
    distinct: Any
    if isinstance(cells, Labels):
        codes = cells.codes
        dictionary_size = len(cells.values)
        used_codes = np.flatnonzero(np.bincount(codes)).tolist()
        order = sorted(used_codes, key=cells.values.__getitem__)
        distinct = [cells.values[code] for code in order]
    else:
        # Adding 0 turns -0.0 into 0.0, which would otherwise be distinct values.
        encoded = pa.array(cells + 0).dictionary_encode()
        dictionary = encoded.dictionary.to_numpy()
        codes = encoded.indices.to_numpy()
        dictionary_size = len(dictionary)
        order = np.argsort(dictionary)
        distinct = dictionary[order]
    ranks = np.zeros(dictionary_size, np.int32)
    ranks[order] = np.arange(len(order))
    return distinct, ranks[codes]


def _find_codes(sorted_values: Floats | Ints, queries: Floats | Ints) -> Ints:
    """Return the index of each of `queries` in `sorted_values`, UNSEEN_CODE or MISSING_CODE."""
    indices = np.searchsorted(sorted_values, queries).clip(max=len(sorted_values) - 1)
    unmatched_codes = np.where(np.isnan(queries), MISSING_CODE, UNSEEN_CODE)
    return np.where(sorted_values[indices] == queries, indices, unmatched_codes)


def _to_json_value(value: Any, part: ComputedColumn) -> Any:
    column = part.as_column
    if column.type == "number":
        is_exact_integer = value.is_integer() and abs(value) < MAX_EXACT_INTEGER
        return int(value) if is_exact_integer else float(value)
    if column.type == "boolean":
        return bool(value)
    return value if column.type == "category" else get_label_formatter(column)(value)
