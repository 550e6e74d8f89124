"""The auxiliary regression behind RESET, curvature, Breusch-Pagan, White and Breusch-Godfrey."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from app.arrays import Floats
from app.regression.scan import Sums

REDUNDANT = 1e-10


@dataclass(frozen=True, slots=True)
class Auxiliary:
    """What added columns explain of a target beyond the basis. `df` is their rank."""

    explained: Floats
    df: Floats
    rest: Floats

    def f_test(self, df_before: float) -> tuple[Floats, Floats]:
        """Return F and its p-value, NaN where nothing was added or nothing is left."""
        left = np.where((self.df > 0) & (df_before > self.df), df_before - self.df, np.nan)
        statistic = self.explained / np.maximum(self.df, 1) / (self.rest / left)
        return statistic, special.fdtrc(self.df, left, statistic)

    def share(self, df_before: float) -> Floats:
        """Return the share of the variance explained, less what chance would explain."""
        chance = self.df * self.rest / np.maximum(df_before - self.df, 1)
        return np.asarray(((self.explained - chance) / (self.explained + self.rest)).clip(0))


@dataclass(frozen=True)
class Products(Sums):
    """Cross-products of some columns with an orthonormal basis, and with one another.

    The last column is the target. Leading axes, if any, hold separate regressions.
    """

    with_basis: Floats  # (..., n_columns, rank)
    inner: Floats  # (..., n_columns, n_columns)

    @classmethod
    def of(cls, basis: Floats, added: Floats, target: Floats) -> Products:
        """`added` has shape (n_columns, n_regressions, n_rows), and they all share the target."""
        size, count, n_rows = added.shape
        with_basis, inner = (
            np.empty((count, size + 1, len(basis))),
            np.empty((count, size + 1, size + 1)),
        )
        flat = added.reshape(-1, n_rows)
        with_basis[:, :-1] = np.dot(basis, flat.T).reshape(-1, size, count).T
        with_basis[:, -1], inner[:, -1, -1] = basis @ target, target @ target
        inner[:, :-1, :-1] = np.vecdot(added[:, None], added).T
        inner[:, -1, :-1] = inner[:, :-1, -1] = (flat @ target).reshape(size, count).T
        return cls(with_basis, inner)

    def regress(self, added: Sequence[int]) -> Auxiliary:
        """Regress the target on the basis and the `added` columns, skipping redundant ones."""
        left = self.inner - self.with_basis @ self.with_basis.mT
        noise = REDUNDANT * self.inner.diagonal(axis1=-2, axis2=-1)
        explained = df = np.zeros(left.shape[:-2])
        for column in added:  # Sweep each out of the others in turn.
            row = left[..., column, :]
            is_new = row[..., column] > noise[..., column]
            share = row / np.where(is_new, row[..., column], np.inf)[..., None]
            left = left - row[..., :, None] * share[..., None, :]
            explained, df = explained + row[..., -1] * share[..., -1], df + is_new
        rest = np.maximum(left[..., -1, -1], 1e-6 * noise[..., -1] + 1e-300)
        return Auxiliary(explained, df, rest)
