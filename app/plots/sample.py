"""Rows that stand for a larger table, and the choice of those to draw."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.regression.scan import Block, Shown, highest
from app.sampling import hash_row_indices

MAX_POINTS = 3_000
N_ENDS = 10
LARGEST = 1e150


def drawable(*columns: Floats) -> Mask:
    """Mark the rows in which nothing is missing, or so large that its square overflows."""
    return np.asarray(np.all([np.abs(values) < LARGEST for values in columns], axis=0))


@dataclass(frozen=True, slots=True)
class Sample:
    """Each of `rows` stands for `counts` of the `total`. A plot draws about `most` at most."""

    rows: Ints
    counts: Floats
    total: int
    most: int = MAX_POINTS

    @classmethod
    def join(cls, shown: Shown, total: int, most: int = MAX_POINTS) -> tuple[Sample, Block]:
        """Join a scan's `sample` and its `extremes`, which stand only for themselves."""
        extremes = shown.extremes.block
        both = Block.join([extremes, *shown.sample])
        rows, first = np.unique(both.rows, return_index=True)
        each = (total - len(extremes)) / max(len(rows) - len(extremes), 1)
        return cls(rows, np.where(first < len(extremes), 1.0, each), total, most), both.take(first)

    def choose(self, *columns: Floats, panels: int = 1) -> Ints:
        """Return the indices to draw: both ends of each column, and a seeded share of the rest."""
        usable, most = np.flatnonzero(drawable(*columns)), self.most // panels
        if len(usable) <= most:
            return usable
        rows = self.rows[usable]
        priority = hash_row_indices(rows, seed=1).astype(float)
        for values in columns:
            for score in (values[usable], -values[usable]):
                priority[highest(score, rows, N_ENDS)] = np.inf
        return usable[np.sort(highest(priority, rows, most))]

    def note(self, shown: Ints, *columns: Floats) -> str:
        """Say what was left out of a plot of these columns."""
        if len(self.rows) < self.total or len(shown) < np.count_nonzero(drawable(*columns)):
            return f"A sample of {len(shown):,} of {self.total:,} rows, with the extremes kept."
        if len(shown) < self.total:
            return f"{len(shown):,} of {self.total:,} rows have values to draw."
        return ""

    @property
    def estimate_note(self) -> str:
        if len(self.rows) == self.total:
            return ""
        return f"From a sample of {len(self.rows):,} of {self.total:,} rows, extremes kept."
