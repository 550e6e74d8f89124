"""Parsers for dates and times in ISO 8601 and in common regional formats."""

import re
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from app.data.schema import MIDDLE_YEAR, SEVERAL_ZONES, DateOrder
from app.data.utc_offsets import UTC
from app.data.zones import convert_to_utc, is_known_zone

TIMESTAMP = pa.timestamp("us")
MICROSECONDS_PER_DAY = 86_400_000_000
EPOCH = datetime(1970, 1, 1)

_MAX_DATE_LENGTH = 64
_PROBE_CELL_COUNT = 8
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400_000, "us": MICROSECONDS_PER_DAY}
_MIN_EPOCH_DAY = (datetime.min - EPOCH).days
_MAX_EPOCH_DAY = (datetime.max - EPOCH).days

# English, German, French and Spanish.
_MONTH_NAMES = [
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september sept septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
]
_MONTH_NUMBERS = {
    spelling: month_number
    for month_number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3])
    if spelling != "jui"  # It abbreviates both juin and juillet.
}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH_NAME = r"(?P<month_name>[^\W\d]{3,10})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s?(?P<meridiem>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<offset_sign>[+-])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?)?"
)
_COMPACT_TIME = (
    r"t(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?(?:[.,](?P<fraction>\d+))?"
    r"z?(?:(?P<offset_sign>[+-])(?P<offset_hours>\d\d)(?P<offset_minutes>\d\d)?)?"
)
_ZONE = r"(?i)(?:\d:\d\d|\dt\d{4})[\d:.,]*\s?(?:[ap]m)? ?(?P<zone>z|(?:utc|gmt)?(?:[+-][\d:]+)?)$"
_DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        # 20240131T0930
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)" + _COMPACT_TIME,
        # 2024-01-31
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)" + _TIME,
        # 31/01/2024 or 01/31/24. With points and a two-digit year, the fields must be
        # zero-padded, or the version number 1.2.10 would be a date.
        r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"
        rf"(?P<first_field>\d\d?)([-/.])(?P<second_field>\d\d?)\2{_YEAR}{_TIME}",
        # 31 Jan 2024
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH_NAME}[-/, ]*{_YEAR}{_TIME}",
        # Jan 31, 2024
        rf"{_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY}[-/, ]+{_YEAR}{_TIME}",
        # 2024 Jan 31
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}[-/ ]{_DAY}{_TIME}",
        # Jan 2024
        rf"{_MONTH_NAME}[- ](?P<year>\d{{4}})",
        # 2024-01
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    )
]

# Arrow evaluates these prefilters, so that most non-dates never reach the slower Python parser.
STARTS_WITH_MONTH_OR_WEEKDAY = rf"(?i:{'|'.join(_MONTH_NUMBERS)}|mon|tue|wed|thu|fri|sat|sun).*\d\d"
_DATE_PREFILTER = (
    r"^(?:\d{8}[Tt]\d|\d{1,4}[-/.]\d\d?[-/.]\d|\d{4}-\d\d$|\d{1,4}[-/. ]*[^-/., \d]{2}.*\d|"
    rf"{STARTS_WITH_MONTH_OR_WEEKDAY})"
)


def parse_date(cell: str, order: DateOrder, middle_year: int = MIDDLE_YEAR) -> datetime | None:
    """Parse `cell` as a naive datetime in UTC, or return None.

    A two-digit year is taken from the 100 years that are centered on `middle_year`.
    """
    if len(cell) > _MAX_DATE_LENGTH:
        return None
    lowercase_cell = cell.lower()
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(lowercase_cell):
            return _build_datetime(match.groupdict(), order, middle_year)
    return None


def is_date_text(cell: str) -> bool:
    """Return whether `cell` parses as a date in either date order."""
    return parse_date(cell, "dmy") is not None or parse_date(cell, "mdy") is not None


def parse_iso_dates(text: pa.Array) -> pa.Array | None:
    """Parse `text` if every cell is in ISO 8601, and either all or none have a time zone.

    The type of the result has a time zone if the cells do.
    """
    for timestamp_type in (TIMESTAMP, pa.timestamp("us", "UTC")):
        try:
            text.slice(0, _PROBE_CELL_COUNT).cast(timestamp_type)  # Fail early on other text.
            return mask_out_of_range_dates(text.cast(timestamp_type))
        except pa.ArrowInvalid:
            continue
    return None


