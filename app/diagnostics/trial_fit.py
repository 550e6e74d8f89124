"""A fit to rows held in memory, on which shapes are searched for and remedies are tried."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from app.arrays import Floats
from app.cancellation import raise_if_cancelled
from app.diagnostics.auxiliary import REDUNDANT, Products
from app.diagnostics.evidence import fitted_scores
from app.regression.absorption import within
from app.regression.ols import solve
from app.regression.projection import beyond, whitener_of
from app.regression.residuals import Residuals
from app.regression.scan import Block
from app.regression.summary import summarise

CHUNK_CELLS = 250_000


class TrialFit(Residuals):
    @classmethod
    def fit(cls, block: Block, *, intercept: bool) -> TrialFit:
        ols = solve(summarise(block, is_rough=True), intercept=intercept)
        if block.level_leverage is not None:
            ols = replace(ols, trace=ols.rank + float(block.level_leverage.sum()))
        return cls(block, ols)

    def without(self, rows: Sequence[int]) -> TrialFit:
        block = self.block.take(~np.isin(self.block.rows, rows))
        return TrialFit.fit(block, intercept=self.ols.intercept)

    def scores(self, columns: Sequence[int]) -> Floats:
        """Return these columns at unit size, centred if the model has an intercept."""
        ols = self.ols
        size = np.hypot(ols.deviation, ols.mean - ols.shift)[columns]
        scores: Floats = self.centred[columns]
        if self.block.absorbed is not None:  # A bend is in the column as it was.
            scores += self.block.absorbed[np.array(columns, int) - 1]
            size = scores.std(axis=1)
        scores *= 1 / (size + (size == 0))[:, None]
        return scores

    def along_each(self, columns: Sequence[int], measure: Callable[[Floats], Products]) -> Products:
        """Measure these columns' scores and then the fitted values', a few at a time."""
        step, parts = max(CHUNK_CELLS // len(self.block), 1), []
        for start in range(0, len(columns) + 1, step):
            raise_if_cancelled()
            scores = self.scores(columns[start : start + step])
            is_last = start + step > len(columns)
            parts.append(measure(np.vstack([scores, fitted_scores(self)]) if is_last else scores))
        with_basis, inner = zip(*((part.with_basis, part.inner) for part in parts), strict=True)
        return Products(np.concatenate(with_basis), np.concatenate(inner))

    def beyond(self, columns: Floats) -> Floats:
        """Return orthonormal rows that span what these columns add to the design, once weighted."""
        added = beyond(self.basis, self.weigh(within(self.block, columns)))
        return np.asarray(whitener_of(added @ added.T, REDUNDANT) @ added)

    def against_residuals(self, added: Floats) -> Products:
        return Products.of(self.basis, self.weigh(within(self.block, added)), self.weighted)
