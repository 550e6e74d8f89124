"""The estimates' covariance, and inference on any linear function of them."""

import numpy as np

from app.arrays import Floats, Mask
from app.errors import Notice, notice
from app.modelling.finished_fit import Fit
from app.modelling.fitted_model import FittedModel
from app.modelling.warnings import no_inference
from app.regression.inference import estimate_table, linear_errors
from app.schemas.inference import CovarianceMatrix


def covariance_matrix(fit: Fit) -> CovarianceMatrix:
    model = fit.predictor.model
    ols, covariance, names = model.ols, model.covariance, model.encoder.names
    errors, matrix = linear_errors(ols, covariance, np.eye(len(names)))[0], np.eye(len(names))
    errors[ols.aliased] = np.nan
    if covariance:
        functions, middle = ols.coefficient_functions, covariance.middle
        matrix = functions.T @ (functions if middle is None else middle @ functions)
    # By way of the correlations, so that the diagonal is what the coefficients show.
    scale = errors / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    shown = ((matrix + matrix.T) / 2 * np.outer(scale, scale))[model.first :, model.first :]
    warnings = gaps(model, shown)
    return {"terms": names[model.first :], "matrix": shown.tolist(), "warnings": warnings}


def estimable(model: FittedModel, functions: Floats) -> Mask:
    """Mark the functions that do not depend on which of the aliased columns was left out."""
    ols = model.ols
    if model.is_constrained:
        return np.ones(functions.shape[1], dtype=bool)
    centred = functions - np.outer(ols.shift[:-1], functions[0])
    sizes = np.abs(centred) + np.outer(ols.deviation[:-1], np.abs(functions[0]))
    noise = 1e-6 * (sizes[ols.aliased] + np.abs(ols.relations) @ sizes)
    return np.asarray((np.abs(centred[ols.aliased] - ols.relations @ centred) <= noise).all(axis=0))


def inferred(
    model: FittedModel, functions: Floats, values: Floats, level: float | None
) -> list[dict[str, float]]:
    """`functions` has a column for each of `values`: its gradient in the estimates."""
    errors, df = linear_errors(model.ols, model.covariance, np.nan_to_num(functions))
    return tabulate_estimates(model, functions, values, errors, df, level)


def tabulate_estimates(
    model: FittedModel,
    functions: Floats,
    values: Floats,
    errors: Floats,
    df: Floats,
    level: float | None,
) -> list[dict[str, float]]:
    """Return each value's t test and interval, all NaN if its function is not estimable."""
    values = np.where(estimable(model, functions), values, np.nan)
    table = estimate_table(values, errors, df, level or model.recipe.confidence)
    return [dict(zip(table, row, strict=True)) for row in np.array([*table.values()]).T.tolist()]


def gaps(model: FittedModel, figures: Floats) -> list[Notice]:
    """Say why any of an answer's figures are null, and which model they are of."""
    warnings = []
    if model.covariance is None:
        warnings.append(no_inference(model))
    elif np.isnan(figures).any():
        message = (
            "A figure is null where it involves an aliased term or a level that the rows lack, "
            "rests on too few rows or clusters, or the fit is exact."
        )
        warnings.append(notice("undefined_statistic", message))
    if model.groups:
        message = "This is of the pooled model. For one group, post its request from /groups."
        warnings.append(notice("pooled_model", message))
    return warnings