def parse_dates(text: pa.Array, order: DateOrder, middle_year: int = MIDDLE_YEAR) -> pa.Array:
    """Parse `text` as timestamps, with null where a cell is not a date in `order`."""
    is_candidate = pc.match_substring_regex(text, _DATE_PREFILTER)
    candidates = text.filter(is_candidate).to_pylist()
    datetimes = [parse_date(cell, order, middle_year) for cell in candidates]
    nulls = pa.nulls(len(text), TIMESTAMP)
    return pc.replace_with_mask(nulls, is_candidate, pa.array(datetimes, TIMESTAMP))


def parse_compact_dates(text: pa.Array) -> pa.Array:
    """Parse cells such as 20240131, which are dates only in a column known to be a datetime."""
    hyphenated = pc.replace_substring_regex(text, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    is_unchanged = pc.equal(hyphenated, text)
    return parse_dates(pc.if_else(is_unchanged, "", hyphenated), "dmy")


def extract_zones(text: pa.Array) -> pa.Array:
    """Return the time zone at the end of each cell, such as +09:00 or UTC, or null."""
    suffixes = pc.extract_regex(text, _ZONE).flatten()[0].dictionary_encode()
    distinct_zones = [_normalize_zone(suffix) for suffix in suffixes.dictionary.to_pylist()]
    return pa.array(distinct_zones, pa.string()).take(suffixes.indices)


def _normalize_zone(suffix: str) -> str | None:
    digits = re.sub(r"\D", "", suffix).ljust(4, "0")
    hours = digits[:2]
    minutes = digits[2:]
    if not suffix or int(hours) > 23 or int(minutes) > 59:
        return None
    if suffix.isalpha():  # Unlike +00:00, Z does not claim to be the local time.
        return UTC
    is_negative = "-" in suffix and int(digits) != 0
    sign = "-" if is_negative else "+"
    return f"{sign}{hours}:{minutes}"


def convert_local_to_utc(local_times: pa.Array, zone: str) -> pa.Array:
    """Convert naive times in `zone` to UTC. All are null unless `zone` is one known zone."""
    if zone == SEVERAL_ZONES or not is_known_zone(zone):
        return pa.nulls(len(local_times), TIMESTAMP)
    local_microseconds = local_times.cast(pa.int64()).fill_null(0).to_numpy()
    utc_times = pa.array(convert_to_utc(local_microseconds, zone), TIMESTAMP)
    return mask_out_of_range_dates(pc.if_else(local_times.is_valid(), utc_times, None))


def mask_out_of_range_dates(values: pa.Array) -> pa.Array:
    """Replace dates or timestamps outside the years 1 to 9999, such as infinity, with null.

    The comparison uses the time unit of `values`, and the result has the same type.
    """
    time_unit = getattr(values.type, "unit", "ms")  # date64 counts milliseconds.
    if time_unit == "ns":
        return values  # 64 bits of nanoseconds cannot leave the range.
    if values.type == pa.date32():
        ticks = values.view(pa.int32())
        ticks_per_day = 1
    else:
        ticks = values.view(pa.int64())
        ticks_per_day = _TICKS_PER_DAY[time_unit]
    is_in_range = pc.and_(
        pc.greater_equal(ticks, _MIN_EPOCH_DAY * ticks_per_day),
        pc.less(ticks, (_MAX_EPOCH_DAY + 1) * ticks_per_day),
    )
    return pc.if_else(is_in_range, values, None) if is_in_range.false_count else values


def _build_datetime(
    fields: dict[str, str | None], order: DateOrder, middle_year: int
) -> datetime | None:
    """Build a datetime in UTC from the groups of a date pattern, or None if they are invalid."""

    def parse_field(name: str, default: int = 0) -> int:
        return int(fields.get(name) or default)

    year = parse_field("year")
    if len(fields["year"] or "") == 2:
        earliest_year = middle_year - 50
        year = earliest_year + (year - earliest_year) % 100

    if "first_field" not in fields:
        month = parse_field("month")
        day = parse_field("day", default=1)
    elif order == "mdy":
        month = parse_field("first_field")
        day = parse_field("second_field")
    else:
        day = parse_field("first_field")
        month = parse_field("second_field")
    if "month_name" in fields:
        month = _MONTH_NUMBERS.get(fields["month_name"] or "", 0)

    hour = parse_field("hour")
    if meridiem := fields.get("meridiem"):
        if hour > 12:
            return None
        hour %= 12
        if meridiem == "pm":
            hour += 12
    minute = parse_field("minute")
    second = parse_field("second")
    microsecond = int((fields.get("fraction") or "")[:6].ljust(6, "0"))

    utc_offset = timedelta(hours=parse_field("offset_hours"), minutes=parse_field("offset_minutes"))
    if fields.get("offset_sign") == "-":
        utc_offset = -utc_offset
    try:
        return datetime(year, month, day, hour, minute, second, microsecond) - utc_offset
    except ValueError, OverflowError:
        return None
