"""Each group's own results."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.data.names import quote
from app.diagnostics.verdict import Verdict
from app.errors import InvalidError, Notice, bad_cursor, notice
from app.formula.expressions import quote_name, render_expression
from app.formula.nodes import (
    Constant,
    Expression,
    Numeral,
    String,
    Variable,
    build_call,
)
from app.jsontext import Body
from app.modelling.advice.remedies import own_request
from app.modelling.computed_columns import key_codes
from app.modelling.finished_fit import Fit
from app.modelling.fitted_model import FittedModel
from app.modelling.grouping import fit_alone
from app.modelling.groups import Groups
from app.modelling.members import member
from app.modelling.results import coefficient_rows, fit_summary
from app.modelling.warnings import aliasing_warnings, no_inference
from app.schemas.fit_request import FitRequest
from app.schemas.models import Group, GroupPage

PAGE_CELLS = 100_000


def list_groups(fit: Fit, limit: int, cursor: str | None) -> GroupPage:
    pooled = fit.predictor.model
    if not (groups := pooled.groups):
        raise InvalidError("no_groups", "This model has no groups. Fit it with group_by.")
    if not (cursor or "0").isdecimal():
        raise bad_cursor()
    first, limit = int(cursor or 0), min(limit, PAGE_CELLS // len(pooled.encoder.names))
    codes = range(len(groups.keys))[first : first + limit]
    verdicts = group_verdicts(fit, groups, codes)
    items = [_describe(pooled, groups, code, verdicts.get(code)) for code in codes]
    return {
        "items": items,
        "next_cursor": str(codes.stop) if codes.stop < len(groups.keys) else None,
    }


def group_verdicts(fit: Fit, groups: Groups, codes: Sequence[int]) -> dict[int, Verdict]:
    """Check the groups that the fit did not."""
    found = {code: groups.verdicts[code] for code in codes if code in groups.verdicts}
    wanted = [code for code in codes if code not in found and code not in groups.pooled]
    if wanted and fit.has_rows:
        training = fit.training()
        request = FitRequest.model_validate(training.plan.recipe.request | {"diagnose": True})
        keys = key_codes(training.plan.dataset, groups.keys, training.selection.train)
        for code, done in fit_alone(training, request, keys, np.array(wanted), training.progress):
            if not isinstance(done, InvalidError) and done.diagnosis:
                found[code] = done.diagnosis["verdict"]
    return found


def _describe(pooled: FittedModel, groups: Groups, code: int, verdict: Verdict | None) -> Group:
    model, key = member(pooled, groups, code) or pooled, groups.keys.decode_key(code)
    coefficients = coefficient_rows(model)
    warnings = list(aliasing_warnings(model, coefficients))
    if reason := groups.pooled.get(code):
        warnings = [notice("pooled_group", f"The pooled model serves it, as {reason}.")]
    elif model.covariance is None:
        warnings.append(no_inference(model))
    warnings += _check_references(pooled, model)
    return {
        "key": key,
        "n_obs": int(groups.sizes[code]),
        "pooled": model is pooled,
        "coefficients": coefficients,
        "summary": fit_summary(model),
        "verdict": verdict,
        "request": _alone(pooled, key),
        "warnings": warnings,
    }


def _check_references(pooled: FittedModel, model: FittedModel) -> Iterator[Notice]:
    """Warn of each category whose coefficients have another reference than the pooled model's."""
    pooled_references = _find_references(pooled)
    for name, reference in _find_references(model).items():
        if (expected := pooled_references.get(name, reference)) != reference:
            message = (
                f"This group has no rows at the reference level {quote(expected)} of "
                f"{quote(name)}, so its coefficients are differences from {quote(reference)}. "
                "They are not comparable with those of the same name in other groups."
            )
            yield notice("reference_changed", message, column=name)


def _find_references(model: FittedModel) -> dict[str, str]:
    """Return the level that has no column, for each category with treatment contrasts."""
    references = {}
    for term in model.encoder.terms:
        for factor, codes in zip(term.term, term.codes, strict=True):
            if codes is not None:
                names = model.encoder.state.levels[factor.key].names
                for omitted in set(range(len(names))).difference(codes):
                    references[factor.key] = names[omitted]
    return references


def _alone(pooled: FittedModel, key: Body) -> Body:
    def literal(value: str | float) -> Expression:
        if isinstance(value, bool):
            return Constant(str(value).upper())
        return String(value) if isinstance(value, str) else Numeral(value)

    tests = [
        render_expression(build_call("==", Variable(n), literal(v)), quote_name)
        for n, v in key.items()
    ]
    request = own_request(pooled, "group_by", "min_group_rows", "target", "features")
    where = " & ".join([f"({request['where']})", *tests] if "where" in request else tests)
    return request | {"formula": str(pooled.encoder.formula), "where": where}
