"""Parsing ISO 8601 text with SQL's string functions, so that every database reads it alike.

A database's own casts follow its settings, reject `2020-01`, or take 30 February for 1 March.
Here a part that is not valid is NULL, and so is every sum that includes it.
"""

from functools import lru_cache

from app.formula.nodes import Expression, Numeral, String, Variable, build_call, build_sum
from app.modelling.export.calendar import DAY
from app.modelling.export.tree import NOTHING, UNREADABLE, Operand, lookup

MAX_LENGTH = 64
MONTH_FORM_YEARS = (1900, 2099)
"""Other text like 1234-05 is a code, not a month."""
DAYS_BEFORE_1970 = 719_468
"""From 1 March of the year 0."""


@lru_cache(maxsize=256)
def build_timestamp_readers(column: Variable) -> dict[str, Expression]:
    """Return the trees that replace the functions `seconds`, `zoned` and `utc_offset`."""
    text = build_call("upper", build_call("present", build_call("iso_text", column)))
    after_date = _get_substring(text, 12)
    suffix = build_call("ltrim", after_date, String("0123456789:."))
    clock = _get_substring(
        after_date, 1, build_call("length", after_date) - build_call("length", suffix)
    )
    zone = build_call("ltrim", suffix, String(" "))
    offset = _parse_offset(zone)
    time = _require_text(text, 11, "T", " ") + _parse_clock(clock)
    time = time - lookup(zone, [(0.0, ["", "Z"])], offset)
    seconds = _parse_date(text) * DAY + _choose_by_length(text, 10, time, 0.0)
    return {
        "seconds": build_call("given", build_call("coalesce", seconds, UNREADABLE), text),
        "zoned": build_call(">", build_call("length", zone), 0.0),
        # A TIMESTAMPTZ keeps no offset of its own: as text it shows the session's.
        "utc_offset": build_call("ifelse", build_call("is_instant", column), NOTHING, offset),
    }


def _parse_date(text: Expression) -> Expression:
    """Return the days since 1970 of YYYY-MM-DD, or of the first day of YYYY-MM."""
    year = _parse_digits(text, 1, 4, 1, 9999)
    month = _require_text(text, 5, "-") + _parse_digits(text, 6, 2, 1, 12)
    written_day = _require_text(text, 8, "-") + _parse_digits(text, 9, 2, 1, 31)
    first_day = build_call("given", 1.0, build_call("between", year, *MONTH_FORM_YEARS))
    day = _choose_by_length(text, 7, written_day, first_day)
    months = year * 12 + month - 3
    start = _count_days(months)
    return start + build_call("between", day, 1.0, _count_days(months + 1) - start) - 1


def _count_days(months: Expression) -> Expression:
    """Return the days from 1970 to the start of a month, counted from March of the year 0."""
    year = build_call("floor", months / 12)
    days_in_year = build_call("floor", ((months - year * 12) * 153 + 2) / 5)
    leap_days = (
        build_call("floor", year / 4)
        - build_call("floor", year / 100)
        + build_call("floor", year / 400)
    )
    return build_sum([year * 365, leap_days, days_in_year, -DAYS_BEFORE_1970])


def _parse_clock(clock: Expression) -> Expression:
    """Return the seconds of HH:MM, HH:MM:SS or HH:MM:SS.fraction."""
    hours = _parse_digits(clock, 1, 2, 0, 23)
    minutes = _require_text(clock, 3, ":") + _parse_digits(clock, 4, 2, 0, 59)
    seconds = _require_text(clock, 6, ":") + _parse_digits(clock, 7, 2, 0, 59)
    decimals = _get_substring(clock, 10)
    fraction = build_call("digits", decimals) / build_call(
        "^", 10.0, build_call("length", decimals)
    )
    seconds = seconds + _choose_by_length(clock, 8, _require_text(clock, 9, ".") + fraction, 0.0)
    return build_sum([hours * 3_600, minutes * 60, _choose_by_length(clock, 5, seconds, 0.0)])


def _parse_offset(zone: Expression) -> Expression:
    """Return the seconds of ±HH, ±HHMM or ±HH:MM, and of the :SS that local mean times add."""
    sign = lookup(_get_substring(zone, 1, 1), [(1.0, ["+"]), (-1.0, ["-"])])
    digits = build_call("remove", _get_substring(zone, 2), String(":"))
    hours = _parse_digits(digits, 1, 2, 0, 23)
    minutes = _choose_by_length(digits, 2, _parse_digits(digits, 3, 2, 0, 59), 0.0)
    seconds = _choose_by_length(
        digits,
        4,
        build_call("between", build_call("digits", _get_substring(digits, 5)), 0, 59),
        0.0,
    )
    return sign * build_sum([hours * 3_600, minutes * 60, seconds])


def _parse_digits(text: Expression, start: int, count: int, low: int, high: int) -> Expression:
    value = build_call(
        "between", build_call("digits", _get_substring(text, start, count)), low, high
    )
    return _choose_by_length(text, start + count - 2, value, NOTHING)


def _require_text(text: Expression, position: int, *characters: str) -> Expression:
    """Return 0 if the character at `position` is one of `characters`."""
    return lookup(_get_substring(text, position, 1), [(Numeral(0.0), characters)])


def _choose_by_length(
    text: Expression, length: int, value: Operand, otherwise: Operand
) -> Expression:
    """Return `value` if `text` is longer than `length`."""
    return build_call(
        "ifelse", build_call(">", build_call("length", text), length), value, otherwise
    )


def _get_substring(text: Expression, start: int, count: Operand = MAX_LENGTH) -> Expression:
    """`start` counts from 1."""
    return build_call("substr", text, start, count)
