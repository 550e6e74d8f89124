"""Seeded sampling of rows by a hash of their indices, so that blocks share no random state."""

import numpy as np

from app.arrays import Ints


def hash_row_indices(row_indices: Ints, seed: int = 0) -> Ints:
    """Return a 32-bit multiplicative hash of each index."""
    hashes = row_indices.astype(np.uint32) + np.uint32((seed * 0x632BE5AB + 1) & 0xFFFFFFFF)
    hashes *= np.uint32(0x9E3779B1)
    hashes ^= hashes >> np.uint32(15)
    hashes *= np.uint32(0x85EBCA6B)
    return hashes


def sample_rows(row_indices: Ints, fraction: float) -> Ints:
    """Return the positions in `row_indices` of a fixed pseudo-random `fraction` of the rows."""
    if fraction >= 1:
        return np.arange(len(row_indices))
    return np.flatnonzero(hash_row_indices(row_indices) < int(fraction * 2**32))
