"""The rank of the indicator matrix of several fixed effects, for the degrees of freedom."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
lazy from scipy.sparse import csgraph

from app.arrays import Ints, membership

MAX_DENSE_LEVELS = 2_000
"""A pivoted Cholesky factorization of this order takes about 0.1 s."""
MAX_PRODUCT_OPERATIONS = 100_000_000
PIVOT_TOLERANCE = 1e-9
"""Relative to a level's row count. Rounding leaves pivots below 1e-12."""


def compute_indicator_rank(levels: Ints) -> int:
    """Return the number of linearly independent levels, including the one for the intercept.

    The result is exact for two effects, and for more where the smaller effects have at most
    MAX_DENSE_LEVELS levels in total. Otherwise it is an upper bound, so inference is conservative.

    Parameters
    ----------
    levels : shape (effect_count, row_count)
        Non-negative level codes, which need not be consecutive.
    """
    indicators = [_build_indicator_matrix(codes) for codes in levels]
    indicators.sort(key=lambda matrix: matrix.shape[0], reverse=True)
    if len(indicators) > 2:
        exact_rank = _compute_rank_by_factorization(indicators)
        if exact_rank is not None:
            return exact_rank
    level_count = sum(matrix.shape[0] for matrix in indicators)
    return int(level_count - _count_pairwise_redundancies(indicators))


def _build_indicator_matrix(codes: Ints) -> sparse.csr_array:
    """Return the indicators of the levels that occur, shape (level_count, row_count)."""
    consecutive_codes = np.cumsum(np.bincount(codes) > 0) - 1
    return membership(consecutive_codes[codes]).tocsr()


def _count_pairwise_redundancies(indicators: list[sparse.csr_array]) -> int:
    """Count the redundant levels that pairs of effects show.

    Two effects have one redundant level for each connected component of their bipartite graph
    (Abowd, Creecy and Kramarz). Those along a spanning tree of the effects are independent.
    """
    component_counts = np.zeros((len(indicators), len(indicators)))
    for first, second in combinations(range(len(indicators)), 2):
        crosstab = indicators[first] @ indicators[second].T
        graph = sparse.block_array([[None, crosstab], [crosstab.T, None]])
        component_counts[first, second], _ = csgraph.connected_components(graph, directed=False)
    maximum_spanning_tree = -csgraph.minimum_spanning_tree(-component_counts)
    return int(maximum_spanning_tree.sum())


def _compute_rank_by_factorization(indicators: list[sparse.csr_array]) -> int | None:
    """Eliminate the first effect and factorize the Schur complement; None if that is too large."""
    largest = indicators[0]
    if sum(matrix.shape[0] for matrix in indicators[1:]) > MAX_DENSE_LEVELS:
        return None
    others = sparse.vstack(indicators[1:], format="csr")
    crosstab = (largest @ others.T).tocsr()
    if np.square(np.diff(crosstab.indptr), dtype=float).sum() > MAX_PRODUCT_OPERATIONS:
        return None
    level_means = sparse.diags_array(1 / largest.sum(axis=1)) @ crosstab
    schur_complement = (others @ others.T - crosstab.T @ level_means).toarray()
    norms = np.sqrt(others.sum(axis=1))
    schur_complement /= np.outer(norms, norms)
    if schur_complement.diagonal().max() <= PIVOT_TOLERANCE:  # LAPACK always takes a first pivot.
        return int(largest.shape[0])
    _, _, complement_rank, _ = lapack.dpstrf(schur_complement, tol=PIVOT_TOLERANCE)
    return int(largest.shape[0] + complement_rank)
