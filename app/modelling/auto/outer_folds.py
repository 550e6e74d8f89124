"""How well the whole search does on rows that it has not seen."""

import numpy as np

from app.arrays import Floats, Mask
from app.modelling.auto.found import Found
from app.modelling.auto.search import Search
from app.modelling.search.folds import Folds
from app.regression.metrics import Errors, Metrics
from app.regression.solvers.penalty import deal_folds

N_FOLDS, ENOUGH_ROWS = 4, 400


def validate_search(
    search: Search, sample_fit: Found, is_random_row: Mask, seed: int
) -> tuple[Metrics, float]:
    """Search again without each fold in turn, the latest first, until enough rows are scored.

    Only `is_random_row` rows are scored, as the others overrepresent rare values. Also return the
    factor by which the search's own cross-validated errors are too small.
    """
    rows, folds = sample_fit.design.rows, sample_fit.folds
    codes = deal_folds(rows, N_FOLDS, seed) if folds.codes is None else folds.codes
    codes = codes if folds.forward else codes * N_FOLDS // (codes.max() + 1)
    means: Floats = np.full(len(rows), np.nan)
    for fold in np.unique(codes)[::-1]:
        rest = rows[codes < fold if folds.forward else codes != fold]
        if len(rest) > 2:
            inner = Folds(None if folds.codes is None else folds.codes[rest], folds.forward)
            again = search.run(rest, inner)
            holdout = rows[(codes == fold) & is_random_row]
            means[holdout] = again.predict_means(again.predict(holdout), search.offsets[holdout])
        if np.count_nonzero(~np.isnan(means)) >= ENOUGH_ROWS and not folds.forward:
            break
    scored = ~np.isnan(means)
    actual = search.actual[scored]
    own = np.nansum(np.abs(actual - sample_fit.out_of_fold_means[scored]))
    errors = Errors.of(actual, actual - means[scored])
    ratio = errors.absolute / own if own else 1.0
    return errors.metrics(), float(np.clip(ratio, 1, 3))
