"""A number's average slope; a category's means, and their differences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from app.data.names import format_number_label, match_name, quote, quote_all
from app.data.parsed import read_records
from app.data.scanning.table_file import Rows
from app.errors import InvalidError, Notice, notice
from app.formula.binding import ComputedColumn
from app.formula.encoder import is_category
from app.formula.expressions import STEP_FUNCTIONS
from app.formula.invalid_values import build_invalid_value_error
from app.formula.levels import Levels
from app.formula.nodes import (
    Expression,
    Variable,
)
from app.modelling.analysis.average_inference import AverageInference
from app.modelling.analysis.averaging import Setting, average, levels_of
from app.modelling.analysis.linear_functions import gaps
from app.modelling.analysis.nested_factors import NestedFactors
from app.modelling.computed_columns import key_codes, read_labels
from app.modelling.finished_fit import Fit
from app.modelling.fitted_model import FittedModel
from app.modelling.members import member
from app.modelling.prediction.row_schema import row_schema
from app.modelling.training import Training
from app.regression.inference import holm
from app.schemas.inference import Contrast, Effects, EffectsRequest, Estimate, LevelMean

MAX_BY = 500
MAX_ITEMS = 20_000
WORK = 4e8


@dataclass(frozen=True, slots=True)
class _Comparison:
    """The values that the variable takes, and the pairs of them whose differences are reported.

    A slope has one empty setting and no pairs. `levels` names the settings of a category.
    """

    settings: list[Setting]
    pairs: list[tuple[int, int]]
    contrast_names: list[str]
    levels: list[str]
    slope_of: str | None = None

    def build_contrasts(self) -> sparse.csc_array:
        """Return the coefficients of the settings, shape (setting_count, contrast_count)."""
        identity = sparse.eye_array(len(self.settings), format="csc")
        if self.slope_of:
            return identity
        earlier, later = np.array(self.pairs, int).reshape(-1, 2).T
        return identity[:, later] - identity[:, earlier]


@dataclass(frozen=True, slots=True)
class _Stratum:
    """One value of `by`: the `rows` to average over, and a `setting` for all of them.

    `inference` has the model that answers. It is None for a group without a model of its own.
    """

    label: str | None
    inference: AverageInference | None
    rows: Rows
    setting: Setting


def effects(fit: Fit, request: EffectsRequest) -> Effects:
    """Estimate the average marginal effects of `request.variable`, for each value of `by`."""
    pooled = fit.predictor.model
    training = fit.training()
    name = _input(pooled, request.variable, "variable")
    at = _settled(fit, {_input(pooled, key, "at"): v for key, v in (request.at or {}).items()})
    comparison = _build_comparison(pooled, training, name, at)
    strata = list(_split_strata(pooled, training, request.by, [name, *at]))
    if len(strata) * len(comparison.pairs) > MAX_ITEMS:
        detail = f"That is over {MAX_ITEMS:,} differences. Leave by out, or ask /hypotheses."
        raise InvalidError("too_many_contrasts", detail)
    nesting = NestedFactors(pooled, training)
    items = list[Contrast]()
    means = list[LevelMean]()
    warnings = list[Notice]()
    for stratum in strata:
        part = _estimate_stratum(stratum, comparison, at, nesting, request, work=WORK / len(strata))
        items += part["items"]
        means += part["means"]
        warnings += part["warnings"]
    if pooled_labels := [stratum.label or "" for stratum in strata if not stratum.inference]:
        message = (
            f"The effects for {quote_all(pooled_labels)} are null: only the pooled model serves "
            "those groups, and /groups says why. Leave out by for the pooled effects."
        )
        warnings.append(notice("pooled_group", message))
    one_per_code = {warning["code"]: warning for warning in warnings}
    return {"items": items, "means": means, "warnings": list(one_per_code.values())}


def _build_comparison(
    model: FittedModel, training: Training, name: str, at: Setting
) -> _Comparison:
    """Compare a category's levels, or a dummy variable's 1 and 0. Any other number has a slope."""
    if name in model.encoder.state.levels:
        if name in at:
            detail = f"Column {quote(name)} is the variable, so it cannot also be a key of at."
            raise InvalidError("invalid_request", detail)
        cells = levels_of(model, name)
        levels = list(cells)
        pairs = list(combinations(range(len(levels)), 2))
        names = [f"{levels[later]} - {levels[earlier]}" for earlier, later in pairs]
        return _Comparison([{name: cell} for cell in cells.values()], pairs, names, levels)
    if name not in at and _is_dummy_variable(model, training, name):
        return _Comparison([{name: 0.0}, {name: 1.0}], [(0, 1)], [name], [])
    _require_slope(model, name)
    return _Comparison([{}], [], [name], [], slope_of=name)


def _is_dummy_variable(model: FittedModel, training: Training, name: str) -> bool:
    column = model.encoder.columns[name]
    if column.type != "number" or list(model.ranges[name][:2]) != [0, 1]:
        return False
    values = training.selection.train.select_from(training.plan.dataset.file.read_numbers(column))
    return not ((values > 0) & (values < 1)).any()


def _estimate_stratum(
    stratum: _Stratum,
    comparison: _Comparison,
    at: Setting,
    nesting: NestedFactors,
    request: EffectsRequest,
    work: float,
) -> Effects:
    """Return the contrasts and means for one value of `by`."""
    if not (inference := stratum.inference):
        undefined = dict.fromkeys([*Estimate.__annotations__, "p_value"], np.nan)
        contrasts = [undefined] * len(comparison.contrast_names)
        return _format_effects(stratum, comparison, contrasts, [undefined] * len(comparison.levels))
    settings = [{**at, **stratum.setting, **setting} for setting in comparison.settings]
    expansion = nesting.expand_settings(settings, stratum.rows)
    averages = average(
        inference.model,
        inference.training.plan.dataset,
        stratum.rows,
        expansion.settings,
        slope_of=comparison.slope_of,
        is_target_scale=request.scale == "target",
        work=work,
    ).combine(expansion.weights)
    identity = sparse.eye_array(len(settings), format="csc")
    columns = [comparison.build_contrasts(), identity[:, : len(comparison.levels)]]
    rows, warnings = inference.test_combinations(
        averages, sparse.hstack(columns, format="csc"), request.level
    )
    if comparison.slope_of and averages.singularities:
        name = comparison.slope_of
        message = (
            f"The slope is infinite where {quote(name)} is "
            f"{format_number_label(averages.singularities[0])}, so its average is null. "
            f"Set {quote(name)} in at for the slope at another value."
        )
        warnings.append(notice("infinite_slope", message, column=name))
    if averages.n_sampled:
        message = f"Averages are over a seeded sample of {averages.n_sampled:,} rows."
        warnings.append(notice("sampled", message))
    is_explained = any(w["code"] in ("infinite_slope", "unknown_level_variance") for w in warnings)
    errors = np.array([] if is_explained else [row["std_error"] for row in rows])
    warnings = [*gaps(inference.model, errors), *warnings, *expansion.warnings]
    contrast_count = len(comparison.contrast_names)
    result = _format_effects(stratum, comparison, rows[:contrast_count], rows[contrast_count:])
    return result | {"warnings": warnings}


def _format_effects(
    stratum: _Stratum,
    comparison: _Comparison,
    contrasts: list[dict[str, float]],
    means: list[dict[str, float]],
) -> Effects:
    adjusted = holm(np.array([row["p_value"] for row in contrasts])).tolist()
    items: list[Any] = [
        {"contrast": name, "by": stratum.label, **_select_estimate(row)}
        | {"p_value": row["p_value"], "p_adjusted": p_adjusted}
        for name, row, p_adjusted in zip(
            comparison.contrast_names, contrasts, adjusted, strict=True
        )
    ]
    level_means: list[Any] = [
        {"level": level, "by": stratum.label, **_select_estimate(row)}
        for level, row in zip(comparison.levels, means, strict=True)
    ]
    return {"items": items, "means": level_means, "warnings": []}


def _select_estimate(row: dict[str, float]) -> dict[str, float]:
    return {field: row[field] for field in Estimate.__annotations__}


def _input(model: FittedModel, given: str, field: str) -> str:
    inputs = model.encoder.formula.inputs
    if name := match_name(given, inputs):
        return name
    detail = f"{field} names {quote(given)}, but the terms' inputs are {quote_all(inputs)}."
    raise InvalidError("unknown_column", detail)


def _settled(fit: Fit, at: Setting) -> Setting:
    """Refuse a value as a prediction would."""
    predictor = fit.predictor
    encoder, row = predictor.model.encoder, row_schema(predictor)["examples"][0] | dict(at)
    frame, _ = read_records([row], encoder.layout, predictor.reading())
    if faults := [fault for fault in encoder.encode(frame).invalid_values if fault.column in at]:
        raise build_invalid_value_error(faults, range(1), "Change it in at.")
    return at


def _require_slope(model: FittedModel, name: str) -> None:
    def is_smooth(node: Expression) -> bool:
        inner = () if node.function in STEP_FUNCTIONS else node.operands
        return node == Variable(name) or any(map(is_smooth, inner))

    encoder = model.encoder
    factors = [*encoder.formula.factors, *encoder.formula.offsets]
    if not any(is_smooth(f.expression) and not is_category(f, encoder.columns) for f in factors):
        detail = (
            f"{quote(name)} acts only in steps, so it has no slope. Ask /hypotheses about them."
        )
        raise InvalidError("no_slope", detail)


def _split_strata(
    model: FittedModel, training: Training, by: str | None, assigned: list[str]
) -> Iterator[_Stratum]:
    """Split by the values of `by`. An input is set in every row; any other column selects rows."""
    table = training.plan.dataset
    train = training.selection.train
    inference = AverageInference(model, training, train)
    if by is None:
        yield _Stratum(None, inference, train, {})
        return
    name = table.get_column(by).name
    if name in assigned:
        raise InvalidError(
            "invalid_request", f"{quote(name)} is in by, so cannot also be set or varied."
        )
    labels = read_labels(table, ComputedColumn.from_expression(Variable(name), table.columns), {})
    codes = train.select_from(labels.codes)
    code_by_label = {labels.values[code]: code for code in np.unique(codes[codes >= 0])}
    if not 0 < len(code_by_label) <= MAX_BY:
        detail = (
            f"by takes 1 to {MAX_BY} values, and {quote(name)} has {len(code_by_label):,}. Set it "
            "in at."
        )
        raise InvalidError("too_many_levels", detail)
    groups = model.groups if model.groups and model.groups.keys.name == name else None
    if name in model.encoder.layout.names and not groups:
        is_coded = name in model.encoder.state.levels
        cells = levels_of(model, name) if is_coded else {label: label for label in code_by_label}
        for label, cell in cells.items():
            yield _Stratum(label, inference, train, {name: cell})
        return
    group_codes = key_codes(table, groups.keys, train) if groups else codes
    for label in Levels.fit(dict.fromkeys(code_by_label, 1), 0, 0).names:
        indices = np.flatnonzero(codes == code_by_label[label])
        rows = Rows(train.to_array()[indices])
        if not groups:
            yield _Stratum(label, inference, rows, {})
        elif group_model := member(model, groups, int(group_codes[indices[0]])):
            yield _Stratum(label, AverageInference(group_model, training, rows), rows, {})
        else:
            yield _Stratum(label, None, rows, {})
