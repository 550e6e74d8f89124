"""The UTC offsets that timestamps were written with, from which their local time is recovered.

A stored table keeps them in a hidden column beside each datetime column that `has_utc_offsets`.
"""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from app.data.schema import NO_ZONE, SEVERAL_ZONES, Column
from app.data.zones import compute_zone_offsets, is_fixed_offset, is_known_zone, parse_offset

OFFSET_TYPE = pa.int32()
"""Seconds east of UTC. Null means that the cell gives no local time: it has no zone, or is in Z."""
UTC = "UTC"
ZERO_OFFSET = "+00:00"
_UTC_ZONES = frozenset({UTC, ZERO_OFFSET})
_PREFIX = " utc_offset "  # Column names are trimmed, so none starts with a space.


def get_offset_name(name: str) -> str:
    """Return the name under which the offsets of the column `name` are stored and evaluated."""
    return _PREFIX + name


def is_offset_name(name: str) -> bool:
    """Return whether `name` is that of a hidden column of UTC offsets."""
    return name.startswith(_PREFIX)


def list_offset_names(columns: Iterable[Column]) -> list[str]:
    """Return the names of the hidden offset columns of `columns`."""
    return [get_offset_name(column.name) for column in columns if column.has_utc_offsets]


def choose_zone(zones: Sequence[str], before: Column | None) -> tuple[str, bool]:
    """Return a column's `zone` and `has_utc_offsets`, from its cells and what it extends."""
    # The offsets of earlier rows are known only if they were stored, or are all zero.
    if before and before.zone and not (before.has_utc_offsets or before.zone in _UTC_ZONES):
        return before.zone, False
    if set(zones) <= _UTC_ZONES:
        return (ZERO_OFFSET if zones else NO_ZONE), bool(before and before.has_utc_offsets)
    if len(set(zones)) > 1 or zones[0] == SEVERAL_ZONES:
        return SEVERAL_ZONES, True
    return zones[0], is_fixed_offset(zones[0]) or (before is not None and before.zone != NO_ZONE)


def compute_offsets(timestamps: pa.Array, zones: pa.Array) -> pa.Array:
    """Return the offset of each of `timestamps`, which are in UTC, in its own entry of `zones`."""
    encoded = zones.dictionary_encode()
    names = encoded.dictionary.to_pylist()
    fixed = [parse_offset(zone) if is_fixed_offset(zone) else None for zone in names]
    offsets = pa.array(fixed, OFFSET_TYPE).take(encoded.indices)
    if len(names) == 1 and names[0] not in (UTC, SEVERAL_ZONES, "") and fixed[0] is None:
        # Only a typed column has a named zone.
        offsets = _compute_named_offsets(timestamps, names[0])
    return pc.if_else(timestamps.is_valid(), offsets, None)


def _compute_named_offsets(timestamps: pa.Array, zone: str) -> pa.Array:
    if not is_known_zone(zone):
        return pa.nulls(len(timestamps), OFFSET_TYPE)
    offsets = compute_zone_offsets(timestamps.cast(pa.int64()).fill_null(0).to_numpy(), zone)
    return pa.array(offsets // 1_000_000, OFFSET_TYPE)
