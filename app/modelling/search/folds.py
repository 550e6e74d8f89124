"""Cross-validation without refitting: what each row's error would be, were its fold left out."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints
from app.regression.residuals import FULL_LEVERAGE
from app.regression.solvers.penalty import deal_folds
from app.sampling import hash_row_indices

N_FOLDS = 10
FORWARD_STARTS = (0.5, 0.6, 0.7, 0.8, 0.9)
FORGETTING = 1e-7


@dataclass(frozen=True, slots=True)
class Folds:
    """With no `codes`, each row is a fold. Going `forward`, a fold is predicted from lower ones."""

    codes: Ints | None = None
    forward: bool = False

    @classmethod
    def of_groups(cls, groups: Ints) -> Folds:
        ranks = np.argsort(np.argsort(hash_row_indices(np.arange(groups.max() + 1))))
        return cls(ranks[groups] % N_FOLDS)

    @classmethod
    def from_random_rows(cls, row_count: int) -> Folds:
        return cls(deal_folds(np.arange(row_count), N_FOLDS, seed=0))

    @classmethod
    def of_runs(cls, n_rows: int) -> Folds:
        return cls(np.arange(n_rows) * N_FOLDS // n_rows)

    @classmethod
    def in_time(cls, times: Floats) -> Folds:
        return cls(np.searchsorted(forward_cuts(times), times, "right"), forward=True)

    def errors(self, basis: Floats, errors: Floats, leverage: Floats, effects: Floats) -> Floats:
        """Take a linear fit's weighted errors, its whitened rows, and its coordinates in those.

        A row that nothing is left to predict gets NaN. What only a fold determines is forgotten.
        """
        if self.codes is None:
            return errors / np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)
        found = np.full(len(errors), np.nan)
        rest, pull = np.eye(len(basis)) * (1 + FORGETTING), FORGETTING * effects
        for fold in np.unique(self.codes)[::-1][: -1 if self.forward else None]:
            own = self.codes == fold
            rows = basis[:, own]
            left, pulled = rest - rows @ rows.T, pull + rows @ errors[own]
            found[own] = errors[own] + np.linalg.solve(left, pulled) @ rows
            rest, pull = (left, pulled) if self.forward else (rest, pull)
        return found


def forward_cuts(times: Floats) -> Floats:
    """Return where later blocks start. Rows of one time stay together, and some come before all."""
    if not times.size:
        return times
    cuts = np.unique(np.quantile(times, FORWARD_STARTS, method="higher"))
    return np.asarray(cuts[cuts > times.min()])


@dataclass(frozen=True, slots=True)
class Gain:
    """The share by which an RMSE falls, and that fall in its own standard errors."""

    share: float
    clearness: float

    @classmethod
    def of(cls, before: Floats, after: Floats) -> Gain:
        both = ~np.isnan(before + after)
        size = np.abs(before[both]).max(initial=0) or 1.0
        old, new = np.square((np.array([before[both], after[both]]) / size).clip(-1e50, 1e50))
        if not old.any():
            return cls(0.0, 0.0)
        spread = np.std(old - new) / np.sqrt(len(old)) or 1
        return cls(float(1 - np.sqrt(new.sum() / old.sum())), float((old - new).mean() / spread))

    @property
    def is_clearly_worse(self) -> bool:
        return self.share < -0.05 or (self.share < -0.01 and self.clearness < -1)
