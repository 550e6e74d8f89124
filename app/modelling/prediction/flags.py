"""Rows that deserve a warning, counted as blocks go by and put into words at the end."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Ints, Mask
from app.data.names import quote
from app.errors import MAX_LISTED, Notice, notice
from app.regression.scan import Totals

_MESSAGES = {
    "extrapolation": "{column} is outside its training range, so the prediction is a guess",
    "outside_target_range": "the prediction is outside the range of {column} in training",
    "non_estimable": "{column} breaks a relation that held in every training row, so the "
    "prediction depends on which column the fit left out",
    "unconnected_levels": "no training rows connect these levels of {column}, so there is no "
    "prediction",
    "pooled_group": "the group of {column} is new, small or lacks a level, so the "
    "pooled model answers",
    "imputed": "{column} is missing, and was imputed",
    "pooled_level": "{column} has a level not seen in training, and counts as the pooled level, "
    "or as the commonest where there is no pool, or as the average of a fixed effect",
    "missing_value": "{column} is missing, so there is no prediction",
    "unreadable_value": "{column} {wanted}, so there is no prediction",
    "non_finite": "{column} is infinite or too large, so there is no prediction",
    "out_of_domain": "a function of {column} is undefined, so there is no prediction",
    "unseen_level": "{column} has a level not seen in training, so there is no prediction",
    "overflow": "the answer for {column} is too large or undefined, and is null",
    "no_interval": "the interval for {column} rests on too few rows or clusters, and is null",
    "withheld_interval": "the interval for {column} is null, because it needs the values of a "
    "level with one or two training rows, which this model's bundle withholds",
    "no_weight": "{column} is not a positive weight, so the interval is null",
    "missing_target": "{column} is missing or unusable, so the row was not scored",
}


@dataclass(frozen=True, slots=True)
class _Flagged:
    count: int
    first: list[int]

    def __add__(self, other: _Flagged) -> _Flagged:
        return _Flagged(self.count + other.count, sorted(self.first + other.first)[:MAX_LISTED])


Flags = Totals[tuple[str, str, str], _Flagged]
"""By code, column, and what was wanted of the cell."""


def flag(
    flags: Flags, code: str, column: str, mask: Mask, rows: Ints | range, wanted: str = ""
) -> None:
    found = np.flatnonzero(mask)
    if found.size:
        first = [int(rows[index]) for index in found[:MAX_LISTED].tolist()]
        flags[code, column, wanted] = _Flagged(len(found), first)


def to_warnings(flags: Flags) -> list[Notice]:
    warnings = []
    for (code, column, wanted), flagged in sorted(flags.items()):
        where = f"In {flagged.count:,} rows" if flagged.count > 1 else f"In row {flagged.first[0]}"
        message = f"{where}, {_MESSAGES[code].format(column=quote(column), wanted=wanted)}."
        warnings.append(notice(code, message, column=column, rows=flagged.first))
    return warnings
