"""Pearson correlations, each pair over the rows where both columns are finite."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats

HIGH_CORRELATION = 0.75


@dataclass(frozen=True, slots=True)
class PairSums:
    """Entry (i, j) of `mean` and `squares` describes column i over the rows it shares with j."""

    count: Floats
    mean: Floats
    squares: Floats
    products: Floats

    @classmethod
    def of(cls, values: Floats) -> PairSums:
        """`values` has shape (n_columns, n_rows)."""
        present, square = np.isfinite(values), (len(values),) * 2
        # Shifting by a value of the column's own keeps digits, and a constant column at zero.
        shift = np.nan_to_num(np.take_along_axis(values, present.argmax(1)[:, None], 1), posinf=0)
        with np.errstate(all="ignore"):
            shifted = values - shift
            if present.all():
                count, sums = np.full(square, float(values.shape[1])), shifted.sum(1, keepdims=True)
                products = np.dot(shifted, shifted.T)
                squares = products.diagonal()[:, None]
            else:
                shifted[~present], mask = 0.0, present.astype(float)
                count, sums = mask @ mask.T, shifted @ mask.T
                products, squares = shifted @ shifted.T, (shifted * shifted) @ mask.T
            mean = sums / np.maximum(count, 1)
            centred = squares - sums * mean
            centred[centred <= 1e-13 * squares] = 0.0
            return cls(count, mean + shift, centred, products - sums * mean.T)

    def __add__(self, other: PairSums) -> PairSums:
        count = self.count + other.count
        with np.errstate(all="ignore"):
            gap, share = other.mean - self.mean, other.count / np.maximum(count, 1)
            weight = self.count * share
            return PairSums(
                count,
                self.mean + gap * share,
                self.squares + other.squares + gap * gap * weight,
                self.products + other.products + gap * gap.T * weight,
            )

    def correlation(self) -> Floats:
        """NaN where a column does not vary over the pair's rows."""
        with np.errstate(all="ignore"):
            spread = np.sqrt(np.where(self.squares > 0, self.squares, np.nan))
            matrix = (self.products / (spread * spread.T)).clip(-1, 1)
        np.fill_diagonal(matrix, matrix.diagonal().round())
        return np.asarray((matrix + matrix.T) / 2)


def high_pairs(matrix: Floats, names: Sequence[str]) -> list[tuple[str, str, float]]:
    """Return the pairs that move together, the strongest first."""
    pairs = np.argwhere(np.triu(np.abs(matrix) > HIGH_CORRELATION, 1)).tolist()
    found = [(names[i], names[j], float(matrix[i, j])) for i, j in pairs]
    return sorted(found, key=lambda pair: -abs(pair[2]))
