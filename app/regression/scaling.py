"""The space in which descent and penalties work."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.arrays import Floats
from app.regression.ols import Line, Ols

ScalingKind = Literal["standard", "minmax", "mean", "none"]


@dataclass(frozen=True, slots=True)
class Scaler:
    """Column j becomes (xⱼ − center[j]) / scale[j]. The response is never scaled."""

    center: Floats
    scale: Floats

    @classmethod
    def learn(cls, kind: ScalingKind, ols: Ols) -> Scaler:
        """Nothing is centred without an intercept, since that would bring one in."""
        zeros, span = np.zeros_like(ols.mean), ols.high - ols.low
        center, scale = {
            "standard": (ols.mean, ols.deviation),
            "minmax": (ols.low, span),
            "mean": (ols.mean, span),
            "none": (zeros, zeros),
        }[kind]
        center = np.append(0.0, (center if ols.intercept else zeros)[1:-1])
        return cls(center, np.where(scale > 0, scale, 1.0)[:-1])

    def weights(self, line: Line, shift: Floats) -> Floats:
        """Return the line's coefficients for the scaled columns."""
        weights = line.centred * self.scale
        weights[0] += shift[-1] + line.centred @ (self.center - shift[:-1])
        return weights

    def line(self, weights: Floats, shift: Floats) -> Line:
        centred = weights / self.scale
        centred[0] -= shift[-1] + centred @ (self.center - shift[:-1])
        return Line.from_centred(centred, shift)
