"""The variance that an unknown input or an unknown fixed-effect level adds to a prediction."""

from collections.abc import Sequence

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.formula.invalid_values import InvalidValue
from app.formula.levels import MISSING_CODE, OTHER_LABEL, UNSEEN_CODE
from app.modelling.fitted_model import FittedModel
from app.regression.inference import t_quantile


def compute_imputation_variance(
    model: FittedModel, imputed_cells: Sequence[InvalidValue], centered_design: Floats
) -> Floats:
    """Return each row's mean squared error from using imputed values in place of the true ones.

    The true values are taken to be distributed as in the training rows. Cells of a kind that was
    also imputed in training add nothing: the fit and its residuals account for them already.

    Parameters
    ----------
    centered_design : shape (column_count, row_count)
        The rows' design, including the intercept, less the model's column centers.
    """
    ols = model.ols
    is_unknown = find_unknown_cells(model, imputed_cells, centered_design.shape[1])
    variance = np.zeros(centered_design.shape[1])
    rows = np.flatnonzero(is_unknown.any(axis=0))
    coefficients = np.where(is_unknown[:, rows], model.line.centred[:, None], 0.0)
    on_kept_columns = (coefficients + ols.relations.T @ coefficients[ols.aliased])[ols.kept]
    mean_square = np.square(ols.factor @ on_kept_columns).sum(axis=0) / ols.weight
    mean = (ols.mean - ols.shift)[:-1] @ coefficients
    imputed_contribution = np.vecdot(coefficients.T, centered_design[:, rows].T)
    variance[rows] = np.maximum(mean_square - mean**2, 0) + (imputed_contribution - mean) ** 2
    return variance


def find_unknown_cells(
    model: FittedModel, imputed_cells: Sequence[InvalidValue], row_count: int
) -> Mask:
    """Mark the cells of [1 X], shape (column_count, row_count), whose imputation adds variance."""
    is_unknown = np.zeros((len(model.encoder.names), row_count), dtype=bool)
    for cells in imputed_cells:
        if _was_imputed_in_training(model, cells):
            continue
        for term in model.encoder.terms:
            if cells.column in term.inputs or any(cells.column == f.key for f in term.term):
                is_unknown[term.start : term.columns.stop] |= cells.rows
    return is_unknown


def _was_imputed_in_training(model: FittedModel, cells: InvalidValue) -> bool:
    """Whether training rows also had missing values, or pooled levels, in this column."""
    learned = model.encoder.state
    levels = learned.levels.get(cells.column)
    if levels is None:
        if model.is_automatic:  # It drops the missing-value indicators that explain nothing.
            column = model.encoder.columns.get(cells.column)
            return column is not None and column.n_missing > 0
        return cells.column in learned.indicated
    if cells.code == "missing_value":
        return levels.n_missing > 0
    return levels.names[-1] == OTHER_LABEL


def compute_unknown_level_margin(model: FittedModel, levels: Ints, confidence: float) -> Floats:
    """Return the half-width that missing and unseen fixed-effect levels add to each interval.

    A missing level is one of the training levels, drawn by weight. An unseen level is a new draw
    from their population, whose variance is estimated from only the training levels.

    Parameters
    ----------
    levels : shape (effect_count, row_count)
        Level codes, or ABSENT or UNSEEN.
    """
    squared_margin = np.zeros(levels.shape[1])
    absorbed = model.absorbed
    if absorbed is None or levels.min(initial=0) >= 0:
        return squared_margin
    boundaries = np.cumsum(absorbed.n_levels)
    level_effects = np.split(absorbed.compute_level_effects(model.line.centred[1:]), boundaries)
    variances = absorbed.compute_effect_variances(model.line.centred[1:])
    for codes, effects, variance in zip(levels, level_effects, variances, strict=False):
        squared_margin[codes == MISSING_CODE] += t_quantile(np.inf, confidence) ** 2 * variance
        level_count = len(effects)
        if level_count > 1:
            new_level_variance = np.mean(effects**2) * (level_count + 1) / (level_count - 1)
            quantile = t_quantile(level_count - 1, confidence)
            squared_margin[codes == UNSEEN_CODE] += quantile**2 * new_level_variance
        else:
            squared_margin[codes == UNSEEN_CODE] = np.nan
    return np.sqrt(squared_margin)
