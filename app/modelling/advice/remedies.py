"""Turning the changes that a check proposes into a complete fit request."""

from collections.abc import Sequence
from dataclasses import replace

from app.diagnostics.finding import Change
from app.formula.terms import Factor, Formula
from app.jsontext import Body
from app.modelling.fitted_model import FittedModel
from app.schemas.fit_request import FitRequest, GradientDescent, PenaltyRequest, RequestModel

ROBUST_ERRORS = ("covariance", "max_lags", "cluster")
_INNER: Body = {"penalty": PenaltyRequest, "gradient_descent": GradientDescent}


def own_request(model: FittedModel, *without: str) -> Body:
    return _without(_given(model.recipe.request, FitRequest), "name", *without)


def remedy_request(
    model: FittedModel, changes: Sequence[Change], formula: Formula | None = None
) -> Body | None:
    """Keep everything that the original request set, except its name and what no longer suits."""
    request, original = own_request(model), model.encoder.formula
    formula = formula or original
    for change in changes:
        match change.kind:
            case "options":
                stale = ROBUST_ERRORS if "covariance" in change.options else ()
                request = _without(request, *stale, *change.options)
                request |= {name: v for name, v in change.options.items() if v is not None}
            case "exclude":
                request["exclude_rows"] = sorted({*request.get("exclude_rows", []), *change.rows})
            case "converge":
                request = _without(request, "gradient_descent")
            case "tune":  # Only on standardised columns does one alpha suit them all.
                request = _without(request, "scaling", "gradient_descent")
                request["penalty"] |= {"alpha": "cv"}
            case "ridge" | "lasso":
                if "cluster" not in request:  # Under a penalty, it defines the folds.
                    request = _without(request, *ROBUST_ERRORS)
                request = _without(request, "scaling", "method", "gradient_descent")
                request["penalty"] = {"kind": change.kind, "alpha": "cv"}
            case "robust":
                request = _without(request, "gradient_descent") | {"method": "robust"}
            case "intercept":
                formula = replace(formula, intercept=True)
            case "absorb":
                effect = Factor.from_column(change.options["column"])
                terms = tuple(t for t in formula.terms if [f.column for f in t] != [effect.column])
                absorbed = (*formula.absorbed, (effect.expression,))
                formula = replace(formula, terms=terms, intercept=True, absorbed=absorbed)
            case "drop":
                gone = [original.terms[index] for index in change.terms]
                formula = replace(formula, terms=tuple(t for t in formula.terms if t not in gone))
    if not (formula.terms or formula.intercept):
        return None
    options = {name for change in changes for name in change.options}
    # Default features would lose a column that comes to hold the clusters, weights or series.
    if formula is not original or options & {"cluster", "weights", "panel_id"}:
        request = _without(request, "target", "features") | {"formula": str(formula)}
    if formula.response != original.response and "penalty" in request:
        request["penalty"] |= {"alpha": "cv"}  # It was in the old target's units.
    if formula is not original or "weights" in options or any(c.kind == "exclude" for c in changes):
        # A rate that was stable may diverge on other columns or rows.
        descent = _without(request.pop("gradient_descent", {}), "learning_rate", "max_epochs")
        request |= {"gradient_descent": descent} if descent else {}
    return request


def _given(values: Body, schema: type[RequestModel]) -> Body:
    """Return the values that today's request has a field for, less those at their defaults."""
    return {
        name: _given(value, _INNER[name]) if name in _INNER else value
        for name, field in schema.model_fields.items()
        if (value := values.get(name, field.default)) != field.default
    }


def _without(request: Body, *fields: str) -> Body:
    return {field: value for field, value in request.items() if field not in fields}
