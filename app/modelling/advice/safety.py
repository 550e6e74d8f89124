"""Rules that withhold a remedy whatever its gain."""

from collections.abc import Sequence

from pydantic import ValidationError

from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import Advice
from app.jsontext import Body
from app.modelling.advice.remedies import own_request
from app.modelling.fitted_model import FittedModel
from app.schemas.fit_request import FitRequest

BIASING_CHANGES = ("exclude", "robust", "ridge", "lasso")
"""Dropping or downweighting rows by their residuals biases a mean effect, and so does shrinkage."""


def is_biasing(advice: Advice) -> bool:
    return any(change.kind in BIASING_CHANGES for change in advice.changes)


def has_treatment_focus(model: ExaminedModel) -> bool:
    """Return whether a coefficient in `focus` is a difference between group means.

    After transforming the target or reweighting the rows, it would estimate something else.
    """
    return any(
        term.focused and (not term.numeric or model.ols.two_valued[term.columns[0]])
        for term in model.terms
    )


def filter_remedies(model: FittedModel, remedies: Sequence[Advice]) -> list[Advice]:
    """Drop invalid requests, the model's own request, and an exclusion that no refit precedes."""
    accepted: list[Advice] = []
    for remedy in remedies:
        if remedy.request and not _is_new_valid_request(model, remedy.request):
            continue
        is_exclusion = any(change.kind == "exclude" for change in remedy.changes)
        if is_exclusion and not any(earlier.request for earlier in accepted):
            continue
        accepted.append(remedy)
    return accepted


def _is_new_valid_request(model: FittedModel, request: Body) -> bool:
    try:
        proposed = FitRequest.model_validate(request)
    except ValidationError:
        return False
    fitted = own_request(model)
    if proposed.formula not in (fitted.get("formula"), str(model.encoder.formula)):
        return True
    formula_fields = {"formula", "target", "features"}
    fitted_options = FitRequest.model_validate(fitted).model_dump(exclude=formula_fields)
    return proposed.model_dump(exclude=formula_fields) != fitted_options
