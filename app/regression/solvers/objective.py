"""What every solver is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from app.arrays import Floats
from app.errors import Notice
from app.regression.ols import Line, Ols
from app.regression.scaling import Scaler
from app.regression.scan import Blocks
from app.regression.solvers.penalty import Penalty
from app.regression.summary import Summary

Effort = Literal["full", "trial", "screen"]
"""A trial gives the same line to fewer digits. A screen only shows whether one is worth making."""


@dataclass(frozen=True, slots=True)
class Objective:
    """`optimum` is the direct solution, with penalty and bounds. `options` are the method's."""

    blocks: Blocks
    summary: Summary
    ols: Ols
    optimum: Line
    scaler: Scaler
    penalty: Penalty | None
    bounds: Floats | None
    options: Mapping[str, Any]
    seed: int
    checkpoint: Callable[[], None]
    effort: Effort = "full"


@dataclass(frozen=True, slots=True)
class Resistance:
    """What a robust fit has besides its line. The matrices are in whitened coordinates.

    `scale` is that of the weighted residuals. `middle` is the covariance for independent rows, and
    `bread` turns that of any sum of scores into one.
    """

    scale: float
    r_squared: float
    middle: Floats
    bread: Floats
    blind: Floats | None


@dataclass(frozen=True, slots=True)
class Solved:
    """`caveat` says why `line` is not the optimum, and so has no classical standard errors."""

    line: Line
    caveat: str | None = None
    converged: bool = True
    costs: Sequence[float] | None = None
    warnings: Sequence[Notice] = ()
    resistance: Resistance | None = None
