"""Whether one model's lead over another, on the same rows, is more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints
from app.regression.inference import t_quantile
from app.schemas.analysis import Difference

N_RUNS = 12
"""Runs of neighbouring rows, whose errors may be alike."""
SURE, WORTHWHILE = 0.98, 0.01
"""The level that a decisive lead must clear, and the share of the RMSE that it must have."""


@dataclass(frozen=True, slots=True)
class Lead:
    """`errors` are standard errors of `gap`, each with its degrees of freedom."""

    gap: float
    rival: float
    errors: Sequence[tuple[float, int]]

    @classmethod
    def of(cls, own: Floats, rival: Floats, groupings: Sequence[Ints] = ()) -> Lead:
        """Each grouping has a code for each row. Rows that share one may be dependent."""
        unit = max(np.abs(own).max(), np.abs(rival).max()) or 1.0
        own, rival = np.square(own / unit), np.square(rival / unit)
        sizes, excess = np.sqrt([own.mean(), rival.mean()]), own - rival - np.mean(own - rival)
        errors = []
        for codes in (np.arange(len(own)), *groupings):
            if (count := int(np.count_nonzero(np.bincount(codes)))) > 1:
                spread = np.linalg.norm(np.bincount(codes, excess)) * np.sqrt(count / (count - 1))
                errors.append((float(spread / len(own) / (sizes.sum() or 1) * unit), count - 1))
        return cls(float((sizes[0] - sizes[1]) * unit), float(sizes[1] * unit), errors)

    def margin(self, level: float) -> float:
        return max((error * t_quantile(df, level) for error, df in self.errors), default=np.inf)

    @property
    def is_real(self) -> bool:
        return self.gap + self.margin(SURE) < 0

    @property
    def is_decisive(self) -> bool:
        return self.is_real and -self.gap >= WORTHWHILE * self.rival

    @property
    def is_close(self) -> bool:
        """Whether it is behind by too little to tell, or to matter."""
        is_within = not self.errors or self.gap <= self.errors[0][0]
        return is_within and self.gap <= WORTHWHILE * self.rival

    @property
    def difference(self) -> Difference:
        margin = self.margin(0.95)
        return {"estimate": self.gap, "conf_low": self.gap - margin, "conf_high": self.gap + margin}
