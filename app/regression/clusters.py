"""Sums by cluster, and how many clusters each coefficient really rests on.

Clustered errors estimate a variance from the clusters that inform a coefficient. With one treated
state among 50 there is one such cluster, whatever the degrees of freedom say.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from app.arrays import Floats, Ints, membership
from app.regression.ols import Ols
from app.regression.residuals import FULL_LEVERAGE, Residuals

MAX_COUNTED = 4096
"""More clusters than this are folded together for counting, which only needs to find a few."""

FEWEST_CLUSTERS = 2.25
LEAST_SEEN = 0.25
WORST_SIZE = 0.14
"""The usual errors stand unless a 5% test with them would reject a true null this often."""


@dataclass(frozen=True, slots=True)
class ClusterSums:
    """Values summed by cluster. Pieces are regrouped only once they outgrow the first."""

    pieces: list[tuple[Ints, Floats]]

    @classmethod
    def of(cls, clusters: Ints, values: Floats) -> ClusterSums:
        if (size := int(clusters.max()) + 1) <= 10 * len(clusters):  # Counting then beats sorting.
            found, places = np.flatnonzero(np.bincount(clusters)), np.empty(size, np.intp)
            places[found] = np.arange(len(found))
            index = places[clusters]
        else:
            found, index = np.unique(clusters, return_inverse=True)
        return cls([(found, membership(index) @ values)])

    def regrouped(self) -> ClusterSums:
        clusters, values = zip(*self.pieces, strict=True)
        return ClusterSums.of(np.concatenate(clusters), np.concatenate(values))

    def __add__(self, other: ClusterSums) -> ClusterSums:
        merged = ClusterSums(self.pieces + other.pieces)
        sizes = [len(clusters) for clusters, _ in merged.pieces]
        return merged.regrouped() if sum(sizes) > 4 * sizes[0] else merged

    @property
    def total(self) -> Floats:
        """Shape (n_clusters, n_values)."""
        return self.regrouped().pieces[0][1]


def design_sums(residuals: Residuals, clusters: Ints) -> ClusterSums:
    """Sum each row's squared pull on every coefficient, its whitened design, and its weight."""
    rank, basis = residuals.ols.rank, residuals.basis.T
    values = np.empty((len(clusters), 2 * rank + 1))
    np.square(np.dot(basis, _directions(residuals.ols)), out=values[:, :rank])
    values[:, rank:-1] = residuals.weigh(residuals.basis).T
    values[:, -1] = 1.0 if residuals.block.weights is None else residuals.block.weights
    return ClusterSums.of(clusters % MAX_COUNTED, values)


def corrections(ols: Ols, sums: Floats, n_clusters: int) -> Floats:
    """Return a multiplier of the standard error and degrees of freedom for each kept column.

    They are 1 and G − 1 where the usual errors hold, and NaN where nothing can be said. Between,
    they follow Bell and McCaffrey: the variance is scaled up by what the fit absorbs of it, and t
    has one degree of freedom fewer than the effective number of clusters, 1/Σ(share of variance)².
    """
    shares, totals, sizes = sums[:, : ols.rank], sums[:, ols.rank : -1], sums[:, -1:]
    means = totals / np.sqrt(sizes)
    # A cluster's residuals cannot show what the fit absorbs: through the coefficient itself, or
    # through the cluster's mean, which other columns may fit as well.
    reliance, leverage = (means @ _directions(ols)) ** 2, (means**2).sum(axis=1)
    absorbed = np.maximum(shares**2, reliance * leverage[:, None]).sum(axis=0)
    # The mean of a cluster with a dummy of its own may be off by any amount, unseen.
    absorbed[reliance[leverage > FULL_LEVERAGE].sum(axis=0) > 1e-9] = 1.0
    seen = (1 - absorbed).clip(1e-12) * n_clusters / (n_clusters - 1)
    effective = 1 / (shares**2).sum(axis=0)
    df = (effective - 1).clip(1, n_clusters - 1)
    size = 2 * special.stdtr(df, special.stdtrit(n_clusters - 1, 0.025) * np.sqrt(seen))
    found = np.where(size > WORST_SIZE, np.array([seen**-0.5, df]), np.c_[[1, n_clusters - 1]])
    return np.where((effective < FEWEST_CLUSTERS) | (seen < LEAST_SEEN), np.nan, found)


def _directions(ols: Ols) -> Floats:
    directions = ols.coefficient_functions[:, ols.kept]
    return np.asarray(directions / np.linalg.norm(directions, axis=0))
