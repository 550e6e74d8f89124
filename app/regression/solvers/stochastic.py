"""One epoch of mini-batch or stochastic descent, without a Python loop over the rows.

Each batch's residuals depend linearly on those of the batches before it. So the residuals that a
run of batches would meet solve one unit lower-triangular system, and give its updates exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from app.arrays import Floats, Ints
from app.regression.scaling import Scaler
from app.regression.scan import Blocks
from app.regression.summary import centre

RUN_ROWS = 96


@dataclass
class Epochs:
    blocks: Blocks
    scaler: Scaler
    columns: Ints
    mean_weight: float
    batch_size: int
    random: np.random.Generator
    longest_row: float = 0.0

    @property
    def stable_rate(self) -> float:
        """A rate at which no row seen so far can overshoot."""
        return 1 / (2 * self.longest_row)

    def textbook(self, weights: Floats, rate: float) -> Floats:
        """Return the weights after w ← w − rate·∇MSE(batch) for every batch."""
        for design, response in self._shuffled():
            weights = self._run(weights, design, response, rate, np.zeros_like(weights))
        return weights

    def variance_reduced(self, gradient: Floats) -> Floats:
        """Return the move of an SVRG epoch from a point with this full gradient.

        Each batch corrects the full gradient for the way come since, so the noise dies away.
        """
        move = np.zeros_like(gradient)
        for design, response in self._shuffled():
            rate = min(self.stable_rate, 50 * self.batch_size / len(self.blocks))
            move = self._run(move, design, np.zeros_like(response), rate, gradient)
        return move

    def _shuffled(self) -> Iterator[tuple[Floats, Floats]]:
        shift, scale = np.append(self.scaler.center, 0.0), np.append(self.scaler.scale, 1.0)
        for block in self.blocks.shuffled(self.random):
            data = centre(block.data, shift)
            data /= scale[:, None]
            if block.weights is not None:
                data *= np.sqrt(block.weights / self.mean_weight)
            design = np.ascontiguousarray(data[self.columns].T)
            self.longest_row = max(self.longest_row, np.einsum("ij,ij->i", design, design).max())
            yield design, data[-1]

    def _run(
        self, weights: Floats, design: Floats, response: Floats, rate: float, drift: Floats
    ) -> Floats:
        size = min(self.batch_size, len(design))
        run = max(RUN_ROWS // size, 1) * size
        batch = np.arange(len(design)) // size
        steps = 2 * rate / np.bincount(batch)[batch]
        targets = response + rate * (batch % (run // size)) * (design @ drift)
        earlier = batch[:run, None] < batch[:run] if 1 < size < run else None
        stepped = design * steps[:, None]
        for start in range(0, len(design), run):
            rows, moves = design[start : start + run], stepped[start : start + run]
            residuals = rows @ weights - targets[start : start + run]
            if len(rows) > size:
                coupling = moves @ rows.T
                if earlier is not None:
                    coupling *= earlier[: len(rows), : len(rows)]
                residuals = blas.dtrsv(coupling.T, residuals, lower=1, diag=1)
            weights = weights - residuals @ moves - rate * -(-len(rows) // size) * drift
        return weights
