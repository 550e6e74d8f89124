"""Extract date parts in local time. A datetime is a number of days since the Unix epoch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.arrays import Floats, Ints, Mask
from app.data.schema import SEVERAL_ZONES
from app.data.type_inference.dates import TIMESTAMP
from app.data.zones import compute_zone_offsets

DATE_PARTS = {
    "year": pc.year,
    "quarter": pc.quarter,
    "month": pc.month,
    "weekday": partial(pc.day_of_week, count_from_zero=False),
    "hour": pc.hour,
}
SECONDS_PER_DAY = 86_400
_MILLISECONDS_PER_DAY = 86_400_000
_MAX_ABSOLUTE_DAYS = 3e6


def extract_date_part(extract: Callable[..., Any], days: Floats, zone: str | None = None) -> Floats:
    """Apply `extract`, one of DATE_PARTS, to `days` in the local time of `zone`.

    `days` and the result have shape (row_count,). Missing and out-of-range dates give NaN.
    """
    is_valid, timestamps = _convert_to_microseconds(days)
    if zone:
        timestamps += compute_zone_offsets(timestamps, zone)
    parts = extract(pa.array(timestamps, TIMESTAMP)).to_numpy()
    return np.asarray(np.where(is_valid, parts, np.nan))


def compute_utc_offset(days: Floats, zone: str | None) -> Floats:
    """Return the UTC offset of `zone` in seconds at each of `days`, shape (row_count,)."""
    if not zone or zone == SEVERAL_ZONES:
        return np.zeros_like(days)
    is_valid, timestamps = _convert_to_microseconds(days)
    return np.where(is_valid, compute_zone_offsets(timestamps, zone) / 1e6, np.nan)


def _convert_to_microseconds(days: Floats) -> tuple[Mask, Ints]:
    """Return which of `days` are in range, and their timestamps, rounded to the millisecond."""
    is_valid = np.abs(days) < _MAX_ABSOLUTE_DAYS
    milliseconds = np.rint(np.where(is_valid, days, 0) * _MILLISECONDS_PER_DAY).astype(np.int64)
    return is_valid, milliseconds * 1_000


def convert_to_local_time(days: Floats, offsets: Floats | float, default_offset: float) -> Floats:
    """Add to `days`, shape (row_count,), the UTC `offsets` in seconds, or the default for NaN."""
    offset_seconds = np.where(np.isnan(offsets), default_offset, offsets)
    # Rounding to milliseconds keeps a local time equal to the literal that denotes it.
    milliseconds = np.rint(days * _MILLISECONDS_PER_DAY) + offset_seconds * 1_000
    return np.asarray(milliseconds / _MILLISECONDS_PER_DAY)


def compute_local_day(days: Floats, zone: str | None) -> Floats:
    """Return the calendar date in `zone` of each of `days`, shape (row_count,), in whole days."""
    local_seconds = np.rint(days * SECONDS_PER_DAY + compute_utc_offset(days, zone))
    return np.floor(local_seconds / SECONDS_PER_DAY)
