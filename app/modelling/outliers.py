"""The rows that a robust fit sets aside. Its assumptions are checked on the others."""

from dataclasses import replace
from functools import partial

import numpy as np

from app.arrays import Ints
from app.diagnostics.evidence import sample_size
from app.modelling.fitted_model import FittedModel
from app.modelling.selection import only
from app.modelling.training import Training
from app.regression.ols import Line, solve
from app.regression.residuals import Residuals, collect
from app.regression.scan import gathered
from app.regression.solvers.robust import NORMAL_MEDIAN_DEVIATION, OUTLYING
from app.regression.summary import summarise

ROUNDING_ERROR = 1e-12
"""Relative to the terms of a residual. It allows for data that was stored with 15 digits."""
SOLVER_ERROR = 1e-8
"""Relative to the distance of a fitted value from their median."""


def compute_outlier_scale(training: Training, model: FittedModel) -> float | None:
    """Return the residual scale that defines a robust fit's outliers; None for other fits.

    A fit with an exact majority has no scale. Its residuals there are numerical error, or the
    effect of a penalty or bound, so their median stands in.
    """
    if model.scale or model.recipe.method != "robust" or not model.ols.rss:
        return model.scale
    fraction = sample_size(len(model.encoder.names)) / model.ols.n_rows
    sample = Residuals(gathered(training.blocks(training.selection.train), fraction), model.ols)
    magnitudes = np.abs(np.append(model.line.estimates[1:], 1.0)) @ np.abs(sample.block.data)
    fitted = sample.along(model.line)
    tolerance = ROUNDING_ERROR * magnitudes + SOLVER_ERROR * np.abs(fitted - np.median(fitted))
    residuals = np.abs(sample.of(model.line)) + tolerance
    scale = np.median(sample.weigh(residuals)) / NORMAL_MEDIAN_DEVIATION
    # The median is 0 where most of the response is 0.
    return float(max(scale, ROUNDING_ERROR * model.ols.deviation[-1]))


def without_outliers(
    training: Training, model: FittedModel, scale: float
) -> tuple[Training, FittedModel, Ints]:
    """Return the other rows, their least-squares fit, and the outliers, the farthest first."""
    selection, file = training.selection, training.plan.dataset.file
    visit = partial(_outliers, line=model.line, scale=scale)
    sizes, places, rows = np.hstack(collect(training.blocks(selection.train), model.ols, visit))
    kept = np.delete(selection.train.to_array(), places.astype(int))
    order = selection.ordered.to_array() if selection.ordered.reordered else None
    training = replace(training, selection=only(kept, file.n_rows, order))
    ols = solve(summarise(training.blocks(training.selection.train)), intercept=model.ols.intercept)
    # The caveat of an exact majority does not apply to its least-squares fit.
    caveat = model.caveat if model.scale or model.at_bounds else None
    is_own = model.penalty or caveat
    line = model.line.about(model.ols.shift, ols.shift) if is_own else ols.line
    twin = replace(model, ols=ols, line=line, scale=None, caveat=caveat)
    return training, twin, rows[np.argsort(-sizes)].astype(int)


def _outliers(residuals: Residuals, line: Line, scale: float) -> list[np.ndarray]:
    sizes, block = np.abs(residuals.weigh(residuals.of(line))), residuals.block
    found = np.flatnonzero(sizes > OUTLYING * scale)
    return [np.array([sizes[found], block.start + found, block.rows[found]])]
