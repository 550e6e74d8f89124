"""Record the cells that a model cannot use, and build the error that reports them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.data.frame import Labels, Unreadable
from app.data.names import quote
from app.errors import MAX_LISTED, BadCell, InvalidError

MAX_MAGNITUDE = 1e100
"""Squares and sums of values up to this magnitude cannot overflow."""

WEIGHT_RULE = f"A weight must be 0, or from {MAX_MAGNITUDE**-0.5:g} to {MAX_MAGNITUDE**0.5:g}"
REASON_TEMPLATES = {
    "missing_value": "is missing",
    "unreadable_value": "{subject}",
    "non_finite": f"is infinite, or beyond ±{MAX_MAGNITUDE:g}",
    "out_of_domain": "has no finite {subject}",
    "unseen_level": "has the level {subject}, which the training rows did not",
    "unconnected_levels": "has fixed-effect levels that no training rows connect, so their sum is "
    "not estimable",
    "invalid_weight": f"is no weight. {WEIGHT_RULE}",
}
UNREADABLE_REASONS = {
    Unreadable.NUMBER: "cannot be read as a number, written as in training",
    Unreadable.BOOLEAN: "cannot be read as true or false",
    Unreadable.TEXT: "cannot be read as text",
    Unreadable.DATE: "cannot be read as a date, such as 2024-01-31 or 2024-01-31T09:30:00",
    Unreadable.DATE_ORDER: "cannot be read as a date in a known order: write it as 2024-01-31, or "
    "set date_order to dmy or mdy",
    Unreadable.ZONE: "cannot be read as a date without a zone such as +09:00, since the training "
    "times had several",
}


@dataclass(frozen=True, slots=True)
class InvalidValue:
    """The rows in which one column is invalid for one reason.

    Attributes
    ----------
    code : the error code, a key of REASON_TEMPLATES.
    rows : shape (row_count,)
    subject : the expression that is not finite, the labels of a categorical column, or the reason
        that parsing failed.
    """

    column: str
    code: str
    rows: Mask
    subject: str | Labels = ""

    def format_reason(self, row: int) -> str:
        """Return the clause that explains why the cell in `row` is invalid."""
        subject = self.subject
        if isinstance(subject, Labels):
            subject = quote(subject.values[subject.codes[row]])
        return REASON_TEMPLATES[self.code].format(subject=subject)


def find_invalid_weights(weights: Floats) -> Mask:
    """Return the mask of the `weights`, shape (row_count,), that violate WEIGHT_RULE."""
    is_out_of_range = (weights < MAX_MAGNITUDE**-0.5) | (weights > MAX_MAGNITUDE**0.5)
    return np.asarray((weights != 0) & is_out_of_range)


def find_invalid_rows(invalid_values: Sequence[InvalidValue]) -> Mask:
    """Return the mask of the rows with any of `invalid_values`, shape (row_count,)."""
    return np.asarray(np.logical_or.reduce([invalid.rows for invalid in invalid_values]))


def build_invalid_value_error(
    invalid_values: Sequence[InvalidValue], row_numbers: Ints | range, hint: str
) -> InvalidError:
    """Build the error that describes the first invalid cell, and lists up to MAX_LISTED of them.

    `row_numbers` has the number under which each row is reported. `hint` ends the message.
    """
    locations = sorted(
        (int(row), index)
        for index, invalid in enumerate(invalid_values)
        for row in np.flatnonzero(invalid.rows)[:MAX_LISTED]
    )
    cells: list[BadCell] = []
    for row, index in locations[:MAX_LISTED]:
        invalid = invalid_values[index]
        cells.append({"row": int(row_numbers[row]), "column": invalid.column, "code": invalid.code})
    first_row, first_index = locations[0]
    first = invalid_values[first_index]
    reason = first.format_reason(first_row)
    detail = f"Column {quote(first.column)} in row {row_numbers[first_row]} {reason}."
    if len(locations) > 1:
        detail += " Other cells cannot be used either."
    error = InvalidError(first.code, f"{detail} {hint}", cells)
    error.n_rows = int(np.count_nonzero(find_invalid_rows(invalid_values)))
    return error
