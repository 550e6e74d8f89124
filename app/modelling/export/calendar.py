"""Dates as plain arithmetic, so that no export rests on a database's calendar or zones."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from app.data.schema import SEVERAL_ZONES, Column
from app.formula.datetime_functions import compute_utc_offset
from app.formula.nodes import Expression, Numeral, Variable, build_call
from app.modelling.export.tree import NOTHING, UNREADABLE, stepped

DAY, KNOWN_DAYS = 86_400, (-25_567, 47_482)
"""A zone's changes are written out from 1900 to 2100."""


def days_of(column: Column) -> Expression:
    """Read a cell as days since 1970. One without a zone is in that of the training rows."""
    seconds: Expression = build_call("seconds", Variable(column.name))
    if column.zone:
        local = (
            UNREADABLE + seconds if column.zone == SEVERAL_ZONES else _in_zone(seconds, column.zone)
        )
        seconds = build_call("ifelse", build_call("zoned", Variable(column.name)), seconds, local)
    return seconds / DAY


def build_local_time(name: str, days: Expression, default_offset: float) -> Expression:
    """Return the local time of the column `name`, in days, by each cell's own UTC offset."""
    default: Expression = Numeral(default_offset)
    if not default_offset:  # With no usual offset, a value that has lost its own has no local time.
        default = build_call("ifelse", build_call("is_instant", Variable(name)), NOTHING, 0.0)
    offset = build_call("coalesce", build_call("utc_offset", Variable(name)), default)
    return (_floor(build_call("within", days, 3e6) * (DAY * 1e3) + 0.5) + offset * 1e3) / (
        DAY * 1e3
    )


def date_part(part: str, days: Expression, zone: str | None) -> Expression:
    seconds = _floor(build_call("within", days, 3e6) * (DAY * 1e3) + 0.5) / 1e3
    if zone:
        cuts, offsets = _changes(zone)
        seconds = seconds + stepped(seconds, cuts, list(map(Numeral, offsets)))
    day = _floor(seconds / DAY)
    if part == "hour":
        return _floor((seconds - day * DAY) / 3_600)
    if part == "weekday":
        return day + 4 - _floor((day + 3) / 7) * 7
    # Years are counted from 1 March of the year 0, so that a leap day comes last in its year.
    century = _floor(((count := day + 719_468) * 4 + 3) / 146_097)
    year = _floor(((count := count + century - _floor(century / 4)) * 4 + 3) / 1_461)
    month = _floor(((count - _floor(year * 365.25)) * 5 + 2) / 153) + 3
    late = _floor(month / 13)
    month = month - late * 12
    return {"year": year + late, "month": month, "quarter": _floor((month + 2) / 3)}[part]


def _floor(node: Expression) -> Expression:
    return build_call("floor", node)


def _in_zone(clock: Expression, zone: str) -> Expression:
    """A time that came twice is the first, and one that was skipped is the moment of the change."""
    changes, offsets = _changes(zone)
    cuts, moments = list[float](), list[Expression]([clock - offsets[0]])
    for at, (before, after) in zip(changes, pairwise(offsets), strict=True):
        cuts += [at + before, *[at + after] * (after > before)]
        moments += [*[Numeral(at)] * (after > before), clock - after]
    return stepped(clock, cuts, moments)


@lru_cache(maxsize=16)
def _changes(zone: str) -> tuple[list[float], list[float]]:
    """Return the seconds at which a zone's offset changes, found by halving, and its values."""
    days = np.arange(*KNOWN_DAYS, dtype=np.float64)
    offsets = compute_utc_offset(days, zone)
    (changed,) = np.nonzero(np.diff(offsets))
    low, high = days[changed] * DAY, days[changed + 1] * DAY
    while (high - low > 1).any():
        middle = np.floor((low + high) / 2)
        is_before = compute_utc_offset(middle / DAY, zone) == offsets[changed]
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return high.tolist(), offsets[[0, *changed + 1]].tolist()
