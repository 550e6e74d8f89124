"""Array types, and the few operations on them that every layer needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def code_order(codes: Ints) -> Ints:
    """Return the positions code by code. Narrow codes are sorted by radix."""
    codes = codes - codes.min(initial=0)
    return np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")


def rows_by_code(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each code that occurs, in order, with its positions."""
    order = code_order(codes)
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else ():
        yield int(codes[rows[0]]), rows


def membership(codes: Ints, weights: Floats | None = None, n_codes: int = 0) -> sparse.csc_array:
    """Return the matrix that sums rows by their codes, shape (n_codes, n_rows)."""
    n_rows = len(codes)
    layout = np.ones(n_rows) if weights is None else weights, codes, np.arange(n_rows + 1)
    return sparse.csc_array(layout, shape=(n_codes or codes.max() + 1, n_rows))


def quantiles(ordered: Floats, *shares: float) -> Floats:
    """Of values that are already sorted, as R and NumPy define them."""
    places = np.array(shares) * (len(ordered) - 1)
    below, above = ordered[places.astype(int)], ordered[np.ceil(places).astype(int)]
    return np.asarray(below + (above - below) * (places % 1))


def stable_order(keys: Floats) -> Ints:
    """`np.argsort(keys, kind="stable")`, but for where NaN goes.

    Values sort several times faster than positions do, so each carries its position in its last
    bits. Only those that then look alike are sorted again.
    """
    packed, last_bits = (keys + 0.0).view(np.int64), (1 << len(keys).bit_length()) - 1
    np.bitwise_xor(packed, np.iinfo(np.int64).max, packed, where=packed < 0)  # They count down.
    packed &= ~last_bits
    packed |= np.arange(len(keys), dtype=np.min_scalar_type(-len(keys)))
    packed.sort()
    is_alike = (packed[:-1] | last_bits) >= packed[1:]
    packed &= last_bits
    tied = np.append(is_alike, False) | np.append(False, is_alike)
    rows = packed[tied]
    packed[tied] = rows[np.argsort(keys[rows], kind="stable")]
    return packed
