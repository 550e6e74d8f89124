"""The normal equations of several fixed effects, solved from their cross-tabulation.

The effect with the most levels is eliminated, and its Schur complement is solved for the other
effects by preconditioned conjugate gradients.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
lazy from scipy.sparse import csgraph, linalg

from app.arrays import Floats, Ints
from app.errors import InvalidError

TOLERANCE = 1e-11
"""Of the residual of conjugate gradients, relative to the norm of the centered column."""
MAX_JACOBI_STEPS = 100
MAX_STEPS = 20_000
MAX_ENVELOPE = 20_000_000
PROBE_SCALE = 10.0
"""Makes disconnected levels differ clearly in the null vector, even in single precision."""
MAX_VARIANCE_ERROR = 0.05
"""The relative error up to which a level's variance is taken from its row count alone."""
MAX_EXACT_LEVELS = 128
MAX_LOADING_CELLS = 16_000_000
MAX_PROJECTIONS = 64
"""Random projections give a variance with a relative standard error of √(2/count)."""

type Preconditioner = Callable[[Floats], Floats]


class CrossedEffects:
    """The normal equations of two or more effects.

    Parameters
    ----------
    levels : shape (effect_count, row_count)
    weights : shape (row_count,)
    level_weights : for each effect, shape (level_count,)
    """

    def __init__(
        self,
        levels: Ints,
        weights: Floats,
        level_weights: Sequence[Floats],
        checkpoint: Callable[[], None],
    ) -> None:
        self.levels = levels
        self.weights = weights
        self.level_weights = level_weights
        self.checkpoint = checkpoint
        by_size = sorted(range(len(levels)), key=lambda effect: -len(level_weights[effect]))
        self.eliminated, *self.retained = by_size
        self.eliminated_weights = level_weights[self.eliminated][:, None]
        crosstabs = [self._cross_tabulate(self.eliminated, effect) for effect in self.retained]
        self.crosstab = sparse.hstack(crosstabs, format="csr")
        self.retained_gram = self._build_retained_gram()
        self.diagonal = self.retained_gram.diagonal()[:, None]
        self.largest_step = 1.0
        """Of conjugate gradients so far. It approaches 1/(the smallest nonzero eigenvalue)."""

    def solve(
        self, level_sums: Sequence[Floats], column_norms: Floats
    ) -> tuple[list[Floats], list[Floats]]:
        """Return each effect's coefficients, and its part of a random vector of the null space.

        `level_sums` has, for each effect, the centered columns' weighted sums, shape
        (level_count, column_count). `column_norms` are those columns' weighted norms.
        """
        eliminated_means = level_sums[self.eliminated] / self.eliminated_weights
        retained_sums = np.vstack([level_sums[effect] for effect in self.retained])
        right_side = retained_sums - self.crosstab.T @ eliminated_means
        # What a solve fails to recover of a random vector lies in the null space.
        probe = np.random.default_rng(0).normal(scale=PROBE_SCALE, size=self.diagonal.shape)
        probe_norm = np.linalg.norm(probe * np.sqrt(self.diagonal))
        solution = self._solve_complement(
            np.hstack([right_side, self._apply_complement(probe)]),
            np.append(column_norms, probe_norm / 10),
        )
        solution[:, -1:] -= probe
        by_effect = self._expand(solution)
        coefficients = [each[:, :-1] for each in by_effect]
        coefficients[self.eliminated] = coefficients[self.eliminated] + eliminated_means
        return coefficients, [each[:, -1] for each in by_effect]

    def compute_variance_loadings(self) -> list[Floats] | None:
        """Return, for each effect, an array of shape (level_count, loading_count), after `solve`.

        Over σ², the variance of a sum of one level of each effect is 1/(weight of the eliminated
        level) plus the squared norm of the sum of their loadings. Return None if the levels are
        so well connected that their weights give that variance.
        """
        retained_variance = np.mean(1 / self.diagonal)
        total_variance = retained_variance + np.mean(1 / self.eliminated_weights)
        if (self.largest_step - 1) * retained_variance <= MAX_VARIANCE_ERROR * total_variance:
            return None
        retained_count = len(self.diagonal)
        max_count = MAX_LOADING_CELLS // (retained_count + len(self.eliminated_weights))
        if retained_count <= min(MAX_EXACT_LEVELS, max_count):
            eigenvalues, axes = np.linalg.eigh(self._apply_complement(np.eye(retained_count)))
            is_nonzero = eigenvalues > 1e-11 * self.diagonal.max()
            return self._expand(axes[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))
        count = min(MAX_PROJECTIONS, max_count)
        right_side = self._simulate_right_sides(count)
        solution = self._solve_complement(right_side, np.full(count, np.sqrt(len(self.weights))))
        return self._expand(solution / np.sqrt(count))

    def _cross_tabulate(self, first: int, second: int) -> sparse.csr_array:
        if first == second:
            return sparse.diags_array(self.level_weights[first], format="csr")
        shape = len(self.level_weights[first]), len(self.level_weights[second])
        cells = self.levels[first], self.levels[second]
        return sparse.csr_array((self.weights, cells), shape=shape)

    def _build_retained_gram(self) -> sparse.csr_array:
        effects = self.retained
        upper = {(j, k): self._cross_tabulate(j, k) for j in effects for k in effects if j <= k}
        blocks = [[upper[j, k] if j <= k else upper[k, j].T for k in effects] for j in effects]
        return sparse.block_array(blocks, format="csr")

    def _apply_complement(self, values: Floats) -> Floats:
        eliminated_means = self.crosstab @ values / self.eliminated_weights
        return np.asarray(self.retained_gram @ values - self.crosstab.T @ eliminated_means)

    def _expand(self, solution: Floats) -> list[Floats]:
        """Split the retained levels' values by effect, and back-substitute for the eliminated."""
        ends = np.cumsum([len(self.level_weights[effect]) for effect in self.retained])
        by_effect = dict(zip(self.retained, np.split(solution, ends[:-1]), strict=True))
        by_effect[self.eliminated] = -(self.crosstab @ solution) / self.eliminated_weights
        return [by_effect[effect] for effect in range(len(self.levels))]

    def _simulate_right_sides(self, count: int) -> Floats:
        """Return the right sides of seeded white noise, whose covariance is the complement."""
        random = np.random.default_rng(0)
        sqrt_weights = np.sqrt(self.weights)
        right_sides = np.empty((len(self.diagonal), count))
        for index in range(count):
            self.checkpoint()
            weighted_noise = sqrt_weights * random.normal(size=len(sqrt_weights))
            sums = [np.bincount(codes, weighted_noise) for codes in self.levels]
            eliminated_means = sums[self.eliminated] / self.level_weights[self.eliminated]
            retained_sums = np.concatenate([sums[effect] for effect in self.retained])
            right_sides[:, index] = retained_sums - self.crosstab.T @ eliminated_means
        return right_sides

    def _solve_complement(self, right_side: Floats, norms: Floats) -> Floats:
        solution = self._run_conjugate_gradients(
            right_side, norms, self._divide_by_diagonal, MAX_JACOBI_STEPS
        )
        if solution is None:
            preconditioner = self._sparse_factorization or self._divide_by_diagonal
            solution = self._run_conjugate_gradients(right_side, norms, preconditioner, MAX_STEPS)
        if solution is None:
            detail = "The fixed effects are too loosely connected to be solved. Absorb fewer."
            raise InvalidError("not_converged", detail)
        return solution

    def _divide_by_diagonal(self, residual: Floats) -> Floats:
        return np.asarray(residual / self.diagonal)

    def _run_conjugate_gradients(
        self, right_side: Floats, norms: Floats, precondition: Preconditioner, max_steps: int
    ) -> Floats | None:
        """Solve for each column of `right_side`; return None if one needs over `max_steps`."""
        solution = np.zeros_like(right_side)
        residual = right_side.copy()
        direction = precondition(residual)
        squared_norm = np.einsum("ij,ij->j", residual, direction)
        # Where the eliminated effect determines a column, its right side is only rounding error,
        # which no solution fits. So the tolerance is also relative to the column's own norm.
        threshold = TOLERANCE**2 * np.maximum(squared_norm, norms**2)
        for _ in range(max_steps):
            is_active = squared_norm > threshold
            if not is_active.any():
                return solution
            self.checkpoint()
            image = self._apply_complement(direction)
            curvature = np.einsum("ij,ij->j", direction, image)
            step = np.divide(squared_norm, curvature, np.zeros_like(norms), where=is_active)
            self.largest_step = max(self.largest_step, float(step.max()))
            solution += step * direction
            residual -= step * image
            preconditioned = precondition(residual)
            previous = squared_norm
            squared_norm = np.einsum("ij,ij->j", residual, preconditioned)
            momentum = np.divide(squared_norm, previous, np.zeros_like(norms), where=is_active)
            direction = preconditioned + momentum * direction
        return None

    @cached_property
    def _sparse_factorization(self) -> Preconditioner | None:
        """Loosely connected levels slow the iteration, but leave a factorization sparse."""
        crosstab = self.crosstab
        if np.square(np.diff(crosstab.indptr), dtype=float).sum() > 5 * MAX_ENVELOPE:
            return None
        inverse_weights = sparse.diags_array(1 / self.level_weights[self.eliminated])
        complement = self.retained_gram - crosstab.T @ inverse_weights @ crosstab
        complement = (complement + sparse.diags_array(1e-7 * self.diagonal[:, 0])).tocsr()
        order = csgraph.reverse_cuthill_mckee(complement, symmetric_mode=True)
        banded = complement[order][:, order]
        first_columns = np.minimum.reduceat(banded.indices, banded.indptr[:-1])
        if (np.arange(len(order)) - first_columns).sum() > MAX_ENVELOPE:
            return None
        factor = linalg.splu(banded.tocsc(), "NATURAL", diag_pivot_thresh=0)
        inverse_order = np.argsort(order)
        return lambda residual: np.asarray(factor.solve(residual[order]))[inverse_order]
