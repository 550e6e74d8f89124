"""All that a least-squares solver needs of the rows: ranges, and a factor of [1 X y].

Throughout this package, position 0 is the constant, 1…p are the design's columns, and the last is
the response. Columns are held less a `shift` near their mean. Keeping the constant beside them
makes up for whatever the shift misses, so a timestamp loses no digits to its size.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from app.arrays import Floats, Mask
from app.cancellation import raise_if_cancelled
from app.regression.coded import coded_gram
from app.regression.scan import Block, Blocks

CACHED_CELLS = 200_000
"""Centred so many at a time, cells are still in the processor's cache when they are multiplied."""
SMALL_CELLS = 20_000
"""Up to this size the most accurate method costs nothing that a caller would notice."""

# Cholesky loses about log10(variance inflation) digits, in the coefficients through the design's
# inflation and in the residual sum of squares through the response's.
CHOLESKY_DESIGN_INFLATION = 1e3
CHOLESKY_RESPONSE_INFLATION = 1e5
ROUGH_LENIENCE = 1e5
"""A fit that is only tried needs half of the digits."""
COUNTED_INFLATION = 1e6
"""An indicator's inflation is a ratio of counts, so a rare level alone takes it this far."""


@dataclass(frozen=True, slots=True)
class Summary:
    """`matrix` is the weighted cross-product of the shifted columns, or its triangular factor."""

    n_rows: int
    weight: float
    log_weight: float
    shift: Floats
    low: Floats
    high: Floats
    matrix: Floats
    triangular: bool
    counted: Mask | None = None  # The indicators that came as codes

    def about(self, shift: Floats) -> Floats:
        """Return `matrix` as it would be had the columns been shifted by `shift`."""
        step = self.shift - shift
        if self.triangular:
            return self.matrix + np.outer(self.matrix[:, 0], step)
        sums = self.matrix[0] + self.matrix[0, 0] / 2 * step
        moved: Floats = np.array([step, sums]).T @ np.array([sums, step])
        moved += self.matrix
        return moved

    def __add__(self, other: Summary) -> Summary:
        raise_if_cancelled()
        weight = self.weight + other.weight
        shift = self.shift + (other.shift - self.shift) * (other.weight / weight)
        first, second = self.about(shift), other.about(shift)
        return Summary(
            self.n_rows + other.n_rows,
            weight,
            self.log_weight + other.log_weight,
            shift,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            triangle(np.vstack([first, second])) if self.triangular else first + second,
            self.triangular,
            self.counted,
        )

    @property
    def deviation(self) -> Floats:
        """Each column's standard deviation, with divisor n, from a triangular summary."""
        spread: Floats = np.linalg.norm(self.matrix[1:], axis=0) / np.sqrt(self.weight)
        return np.where(self.low == self.high, 0.0, spread)


def centre(data: Floats, shift: Floats) -> Floats:
    """Return a row of ones above `data` less its shift. `data` may lack the response."""
    centred = np.empty((len(data) + 1, data.shape[1]))
    centred[0] = 1.0
    np.subtract(data, shift[1 : len(centred), None], out=centred[1:])
    return centred


def triangle(matrix: Floats) -> Floats:
    """Return the square R of a Householder QR, padded with zeros where rows are few."""
    factor = np.asarray(np.linalg.qr(matrix, mode="r"))
    missing = factor.shape[1] - len(factor)
    return np.pad(factor, ((0, missing), (0, 0))) if missing else factor


def invert(factor: Floats) -> Floats:
    """Invert an upper-triangular matrix. A singular one gives infinities."""
    if not factor.size:
        return factor
    inverse, singular = lapack.dtrtri(factor)
    return np.full_like(factor, np.inf) if singular else np.asarray(inverse)


def inflation(factor: Floats) -> Floats:
    """Return 1/(1 − R²) of each column of a triangular factor on all the others."""
    with np.errstate(all="ignore"):
        inverse = invert(factor / np.linalg.norm(factor, axis=0))
        return np.asarray(np.fmin(np.vecdot(inverse, inverse), np.inf))


