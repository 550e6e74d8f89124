"""In-memory rows as NumPy arrays (`Frame`), and the columns that they hold (`Layout`)."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from operator import itemgetter
from typing import Any

import numpy as np

from app.arrays import Floats, Ints
from app.data.schema import Column
from app.data.utc_offsets import is_offset_name


class Layout:
    """The columns to read, in order, and the types to read them as.

    If the input lacks an `optional` column, that column is missing in every row. `purposes` maps a
    column name to the reason why it is required, for error messages where that is not obvious.

    `numbers` lists the number, boolean and datetime columns, and `labels` the categorical ones.
    `number_indices` and `label_indices` index `columns`. `float_indices` (number columns) and
    `non_float_indices` (boolean and datetime columns) index `numbers`.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        optional: Collection[str] = (),
        purposes: Mapping[str, str] | None = None,
    ) -> None:
        self.columns = list(columns)
        self.optional = frozenset(optional)
        self.purposes = purposes or {}
        self.numbers = [column for column in columns if column.type != "category"]
        self.labels = [column for column in columns if column.type == "category"]
        self.names = [column.name for column in columns]
        # Precomputed, because a one-row prediction takes only microseconds.
        self.number_indices = [i for i, column in enumerate(columns) if column.type != "category"]
        self.label_indices = [i for i, column in enumerate(columns) if column.type == "category"]
        number_types = [column.type for column in self.numbers]
        self.float_indices = [i for i, kind in enumerate(number_types) if kind == "number"]
        self.non_float_indices = [i for i, kind in enumerate(number_types) if kind != "number"]
        self.float_names = [self.numbers[index].name for index in self.float_indices]
        self.float_getter = itemgetter(*self.float_names) if self.float_names else None

    def with_columns(self, columns: Iterable[Column]) -> Layout:
        """Return this layout extended by those of `columns` that it does not already have."""
        added = {column.name: column for column in columns if column.name not in self.names}
        if not added:
            return self
        return Layout([*self.columns, *added.values()], self.optional, self.purposes)

    def get_values_by_name(self, frame: Frame) -> dict[str, Any]:
        """Return the columns and UTC offsets of `frame` by name. Extra columns are ignored."""
        number_names = (column.name for column in self.numbers)
        label_names = (column.name for column in self.labels)
        values: dict[str, Any] = dict(zip(number_names, frame.numbers, strict=False))
        values |= frame.utc_offsets
        values |= zip(label_names, frame.labels, strict=False)
        return values

    def assign_values(self, frame: Frame, values: Mapping[str, Any]) -> Frame:
        """Return a copy of `frame` with the columns in `values` replaced. Scalars are broadcast."""
        numbers = frame.numbers.copy()
        labels = list(frame.labels)
        for row, column in zip(numbers, self.numbers, strict=True):
            if column.name in values:
                row[:] = values[column.name]
        for index, column in enumerate(self.labels):
            if label := values.get(column.name):
                labels[index] = Labels(np.repeat(label.codes, frame.n_rows), label.values)
        utc_offsets = dict(frame.utc_offsets)
        for name in filter(is_offset_name, values):
            utc_offsets[name] = np.broadcast_to(values[name], frame.n_rows)
        return Frame(numbers, labels, {}, utc_offsets)

    def select_columns(self, frame: Frame) -> Frame:
        """Return this layout's columns of `frame`, in which they must come first."""
        numbers = frame.numbers[: len(self.numbers)]
        labels = frame.labels[: len(self.labels)]
        return Frame(numbers, labels, frame.unreadable, frame.utc_offsets)


@dataclass(slots=True)
class Labels:
    """A categorical column: `codes` index `values`, and are -1 where the cell is missing."""

    codes: Ints
    values: list[str]

    def take(self, rows: slice | Ints) -> Labels:
        """Select `rows`. Unused levels are dropped if the levels outnumber those rows."""
        codes = self.codes[rows]
        if len(self.values) <= len(codes):
            return Labels(codes, self.values)
        with_missing_code = np.concatenate([[-1], codes])
        used_codes, codes = np.unique(with_missing_code, return_inverse=True)
        return Labels(codes[1:] - 1, [self.values[code] for code in used_codes[1:]])


class Unreadable(IntEnum):
    """Why a cell could not be parsed: the type or the information that was expected."""

    NUMBER = 1
    BOOLEAN = 2
    TEXT = 3
    DATE = 4
    DATE_ORDER = 5
    ZONE = 6


@dataclass(slots=True)
class Frame:
    """Rows that were read with a `Layout`. The receiver owns the frame and may modify it in place.

    `numbers` has shape (len(layout.numbers), n_rows) and is NaN where a cell is missing. Booleans
    are 0 and 1, and datetimes are days since 1970-01-01. Cells that cannot be parsed as the
    column's type are also NaN; `unreadable` holds an `Unreadable` code for them and 0 elsewhere.
    `utc_offsets` holds the offsets in seconds, or NaN, of each column that `has_utc_offsets`,
    keyed by `get_offset_name`.
    """

    numbers: Floats
    labels: list[Labels]
    unreadable: dict[str, Ints]
    utc_offsets: dict[str, Floats] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return int(self.numbers.shape[1])

    def take(self, rows: slice | Ints) -> Frame:
        """Select `rows`. With a slice, the result's `numbers` is a view of this frame's."""
        numbers = self.numbers[:, rows] if isinstance(rows, slice) else self.numbers.take(rows, 1)
        unreadable = {
            name: codes[rows] for name, codes in self.unreadable.items() if codes[rows].any()
        }
        labels = [column.take(rows) for column in self.labels]
        utc_offsets = {name: offsets[rows] for name, offsets in self.utc_offsets.items()}
        return Frame(numbers, labels, unreadable, utc_offsets)
