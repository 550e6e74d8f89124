"""A fitted model, described for the checks."""

from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from app.arrays import Floats, Ints
from app.data.names import match_name
from app.diagnostics.evidence import Evidence, gather
from app.diagnostics.examined_model import ExaminedModel, TermColumns
from app.diagnostics.induced_autocorrelation import simulate_autocorrelations
from app.diagnostics.performance import LeftOut, Performance, left_out_sums, mean_square
from app.formula.coding import CodedTerm
from app.formula.nodes import (
    Expression,
    walk_expression,
)
from app.formula.terms import list_term_variables
from app.modelling.companions import companions
from app.modelling.computed_columns import numbers
from app.modelling.fitted_model import FittedModel
from app.modelling.panel import has_tied_values
from app.modelling.training import Training
from app.regression.metrics import Inverse, Metrics
from app.regression.ols import Ols
from app.regression.residuals import Collector, Residuals
from app.regression.scan import Sums
from app.schemas.models import SplitMetrics


@dataclass(frozen=True)
class CheckSums(Sums):
    """There is no `evidence` where the fit leaves no residuals to learn from."""

    left_out: LeftOut
    evidence: Evidence | None


def check_collector(model: FittedModel) -> Collector[CheckSums]:
    own = None if model.own is model.ols else model.own
    return partial(_check_sums, own=own, inverse=model.encoder.inverse)


def _check_sums(residuals: Residuals, own: Ols | None, inverse: Inverse) -> CheckSums:
    evidence = gather(residuals) if residuals.ols.has_residuals else None
    return CheckSums(left_out_sums(residuals, own, inverse), evidence)


def examine(
    training: Training,
    model: FittedModel,
    sums: CheckSums,
    metrics: SplitMetrics,
    set_aside: Ints | None = None,
) -> ExaminedModel:
    train, test = as_floats(metrics["train"]), metrics["test"] and as_floats(metrics["test"])
    recipe, left_out, own = model.recipe, sums.left_out, model.own
    squares = own.rss / own.n_rows, mean_square(left_out.own), mean_square(left_out.twin)
    panel = training.panel
    simulate = partial(_simulate_autocorrelations, training)
    return ExaminedModel(
        model.encoder.formula.response.name,
        terms_of(model),
        model.ols,
        sums.evidence,
        Performance(*squares, train, left_out.errors.metrics(), test, bool(model.encoder.inverse)),
        covariance=recipe.covariance,
        penalty=None if not recipe.penalty else "tuned" if recipe.is_tuned else "fixed",
        converged=model.converged,
        lags=recipe.lags_for(model.ols.n_rows),
        untested=model.untested,
        set_aside=set_aside,
        clusters=[column.name for column in training.plan.clusters],
        order_by=recipe.order_by,
        read_companions=partial(companions, training),
        series_names=[column.name for column in panel.columns] if panel else (),
        series_count=panel.series_count if panel else 1,
        has_repeated_times=panel is not None and panel.find_repeated_time() is not None,
        has_tied_values=partial(has_tied_values, training.plan, training.selection),
        simulate_autocorrelations=simulate if training.absorbed else None,
    )


def _simulate_autocorrelations(training: Training) -> Floats:
    assert training.levels is not None
    plan = training.plan
    rows = training.sequence
    weights = rows.select_from(numbers(plan.dataset, plan.weights)) if plan.weights else None
    return simulate_autocorrelations(
        rows.select_from(training.levels), weights, training.progress.report
    )


def as_floats(metrics: Metrics) -> Metrics:
    return cast(Metrics, {name: np.nan if v is None else v for name, v in metrics.items()})


def terms_of(model: FittedModel) -> list[TermColumns]:
    terms, seen = [], set[str]()
    contained, clusters = _contained(model.encoder.terms), model.recipe.clusters
    for coded in model.encoder.terms:
        names = set(list_term_variables(coded.term))
        contrasts = None
        if len(coded.codes) == 1 and coded.codes[0]:
            n_levels = len(model.encoder.state.levels[coded.term[0].key].names)
            contrasts = list(coded.columns[len(coded.columns) == n_levels :])
        terms.append(
            TermColumns(
                coded.name,
                list(coded.columns),
                numeric=coded.codes == [None],
                leading=not names <= seen,
                implicit=coded.indicates is not None,
                contained=frozenset(factor.expression for factor in coded.term) in contained,
                contrasts=contrasts,
                focused=any(match_name(name, names) for name in model.recipe.focus),
                bounded=any(match_name(name, coded.names) for name in model.recipe.bounds),
                clusters=any(match_name(cluster, names) for cluster in clusters),
            )
        )
        seen |= names
    return terms


def _contained(terms: list[CodedTerm]) -> set[frozenset[Expression]]:
    """Return the terms, as sets of expressions, that a power or an interaction is built on."""
    own = [frozenset(factor.expression for factor in coded.term) for coded in terms]
    inner = {
        part for term in own for expression in term for part in walk_expression(expression)[1:]
    }
    products = [term for term in own if len(term) > 1]
    inner |= {expression for term in products for expression in term}
    return {
        term
        for term in own
        if (term <= inner if len(term) == 1 else any(term < other for other in products))
    }
