"""An automatic model's intervals, from its errors on rows left out."""

import numpy as np

from app.arrays import Floats
from app.formula.encoder import Encoder
from app.modelling.auto.found import Found
from app.regression.adaptive import Spread, fit_variance_model
from app.regression.ols import Ols
from app.regression.scan import Block
from app.regression.summary import centre

MARGIN = 1.04
"""The same errors choose the size's curve and then the bounds, which costs a little coverage."""
DRIVING = 4.0
"""In standard errors: how clearly the errors' size must follow a column for intervals to do so."""


def fit_interval_model(
    sample_fit: Found, encoder: Encoder, ols: Ols, sample: Block, optimism: float
) -> Spread | None:
    """Model the search's out-of-fold errors, recentred on the predictions of the final `ols`."""
    known = ~np.isnan(sample_fit.guesses)
    centred = centre(sample.data[:-1, known], ols.shift)
    fitted = ols.line.centred @ centred
    refit_change = fitted + ols.shift[-1] - sample_fit.fitted[known]
    errors = ((sample_fit.response - sample_fit.guesses)[known] - refit_change) * optimism * MARGIN
    weights = None if sample.weights is None else sample.weights[known]
    singles = (coded for coded in encoder.terms if len(coded.term) == 1)
    columns = [coded.start for coded in singles if coded.codes == [None] or len(coded.names) == 2]
    column = _driver(errors * sample_fit.roots[known], centred, columns)
    return fit_variance_model(errors, centred, fitted, column, weights)


def _driver(errors: Floats, centred: Floats, columns: list[int]) -> int | None:
    if not (columns and np.ptp(errors)):
        return None
    sizes = np.minimum(np.abs(errors), 3 * errors.std())
    scores = centred[columns] / (centred[columns].std(axis=1, keepdims=True) + 1e-300)
    both = np.array([scores, np.abs(scores)]).clip(-2.5, 2.5)
    both -= both.mean(axis=2, keepdims=True)
    chance = np.linalg.norm(both, axis=2) * sizes.std() + 1e-9 * sizes.mean()
    clearness = (np.abs(both @ sizes) / chance).max(axis=0)
    return columns[int(clearness.argmax())] if clearness.max() > DRIVING else None
