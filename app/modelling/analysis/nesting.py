"""Likelihood-based comparison, for the models that allow it."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from app.formula.bases import RAW_POLY
from app.formula.nodes import (
    build_call,
)
from app.formula.terms import Factor
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.predictor import Predictor
from app.modelling.training import Training
from app.schemas.analysis import NestedTest


def share_likelihood(trainings: Sequence[Training], models: Sequence[FittedModel]) -> bool:
    """Whether the fits are by least squares, of one response, on the same rows and weights."""
    plans = [training.plan for training in trainings]
    rows = trainings[0].selection.train.to_array()
    return (
        all(model.covariance and not (model.scale or model.groups) for model in models)
        and len({(plan.dataset.id, plan.formula.response, plan.weights) for plan in plans}) == 1
        and all(np.array_equal(rows, other.selection.train.to_array()) for other in trainings[1:])
    )


def f_test(predictors: Sequence[Predictor]) -> NestedTest | None:
    """Return the classical F test, if there are two models and one holds the other."""
    if len(predictors) != 2:
        return None
    small, large = sorted(predictors, key=lambda predictor: predictor.model.ols.n_parameters)
    reduced, full = small.model.ols, large.model.ols
    df = int(full.n_parameters - reduced.n_parameters)
    if not (df and full.rss and _nests(small.model, large.model)):
        return None
    statistic = max(reduced.rss - full.rss, 0.0) / df / full.sigma**2
    return {
        "reduced": small.id,
        "full": large.id,
        "statistic": statistic,
        "df": df,
        "df_residual": int(full.df_residual),
        "p_value": float(special.fdtrc(df, full.df_residual, statistic)),
    }


def _nests(small: FittedModel, large: FittedModel) -> bool:
    """An interaction's coding depends on its margins, but the span of all terms only grows."""
    recipes = small.recipe, large.recipe
    if any(recipe.covariance != "classical" for recipe in recipes):
        return False
    if small.encoder.state.levels and len({r.min_level_count for r in recipes}) > 1:
        return False
    if set(small.encoder.state.indicated) - set(large.encoder.state.indicated):
        return False
    first, second = small.encoder.formula, large.encoder.formula
    if set(first.offsets) != set(second.offsets) or set(first.absorbed) - set(second.absorbed):
        return False
    return _pieces(small) <= _pieces(large)


def _pieces(model: FittedModel) -> set[frozenset[Factor]]:
    """Return the terms, with a lone polynomial spelled out as powers."""
    formula = model.encoder.formula
    pieces = {frozenset[Factor]()} if formula.intercept else set()
    for term in formula.terms:
        if len(term) == 1 and term[0].wrapper in ("poly", RAW_POLY) and formula.intercept:
            base = term[0].expression
            powers = [
                build_call("I", build_call("^", base, float(k)))
                for k in range(2, term[0].degree + 1)
            ]
            pieces |= {frozenset([Factor(expression)]) for expression in (base, *powers)}
        else:
            pieces.add(frozenset(factor._replace(reference=None) for factor in term))
    return pieces