def summarise_block(block: Block, *, triangular: bool = False) -> Summary:
    data, weights = block.data, block.weights
    ends = (data.min(axis=1), data.max(axis=1)) if block.ends is None else block.ends
    low, high = np.append(1.0, ends[0]), np.append(1.0, ends[1])
    weight = float(len(block) if weights is None else weights.sum())
    # Any value near the mean will do, since the constant makes up the difference.
    near = data[:, :256].mean(axis=1) if weights is None else data @ weights / weight
    shift = np.append(0.0, near.clip(low[1:], high[1:]))  # A constant column becomes exactly 0.
    counted = None
    if coded := block.coded:
        matrix = coded_gram(coded, centre(data, shift), weights)
        counted = np.ones(coded.width, dtype=bool)
        counted[coded.dense] = False
        full = np.array([0 * counted, matrix[0] >= weight * (1 - 1e-13), matrix[0] > 0], float)
        full[:, coded.dense] = shift, low, high
        shift, low, high = full
    elif triangular:
        matrix = triangle(_weighted(block, shift).T)
    else:
        step, matrix = max(CACHED_CELLS // len(shift), 4 * len(shift)), np.zeros((len(shift),) * 2)
        for start in range(0, len(block), step):
            centred = _weighted(block.run(start, start + step), shift)
            matrix += np.dot(centred, centred.T)
    log_weight = 0.0 if weights is None else float(np.log(weights).sum())
    return Summary(len(block), weight, log_weight, shift, low, high, matrix, triangular, counted)


def _weighted(block: Block, shift: Floats) -> Floats:
    centred = centre(block.data, shift)
    if block.weights is not None:
        centred *= np.sqrt(block.weights)
    return centred


def summarise(blocks: Blocks, *, is_rough: bool = False) -> Summary:
    """Return a triangular summary about the means: by Cholesky where that loses little, else QR."""
    summary = None if is_small(blocks) and not is_rough else blocks.compact.scan(summarise_block)
    if summary and (factor := _cholesky(summary, ROUGH_LENIENCE if is_rough else 1)) is not None:
        return about_means(replace(summary, matrix=factor, triangular=True))
    return about_means(blocks.scan(partial(summarise_block, triangular=True)))


def about_means(summary: Summary) -> Summary:
    mean = summary.shift + np.append(0.0, summary.matrix[0, 1:] / summary.matrix[0, 0])
    return replace(summary, shift=mean, matrix=summary.about(mean))


def is_small(blocks: Blocks) -> bool:
    return len(blocks) * (blocks.n_columns + 2) <= SMALL_CELLS


def _cholesky(summary: Summary, lenience: float) -> Floats | None:
    gram, limits = summary.matrix, np.full(len(summary.matrix), CHOLESKY_DESIGN_INFLATION)
    varying = np.flatnonzero(gram.diagonal() > 0)
    if summary.counted is not None:
        limits[summary.counted] = limits[0] = COUNTED_INFLATION
        factor = _skipping_cholesky(gram)
        skipped = np.flatnonzero(factor.diagonal() == 0)
        if np.intersect1d(skipped[~summary.counted[skipped]], varying).size:
            return None
        varying = np.setdiff1d(varying, skipped)
    else:
        constant = np.diag(gram.diagonal() <= 0)  # A 1 lets the factoring pass such a column.
        factor, failed = lapack.dpotrf(gram + constant)
        if failed:
            return None
        factor -= constant
    design = varying[:-1]
    if gram[-1, -1] >= CHOLESKY_RESPONSE_INFLATION * factor[-1, -1] ** 2:
        return None
    inflated = inflation(factor[design][:, design]) > lenience * limits[design]
    return None if inflated.any() else factor


def _skipping_cholesky(gram: Floats) -> Floats:
    """Leave a row of zeros for each column that earlier ones determine, as nested levels do."""
    factor = np.zeros_like(gram)
    for column, size in enumerate(gram.diagonal()):
        row = gram[column, column:] - factor[:column, column] @ factor[:column, column:]
        if row[0] > 1e-10 * size:
            factor[column, column:] = row / np.sqrt(row[0])
    return factor
