"""Residuals and gradients in twice the working precision, for iterative refinement.

Error-free transformations give that precision on every platform; `np.longdouble` does not.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from app.arrays import Floats
from app.regression.scan import Block, Sums
from app.regression.summary import centre

CHUNK_CELLS = 32_768  # A dozen temporaries of this size stay in the processor's cache.


@dataclass(frozen=True)
class ExactSums(Sums):
    """[1 X]ᵀW·r as exact fractions, and rᵀW·r, where r = y − [1 X]·estimates."""

    gradient: np.ndarray
    rss: float


def exact_gradient(block: Block, estimates: Floats) -> ExactSums:
    contrast = np.append(-estimates, 1.0)[:, None]
    step = max(CHUNK_CELLS // len(contrast), 256)
    highs, lows, rss = [], [], 0.0
    for start in range(0, len(block), step):
        data = centre(block.data[:, start : start + step], np.zeros(len(contrast)))
        halves = _split(data)
        high, low = _sum(*_product(data, halves, contrast), axis=0)
        residual = weighted = high + low
        low = (high - residual) + low
        if block.weights is not None:
            weights = block.weights[start : start + step]
            weighted, error = _product(weights, _split(weights), residual)
            low = low * weights + error
        products, errors = _product(data, halves, weighted)
        high, low = _sum(products, errors + data * low, axis=1)
        highs.append(high[:-1])
        lows.append(low[:-1])
        rss += float(weighted @ residual)
    high, low = _sum(np.array(highs), np.array(lows), axis=0)
    return ExactSums(fractions(high) + fractions(low), rss)


def fractions(values: Iterable[float]) -> np.ndarray:
    return np.array([Fraction(value) for value in values], dtype=object)


def _split(values: Floats) -> tuple[Floats, Floats]:
    """Veltkamp's split into halves of 26 bits, whose products are exact."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


def _product(left: Floats, halves: tuple[Floats, Floats], right: Floats) -> tuple[Floats, Floats]:
    """Dekker's product: the rounded result, and its rounding error."""
    (a, b), (c, d) = halves, _split(right)
    product = left * right
    return product, ((a * c - product) + a * d + b * c) + b * d


def _sum(values: Floats, errors: Floats, axis: int) -> tuple[Floats, Floats]:
    """Round `values` to a grid so coarse that they add exactly; add what is left to `errors`."""
    bound = np.abs(values).max(axis=axis, keepdims=True) * (values.shape[axis] + 2)
    grid = np.ldexp(1.0, np.frexp(bound)[1])
    coarse = (values + grid) - grid
    return coarse.sum(axis=axis), ((values - coarse) + errors).sum(axis=axis)
