"""A fit's results, as callers see them."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from app.errors import Notice
from app.modelling.fitted_model import FittedModel
from app.modelling.selection import Selection
from app.modelling.warnings import (
    aliasing_warnings,
    gravest_first,
    inference_warnings,
    metric_warnings,
)
from app.regression.inference import FitSummary, estimate_table, fit_statistics, linear_errors
from app.regression.metrics import Errors
from app.regression.solvers.objective import Solved
from app.schemas.models import Coefficient, FitResult, History, OwnResults

HISTORY_POINTS = 1_000
MAX_RELATION_CHARACTERS = 10_000_000
"""Each aliased column may name all the others, so very long lists of long names are cut."""


def fit_result(
    model: FittedModel,
    solved: Solved,
    selection: Selection,
    errors: tuple[Errors, Errors | None],
    isolated: list[int],
    warnings: list[Notice],
) -> FitResult:
    """`errors` are of the training and test rows. `isolated` rows blind a robust covariance."""
    own = own_results(model)
    train, test = errors[0].metrics(), errors[1].metrics() if errors[1] else None
    warnings = [
        *warnings,
        *aliasing_warnings(model, own["coefficients"]),
        *solved.warnings,
        *inference_warnings(model, isolated, own["summary"]),
        *metric_warnings(train=train, test=test),
    ]
    return {
        **own,
        "warnings": gravest_first(warnings),
        "n_dropped": len(selection.dropped),
        "n_excluded": selection.n_excluded,
        "metrics": {"train": train, "test": test, "leave_one_out": None},
        "solver": {
            "method": model.recipe.method,
            "converged": model.converged,
            "epochs": len(solved.costs) - 1 if solved.costs else None,
            "alpha": model.penalty.alpha if model.penalty else None,
        },
        "verdict": None,
        "steps": None,
    }


def own_results(model: FittedModel) -> OwnResults:
    recipe, names, coefficients = model.recipe, model.encoder.names, coefficient_rows(model)
    return {
        "formula": str(model.encoder.formula),
        "equation": _equation(model, coefficients),
        "scaler": {
            "kind": recipe.scaling,
            "center": dict(zip(names[1:], model.scaler.center[1:].tolist(), strict=True)),
            "scale": dict(zip(names[1:], model.scaler.scale[1:].tolist(), strict=True)),
        },
        "n_obs": model.ols.n_rows,
        "df_residual": None if recipe.penalty or model.is_automatic else int(model.ols.df_residual),
        "coefficients": coefficients,
        "summary": fit_summary(model),
    }


def history(costs: Sequence[float]) -> History:
    """Epoch 0 is the start. A long run is thinned more as it flattens."""
    epochs = np.arange(len(costs))
    if len(epochs) > HISTORY_POINTS + 1:
        spaced = np.geomspace(1, epochs[-1], HISTORY_POINTS).round().astype(int)
        epochs = np.unique(np.append(0, spaced))
    return {"epochs": epochs.tolist(), "cost": np.take(costs, epochs).tolist()}


def fit_summary(model: FittedModel) -> FitSummary:
    own, tss = model.own, model.absorbed.tss if model.absorbed else None
    found = fit_statistics(own, model.covariance, own.rss, tss)
    if model.withheld_directions is not None:
        found["condition_number"] = np.nan  # It needs all the cross-products.
    if model.robust_r_squared is not None:
        unexplained = (1 - model.robust_r_squared) * (own.n_rows - own.intercept) / own.df_residual
        found |= {"r_squared": model.robust_r_squared, "adj_r_squared": 1 - unexplained}
        found |= {"sigma": own.sigma, "log_likelihood": np.nan, "aic": np.nan, "bic": np.nan}
    return found


def coefficient_rows(model: FittedModel) -> list[Coefficient]:
    ols, names = model.ols, model.encoder.names
    constant = [keys.name for keys in model.effects] or names[:1]
    estimates, scaled = model.line.estimates.copy(), model.scaler.weights(model.line, ols.shift)
    aliased_with: list[list[str] | None] = [None] * len(names)
    most = max(MAX_RELATION_CHARACTERS // (len(ols.aliased) * max(map(len, names)) or 1), 1)
    if not model.is_constrained:
        estimates[ols.aliased] = scaled[ols.aliased] = np.nan
        for index, column in enumerate(ols.aliased):
            others = ols.determined_by(index)[:most]
            named = [names[other] for other in others if other]
            aliased_with[column] = constant * bool(model.effects or 0 in others) + named
    errors, df = linear_errors(ols, model.covariance, np.eye(len(names)))
    table = estimate_table(estimates, errors, df, model.recipe.confidence)
    columns = {
        "term": names,
        **{name: values.tolist() for name, values in table.items()},
        "scaled_estimate": scaled.tolist(),
        "aliased_with": aliased_with,
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return cast(list[Coefficient], rows[model.first :])


def _equation(model: FittedModel, coefficients: list[Coefficient]) -> str:
    right = "".join(
        f" {'-' if row['estimate'] < 0 else '+'} {abs(row['estimate']):.7g}"
        + ("" if row["term"] == "(Intercept)" else f" * {row['term']}")
        for row in coefficients
        if row["aliased_with"] is None and (row["estimate"] or not model.penalty)
    )
    formula = model.encoder.formula
    right += "".join(f" + {offset.key}" for offset in formula.offsets)
    right += "".join(f" + effect[{keys.name}]" for keys in model.effects)
    return f"{formula.response.name} = {'-' * right.startswith(' -')}{right[3:] or 0}"
