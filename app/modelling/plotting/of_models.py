"""Plots of a model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import numpy as np

from app.arrays import Floats
from app.errors import InvalidError
from app.formula.coding import CodedTerm
from app.modelling.finished_fit import Fit
from app.modelling.plotting.fit_plot import fit
from app.modelling.plotting.of_columns import axis_of
from app.modelling.plotting.of_effects import effects_plot, path_plot
from app.modelling.plotting.view import ModelView
from app.plots import distributions, estimates, residual_plots
from app.plots.distributions import Distribution
from app.plots.vega import Axis, Spec, chart, message

MAX_PANELS = 9
_OF_TRAINING = ("coefficients", "cost", "vif", "effects", "path")
_OF_ERRORS = {
    "qq": "Normal Q-Q plot of residuals",
    "scale_location": "Spread of residuals",
    "leverage": "Residuals against leverage",
    "acf": "Autocorrelation of residuals",
}


def plot(fit: Fit, kind: str, split: str) -> Spec:
    view = ModelView(fit, split, in_order=kind == "acf")
    if split == "test":
        if kind in _OF_TRAINING:
            detail = f"The {kind} plot describes the training rows only. Leave split out."
            raise InvalidError("plot_not_applicable", detail)
        view.training.split(split)  # Refuses a model that has no test rows.
    return draw(view, kind)


def draw(view: ModelView, kind: str) -> Spec:
    if kind in _OF_ERRORS and not view.model.ols.sigma > 0:
        reason = "Least squares fits the training rows exactly, leaving no errors."
        return chart(_OF_ERRORS[kind], message(reason))
    with np.errstate(all="ignore"):  # What overflows is left out of the plot.
        return _PLOTS[kind](view)


def _fitted_axis(view: ModelView) -> Axis:
    is_date = _target_axis(view).is_date and not view.model.encoder.inverse
    return Axis(f"Fitted {view.formula.response.name}", is_date)


def _target_axis(view: ModelView) -> Axis:
    return axis_of(view.model.encoder.outcome.as_column)


def _residual_axis(view: ModelView) -> Axis:
    scale = "" if view.formula.response.column else f" of {view.formula.response.name}"
    return Axis(("Weighted residual" if view.model.recipe.weights else "Residual") + scale)


def _residuals(view: ModelView) -> Spec:
    values = view.observed["fitted"], view.residuals.weigh(view.observed["residual"])
    axes = _fitted_axis(view), _residual_axis(view)
    return residual_plots.against_fitted(view.sample, *values, *axes, view.note)


def _histogram(view: ModelView) -> Spec:
    errors = view.residuals.weigh(view.observed["residual"])
    return distributions.residual_histogram(view.sample, errors, _residual_axis(view), view.note)


def _actual_vs_predicted(view: ModelView) -> Spec:
    return residual_plots.against_predicted(view.sample, *_in_target_units(view), view.note)


def _kde(view: ModelView) -> Spec:
    return distributions.densities(view.sample, *_in_target_units(view), view.note)


def _in_target_units(view: ModelView) -> tuple[Floats, Floats, Axis]:
    restore = view.model.encoder.to_target_units
    return restore(view.observed["actual"]), restore(view.observed["fitted"]), _target_axis(view)


def _qq(view: ModelView) -> Spec:
    found = Distribution.of(view.standardised, view.sample.counts)
    return distributions.normal_quantiles(
        found, residual_plots.STANDARDISED, "residuals", view.twin_note
    )


def _scale_location(view: ModelView) -> Spec:
    values = view.twin["fitted"], view.standardised
    return residual_plots.scale_location(view.sample, *values, _fitted_axis(view), view.twin_note)


def _leverage(view: ModelView) -> Spec:
    values = view.twin["leverage"], view.standardised, view.twin["cooks_distance"]
    concerned = view.check("influence")["rows"]
    return residual_plots.leverage(
        view.sample, *values, view.model.ols.rank, concerned, view.twin_note
    )


def _acf(view: ModelView) -> Spec:
    is_ordered = view.model.recipe.order_by and view.split == "train"
    order = "Rows are in the order of order_by." if is_ordered else "Rows are in file order."
    if view.split == "train" and view.training.panel:
        order = "Rows are in time order within each series."
    note = f"{order} {view.twin_note}"
    return residual_plots.autocorrelation(view.autocovariances, view.sample.total, note)


def numeric_terms(view: ModelView) -> list[CodedTerm]:
    """Return the terms that are a function of one number, which is in their first column."""
    return [
        term
        for term in view.model.encoder.terms
        if term.codes == [None] or (set(map(bool, term.codes)) == {False} and not term.names[1:])
    ]


def _partial_residuals(view: ModelView) -> Spec:
    model = view.model
    strength = np.abs(model.line.estimates) * model.ols.deviation[:-1]
    terms = sorted(numeric_terms(view), key=lambda term: -strength[term.columns].sum())
    if not terms:
        detail = "Partial residuals need a numeric term, and this model has none. Try the fit plot."
        raise InvalidError("plot_not_applicable", detail)
    components = []
    for term in terms[:MAX_PANELS]:
        values = view.residuals.block.unabsorbed[term.start - 1 : term.columns.stop - 1]
        effect = model.line.estimates[term.columns] @ (values - model.ols.mean[term.columns, None])
        components.append(residual_plots.Component(*view.along(term), effect))
    note = f"The {MAX_PANELS} strongest of {len(terms):,} terms." if terms[MAX_PANELS:] else ""
    errors = view.observed["residual"]
    return residual_plots.partial_residuals(view.sample, components, errors, note, view.note)


def _features(view: ModelView) -> Spec:
    skewness = (not view.model.is_automatic and view.check("feature_normality")["terms"]) or {}
    terms = [term for term in numeric_terms(view) if not skewness or term.name in skewness]
    terms.sort(key=lambda term: -abs(skewness.get(term.name) or 0))
    columns = list(map(view.along, terms[:MAX_PANELS]))
    which = "most skewed" if skewness else "first"
    note = f"The {MAX_PANELS} {which} of {len(terms):,} features." if terms[MAX_PANELS:] else ""
    return distributions.histograms(view.sample, columns, f"{note} {view.note}".strip())


def _coefficients(view: ModelView) -> Spec:
    model, ols = view.model, view.model.ols
    body = view.fit.result()
    rows = body["coefficients"][1 - model.first :] or body["coefficients"]
    if not rows:
        return chart("Coefficients", message("The model has only fixed effects."))
    table = np.array(
        [[r[key] for r in rows] for key in ("estimate", "conf_low", "conf_high")], float
    )
    units = np.where(ols.indicators | (ols.deviation == 0), 1.0, ols.deviation)[:-1][-len(rows) :]
    names, response = [row["term"] for row in rows], view.formula.response.name
    sizes = np.abs(table[0]) * ols.deviation[:-1][-len(rows) :]
    sizes[(table[0] == 0) & bool(model.penalty)] = np.nan
    return estimates.coefficients(names, table, units, sizes, response, model.recipe.confidence)


def _vif(view: ModelView) -> Spec:
    """A term of several columns is shown per column, as the check judges it."""
    kept = set(view.model.ols.kept.tolist())
    factors = view.check("multicollinearity")["terms"] or {}
    widths = {term.name: len(kept.intersection(term.columns)) for term in view.model.encoder.terms}
    widths = dict.fromkeys(factors, 1) if view.model.is_automatic else widths
    each = {name: value ** (1 / widths[name]) for name, value in factors.items() if value}
    is_wide = any(widths[name] > 1 for name in each)
    return estimates.inflation(each, "Terms of several columns are shown per column." * is_wide)


def _cost(view: ModelView) -> Spec:
    history = view.fit.history()
    epochs, costs = (np.array(history[key], float) for key in ("epochs", "cost"))
    return estimates.cost(epochs, costs, penalised=view.model.recipe.penalty is not None)


_PLOTS: dict[str, Callable[[ModelView], Spec]] = {
    "fit": fit,
    "residuals": _residuals,
    "actual_vs_predicted": _actual_vs_predicted,
    "kde": _kde,
    "qq": _qq,
    "histogram": _histogram,
    "scale_location": _scale_location,
    "leverage": _leverage,
    "acf": _acf,
    "partial_residuals": _partial_residuals,
    "coefficients": _coefficients,
    "cost": _cost,
    "vif": _vif,
    "features": _features,
    "effects": effects_plot,
    "path": path_plot,
}
if TYPE_CHECKING:
    PlotKind = str
else:
    PlotKind = Literal[*_PLOTS]
