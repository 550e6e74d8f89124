"""A penalised or unconverged line as a fit of its own, with its own leverages and sigma."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.regression.inference import residual_sum
from app.regression.ols import Line, Ols
from app.regression.scaling import Scaler
from app.regression.solvers.penalty import JITTER, Penalty
from app.regression.summary import invert, triangle


def own_fit(
    ols: Ols, line: Line, penalty: Penalty | None, scaler: Scaler, held: Sequence[int]
) -> Ols:
    """Its `factor` is of the active columns, with the ridge's rows below.

    For a ridge, leaving a row out then follows from its leverage exactly. Under an L1 penalty or
    bounds it does not, and `cross_validation` refits. Columns `held` at a bound are not active.
    """
    active, factor, trace, rss = ols.kept, ols.factor, ols.trace, residual_sum(ols, line)
    if (penalty and penalty.alpha) or held:
        design = np.zeros((ols.rank, len(line.centred)))
        design[:, ols.kept] = ols.factor
        design[:, ols.aliased] = ols.factor @ ols.relations[:, ols.kept].T
        used = np.flatnonzero(np.append(ols.intercept, line.centred[1:]))
        active = np.setdiff1d(used, held).astype(int)
        design, strength = design[:, active], ols.weight * (penalty.l2 if penalty else 0)
        ridge = strength * scaler.scale[active] ** 2 * (active > 0)
        diagonal = np.diag(np.sqrt(ridge + JITTER * np.square(design).sum(axis=0)))
        factor = triangle(np.vstack([design, diagonal]))
        trace = float(np.square(design @ invert(factor)).sum()) + ols.n_parameters - ols.rank
    return replace(ols, kept=active, factor=factor, line=line, rss=rss, trace=trace)
