"""Finding the levels of a model's terms whose cross-products would disclose a training row."""

from itertools import product

import numpy as np

from app.arrays import Floats, Mask
from app.formula.encoder import Encoder
from app.formula.terms import Factor
from app.modelling.fitted_model import FittedModel

MIN_DISCLOSED_ROWS = 3
"""The mean and the variance of fewer rows determine their values."""

ColumnKey = frozenset[tuple[Factor, int]]
"""For each factor of a product, the code of a level or the index of a basis column."""


class DesignCells:
    """The cells of a design: each term's levels, or combinations of levels.

    Row i of `indicators` combines the columns of [1 X] into the indicator of a cell, and row i of
    `products` into that indicator times a numeric column of the term. Reference levels, which have
    no column, are included.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._vectors: dict[ColumnKey, Floats | None] = {}
        self._identity = np.eye(len(encoder.names))
        self._index_columns()
        self.cells: list[ColumnKey] = []
        indicators = []
        products = []
        for key in self._list_keys():
            cell = frozenset(pair for pair in key if self._count_levels(pair[0]))
            indicator = self._build_vector(cell)
            vector = self._build_vector(key)
            if cell and vector is not None:
                self.cells.append(cell)
                indicators.append(np.zeros_like(vector) if indicator is None else indicator)
                products.append(vector)
        self.indicators = np.reshape(indicators, (-1, len(encoder.names)))
        self.products = np.reshape(products, self.indicators.shape)

    def count_rows(self, model: FittedModel) -> Floats:
        """Return each cell's training rows, estimated by weight where no count is stored."""
        ols = model.ols
        counts = self.indicators @ np.append(1.0, ols.mean[1:-1]) * ols.n_rows
        for index, cell in enumerate(self.cells):
            if len(cell) > 1:
                continue
            ((factor, code),) = cell
            sizes = model.encoder.state.levels[factor.key].row_counts
            if sum(sizes) == ols.n_rows:  # A group may share the pooled model's levels.
                counts[index] = sizes[code]
        return np.asarray(counts)

    def _count_levels(self, factor: Factor) -> int:
        """Return 0 for a numeric factor."""
        if factor not in self._categories:
            return 0
        return len(self._encoder.state.levels[factor.key].names)

    def _index_columns(self) -> None:
        self._categories = set[Factor]()
        constant = self._identity[0] if self._encoder.formula.intercept else None
        for term in (term for term in self._encoder.terms if term.term):
            choices = []
            for factor, codes in zip(term.term, term.codes, strict=True):
                if codes is not None:
                    self._categories.add(factor)
                indices = range(factor.degree or 1) if codes is None else codes
                choices.append([(factor, index) for index in indices])
            # The first factor varies fastest.
            for column, pairs in zip(term.columns, product(*choices[::-1]), strict=True):
                self._vectors[frozenset(pairs)] = self._identity[column]
            if constant is None and all(term.codes):
                constant = self._identity[term.columns].sum(axis=0)
        self._vectors[frozenset()] = constant

    def _list_keys(self) -> list[ColumnKey]:
        keys: list[ColumnKey] = []
        for term in (term for term in self._encoder.terms if any(term.codes)):
            sizes = [self._count_levels(factor) or factor.degree or 1 for factor in term.term]
            for indices in product(*map(range, sizes)):
                keys.append(frozenset(zip(term.term, indices, strict=True)))
        return keys

    def _build_vector(self, key: ColumnKey) -> Floats | None:
        """Express a product in the design's columns, or return None if they do not span it."""
        if key not in self._vectors:
            self._vectors[key] = None  # Ends the recursion through the other levels.
            for factor, code in sorted(key, key=lambda pair: pair[0].name):
                margin = key - {(factor, code)}
                others = [other for other in range(self._count_levels(factor)) if other != code]
                parts = [margin, *(margin | {(factor, other)} for other in others)]
                if others and self._is_reference(factor, code):
                    vectors = [v for v in map(self._build_vector, parts) if v is not None]
                    if len(vectors) == len(parts):
                        self._vectors[key] = vectors[0] - np.sum(vectors[1:], axis=0)
                        break
        return self._vectors[key]

    def _is_reference(self, factor: Factor, code: int) -> bool:
        return any(
            other == factor and codes is not None and code not in codes
            for term in self._encoder.terms
            for other, codes in zip(term.term, term.codes, strict=True)
        )


def is_small_count(counts: Floats) -> Mask:
    """Mark the row counts, which may be estimates, of cells that are small but not empty."""
    return (counts > 1e-6) & (counts < MIN_DISCLOSED_ROWS - 0.5)


def count_indicator_rows(ranges: Floats, row_count: Floats | int) -> Floats:
    """Return the rows at 1 and at 0 of each column that has only those values, or else zeros.

    `ranges` has the columns' lows, highs, means and standard deviations along its first axis.
    """
    low, high, mean, deviation = ranges
    is_indicator = (low == 0) & (high == 1) & (deviation**2 >= mean * (1 - mean) * (1 - 1e-9))
    return np.where(is_indicator, np.array([mean, 1 - mean]) * row_count, 0.0)


def find_small_directions(model: FittedModel) -> Floats:
    """Return the combinations of [1 X], a row each, that are zero outside one small level."""
    ols = model.ols
    identity = np.eye(len(model.encoder.names))
    if ols.n_rows < MIN_DISCLOSED_ROWS:
        return identity
    cells = DesignCells(model.encoder)
    ranges = ols.ranges[:-1].copy()
    if model.absorbed:  # The design's ranges are then within levels, unlike these.
        for name, column in model.encoder.untransformed_columns.items():
            ranges[column] = model.ranges[name]
    counts = count_indicator_rows(ranges.T, ols.n_rows)
    for term in (term for term in model.encoder.terms if term.indicates):
        counts[:, term.start] = np.array([1, 0]) * ols.mean[term.start] * ols.n_rows
    has_few_ones, has_few_zeros = is_small_count(counts)
    directions = [cells.products[is_small_count(cells.count_rows(model))], identity[has_few_ones]]
    if ols.intercept:
        directions.append(identity[0] - identity[has_few_zeros])
    return np.vstack(directions)
