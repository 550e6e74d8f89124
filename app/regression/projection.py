"""A least-squares fit on arrays, which tells what adding or replacing columns would do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, starmap

import numpy as np
from scipy.linalg import lapack

from app.arrays import Floats
from app.cancellation import raise_if_cancelled
from app.regression.summary import invert

REDUNDANT, DISTINCT = 1e-9, 1e-6
MOST_LEVERAGE = 0.995


def lengths_of(columns: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(columns, columns)) + 1e-150)


def whitener_of(gram: Floats, least: float = REDUNDANT) -> Floats:
    """Return what makes columns of this cross-product orthonormal, less any redundant ones."""
    raise_if_cancelled()
    sizes, axes = np.linalg.eigh(gram)
    return np.asarray((axes[:, sizes > least] / np.sqrt(sizes[sizes > least])).T)


def orthonormal(columns: Floats) -> tuple[Floats, Floats]:
    """Return orthonormal rows that span these, and the matrix that takes these to those."""
    lengths = lengths_of(columns)
    whitener = whitener_of(np.dot(columns, columns.T) / np.outer(lengths, lengths)) / lengths
    return whitener @ columns, whitener


def beyond(basis: Floats, columns: Floats) -> Floats:
    """Return what these columns, each taken at unit length, have that a basis lacks."""
    columns = columns / lengths_of(columns)[:, None]
    columns -= columns @ basis.T @ basis
    return columns


@dataclass(frozen=True, slots=True)
class Projection:
    """`freed` are directions of the basis that were taken out again."""

    basis: Floats
    errors: Floats
    leverage: Floats
    freed: Floats

    def without(self, directions: Floats, target: Floats) -> Projection:
        """Take out some directions, given in the basis's coordinates."""
        freed = orthonormal(directions)[0] @ self.basis
        errors = self.errors + freed @ target @ freed
        return Projection(self.basis, errors, self.leverage - np.square(freed).sum(axis=0), freed)

    @property
    def left_out(self) -> Floats:
        return np.asarray(self.errors / (1 - np.minimum(self.leverage, MOST_LEVERAGE)))


class Offers:
    """Runs of columns that a fit might take."""

    def __init__(self, runs: Sequence[Floats]) -> None:
        self.sizes, self.columns = np.array(list(map(len, runs))), np.vstack(runs)
        self.spans = list(starmap(slice, pairwise([0, *accumulate(self.sizes)])))
        self.grams = [np.dot(run, run.T) for run in runs]


class Bidding:
    """What each offer would do for one fit. Only `result` goes back to the rows."""

    def __init__(self, offers: Offers, fit: Projection) -> None:
        self.offers, self.fit = offers, fit
        self._along, self._back = offers.columns @ fit.basis.T, offers.columns @ fit.freed.T
        self._factors: dict[int, Floats] = {}

    def gains(self) -> Floats:
        """Return by how much each would lower the log of the RSS, or NaN if it is aliased."""
        raise_if_cancelled()
        offers, errors = self.offers, self.fit.errors
        pulls, found = offers.columns @ errors, np.full(len(offers.sizes), np.nan)
        for index, (gram, at) in enumerate(zip(offers.grams, offers.spans, strict=True)):
            along, back = self._along[at], self._back[at]
            factor, solved, failed = lapack.dposv(gram - along @ along.T + back @ back.T, pulls[at])
            if not failed and (factor.diagonal() ** 2 / gram.diagonal()).min() > DISTINCT:
                self._factors[index], found[index] = factor, solved @ pulls[at]
        return np.asarray(-np.log(np.maximum(1 - found / (errors @ errors or 1), 1e-16)))

    def result(self, index: int) -> Projection:
        """Return the fit with one offer that has a gain. Its basis is only what that adds."""
        fit, at = self.fit, self.offers.spans[index]
        left = self.offers.columns[at] - self._along[at] @ fit.basis
        left += self._back[at] @ fit.freed if len(fit.freed) else 0
        added = invert(np.triu(self._factors[index])).T @ left
        errors = fit.errors - added @ fit.errors @ added
        return Projection(added, errors, fit.leverage + np.square(added).sum(axis=0), fit.freed)

    def accept(self, result: Projection) -> None:
        self.fit = replace(result, basis=np.vstack([self.fit.basis, result.basis]))
        self._along = np.hstack([self._along, self.offers.columns @ result.basis.T])
