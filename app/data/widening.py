"""Widening float32 and float16 through their shortest decimal, so that 0.2 stays 0.2."""

from functools import cache

import numpy as np
import pyarrow as pa

from app.arrays import Floats

_FRACTION_BITS = 23
_EXPONENT_BIAS = 127
_MAX_EXACT_POWER = 22  # 1e22 is the largest power of ten that a double holds exactly.
_CHUNK_SIZE = 16_384  # Keeps the intermediate arrays in the processor's cache.


def convert_to_float64(values: np.ndarray) -> Floats:
    """Return a vector of numbers as float64. Each narrow float is read as its shortest decimal."""
    if values.dtype == np.float16:
        return _build_float16_table()[values.view(np.uint16)]
    if values.dtype != np.float32:
        return values.astype(np.float64, copy=False)
    widened = np.empty(len(values))
    for start in range(0, len(values), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        widened[chunk] = _convert_float32(values[chunk])
    return widened


def convert_arrow_to_float64(values: pa.Array) -> pa.Array:
    """Return an Arrow array of floats as float64."""
    if values.type == pa.float64():
        return values
    widened = convert_to_float64(values.to_numpy(zero_copy_only=False))
    return pa.array(widened, from_pandas=values.null_count > 0)


def restore_decimals(values: Floats, dtype: np.dtype) -> Floats:
    """Shorten those of `values` that are exact in `dtype`, as a sender's own widening left them."""
    with np.errstate(over="ignore"):
        narrow = values.astype(dtype)
    return np.where(narrow == values, convert_to_float64(narrow), values)


@cache
def _build_float16_table() -> Floats:
    every_value = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        return every_value.astype(str).astype(np.float64)


@cache
def _build_scale_table(direction: int) -> Floats:
    """Return, by sign and exponent bits, the smallest power of ten above the float32 spacing.

    A `direction` of -1 inverts it. It is NaN unless the result is an integer that a double holds.
    """
    exponents = np.arange(256) - _EXPONENT_BIAS - _FRACTION_BITS
    powers = direction * (np.floor(exponents * np.log10(2)).astype(int) + 1)
    powers[0] = 0  # Zero. A subnormal number fails the round trip, and is formatted.
    scales = [float(10**k) if 0 <= k < _MAX_EXACT_POWER else np.nan for k in powers.tolist()]
    return np.tile(scales, 2)


def _convert_float32(values: np.ndarray) -> Floats:
    """Round to the two decimal precisions that can be the shortest, as formatting is far slower.

    At most one decimal of the coarser precision rounds to a given float32. If there is none, the
    nearest one of the finer precision is the shortest.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        widened = _round_fractions(values)
        failed = np.flatnonzero(widened.astype(np.float32) != values)
        for widen_rest in (_round_large_values, _format_and_parse):
            if failed.size:
                widened[failed] = widen_rest(values[failed])
                failed = failed[widened[failed].astype(np.float32) != values[failed]]
    return widened


def _round_fractions(values: np.ndarray) -> Floats:
    scales = _build_scale_table(-1).take(values.view(np.uint32) >> _FRACTION_BITS)
    coarse = np.rint(values * scales) / scales
    scales *= 10
    fine = np.rint(values * scales) / scales
    return _choose_shorter(values, coarse, fine)


def _round_large_values(values: np.ndarray) -> Floats:
    steps = _build_scale_table(1).take(values.view(np.uint32) >> _FRACTION_BITS)
    coarse = np.rint(values / steps) * steps
    steps /= 10
    fine = np.rint(values / steps) * steps
    return _choose_shorter(values, coarse, fine)


def _choose_shorter(values: np.ndarray, coarse: Floats, fine: Floats) -> Floats:
    return np.where(coarse.astype(np.float32) == values, coarse, fine)


def _format_and_parse(values: np.ndarray) -> Floats:
    return np.asarray(pa.array(values).cast(pa.string()).cast(pa.float64()))
