"""Conversion between UTC and a time zone's local time.

Arrow reads only a zone's listed transitions, which end by 2037. `zoneinfo` also applies the rule
for later years, so the transitions come from there.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, partial
from itertools import pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from app.arrays import Ints
from app.data.names import quote
from app.errors import InvalidError

_FIXED_OFFSET = re.compile(r"[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?")
_MICROSECONDS = 1_000_000
_DAY = 86_400
# No two transitions in the time zone database are this close.
_PROBE_SECONDS = 3 * _DAY
_PERIOD_SECONDS = 128 * _PROBE_SECONDS
_MIN_SECOND = int(datetime(1, 1, 3, tzinfo=UTC).timestamp())
_MAX_SECOND = int(datetime(9999, 12, 29, tzinfo=UTC).timestamp())
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_fixed_offset(zone: str | None) -> bool:
    """Return whether `zone` is a numeric offset such as +05:30."""
    return zone is not None and _FIXED_OFFSET.fullmatch(zone) is not None


def parse_offset(zone: str | None) -> int:
    """Return the seconds of a zone such as +05:30, or 0 for any other zone."""
    if zone is None or not is_fixed_offset(zone):
        return 0
    digits = zone[1:].replace(":", "").ljust(4, "0")
    seconds = 3_600 * int(digits[:2]) + 60 * int(digits[2:4])
    return -seconds if zone.startswith("-") else seconds


def is_known_zone(zone: str) -> bool:
    """Return whether `zone` is a fixed offset or is in the time zone database."""
    return _load_zone(zone) is not None


def describe_unknown_zone(zone: str) -> str:
    """Return the message for a zone that is not in the time zone database."""
    return (
        f"The time zone {quote(zone)} is not in this server's time zone database, so local times "
        "and date parts such as hour() cannot be computed. Convert the column to a zone such as "
        "Europe/Berlin or UTC."
    )


def compute_zone_offsets(timestamps: Ints, zone: str) -> Ints:
    """Return the UTC offset of `zone` at each of `timestamps`. Both are in microseconds."""
    transitions, offsets = _build_transition_table(timestamps, zone)
    return offsets[np.searchsorted(transitions[1:], timestamps, "right")]


def convert_to_utc(local_times: Ints, zone: str) -> Ints:
    """Return the UTC timestamps of `local_times`, in microseconds.

    A repeated local time is the earlier instant, and a skipped one is the transition itself.
    """
    transitions, offsets = _build_transition_table(local_times, zone)
    indices = np.searchsorted(transitions[1:] + offsets[:-1], local_times, "right")
    return np.asarray(np.maximum(local_times - offsets[indices], transitions[indices]))


@lru_cache(maxsize=256)
def _load_zone(zone: str) -> tzinfo | None:
    try:
        if is_fixed_offset(zone):
            return timezone(timedelta(seconds=parse_offset(zone)))
        return UTC if zone == "UTC" else ZoneInfo(zone)
    except ZoneInfoNotFoundError, ValueError, OSError:
        return None


def _build_transition_table(timestamps: Ints, zone: str) -> tuple[Ints, Ints]:
    """Return ascending transitions that cover `timestamps`, and the offset that starts at each."""
    rules = _load_zone(zone)
    if rules is None:
        raise InvalidError("unknown_time_zone", describe_unknown_zone(zone))
    periods = np.unique(timestamps // (_PERIOD_SECONDS * _MICROSECONDS)).tolist() or [0]
    # A local time may lie in the period next to that of its UTC instant.
    covered = sorted({period + step for period in periods for step in (-1, 0, 1)})
    table = np.concatenate([_find_transitions(rules, period) for period in covered])
    return table[:, 0] * _MICROSECONDS, table[:, 1] * _MICROSECONDS


@lru_cache(maxsize=16_384)
def _find_transitions(rules: tzinfo, period: int) -> Ints:
    """Return rows of a second and its offset: the start of `period`, then each change within it."""
    start = period * _PERIOD_SECONDS
    probes = range(start, start + _PERIOD_SECONDS + 1, _PROBE_SECONDS)
    offsets = [_get_offset(rules, second) for second in probes]
    rows = [(start, offsets[0])]
    for probe, (before, after) in zip(probes, pairwise(offsets), strict=False):
        if before != after:
            seconds = range(probe, probe + _PROBE_SECONDS + 1)
            index = bisect_left(seconds, True, key=partial(_has_offset, rules, after))
            rows.append((seconds[index], after))
    return np.array(rows, np.int64)


def _has_offset(rules: tzinfo, offset: int, second: int) -> bool:
    return _get_offset(rules, second) == offset


def _get_offset(rules: tzinfo, second: int) -> int:
    instant = _EPOCH + timedelta(seconds=min(max(second, _MIN_SECOND), _MAX_SECOND))
    offset = instant.astimezone(rules).utcoffset() or timedelta()
    return int(offset.total_seconds())
