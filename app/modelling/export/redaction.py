"""What a bundle may hold of a model and its results: no more than predictions need."""

import pickle
from dataclasses import replace
from typing import Any, cast

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.diagnostics.checks import CHECKS
from app.diagnostics.verdict import Verdict
from app.errors import Notice, notice
from app.formula.encoder import Encoder
from app.formula.expressions import render_expression
from app.formula.nodes import walk_expression
from app.jsontext import Body
from app.modelling.artifact import to_artifact
from app.modelling.export.small_levels import (
    MIN_DISCLOSED_ROWS,
    DesignCells,
    count_indicator_rows,
    is_small_count,
)
from app.modelling.export.withholding import withhold_small_levels
from app.modelling.fitted_model import FittedModel
from app.modelling.groups import Groups
from app.modelling.members import member
from app.modelling.rounding import round_outward, round_response_range
from app.regression.smearing import normal_nodes
from app.schemas.models import RowResults

OMITTED = "The details are omitted from a bundle, because they may quote training rows."
TOO_FEW_ROWS = "its bundle withholds the values of a model with one or two training rows"
SAFE_WARNINGS = frozenset(
    [
        *("aliased", "constant_column", "constant_target", "exact_majority", "few_clusters"),
        *("groups_fail", "groups_unchecked", "imputed", "levels_pooled", "local_breakdown"),
        *("mape_undefined", "nested_in_number", "no_f_test", "no_inference", "not_converged"),
        *("perfect_fit", "pooled_group", "row_counter", "rows_dropped", "rows_excluded"),
        *("too_few_clusters", "unconnected_levels", "undefined_metric", "utc_date_parts"),
        "zero_weight",
    ]
)
"""Their messages hold only counts, and names and statistics that the bundle has anyway."""
PLACEHOLDERS = {"number": 1.0, "boolean": True, "datetime": "2000-01-01", "category": ""}


def redact_model(model: FittedModel, level_counts: Ints | None) -> FittedModel:
    """Return `model` and its groups as a bundle holds them.

    `level_counts` has the rows of each fixed-effect level, if they are known.
    """
    if model.rounding == "applied":
        return model
    pooled = _redact_single_model(model, level_counts, None)
    groups = model.groups and _redact_groups(model, model.groups, pooled)
    return replace(pooled, groups=groups, example=_build_example(model))


def get_level_counts(model: FittedModel) -> Ints | None:
    """Return the rows of each fixed-effect level, which weighted fits of format 2 did not keep."""
    if model.absorbed is None:
        return None
    if model.recipe.weights:
        return model.absorbed.row_counts
    return np.rint(model.absorbed.sizes[:-1]).astype(int)


def redact_results(results: RowResults) -> RowResults:
    """Remove row numbers, quoted values, and the metrics of one or two rows."""
    metrics = cast(Body, dict(results["metrics"] or {}))
    for split, values in metrics.items():
        if values and values["n"] < MIN_DISCLOSED_ROWS:
            counts = {"n": values["n"], "n_skipped": values["n_skipped"]}
            metrics[split] = dict.fromkeys(values) | counts
    return {
        **results,
        "metrics": cast(Any, metrics),
        "warnings": list(map(_redact_warning, results["warnings"])),
        "verdict": results["verdict"] and _redact_verdict(results["verdict"]),
    }


def _redact_warning(warning: Notice) -> Notice:
    message = warning["message"] if warning["code"] in SAFE_WARNINGS else OMITTED
    return notice(warning["code"], message, column=warning.get("column"))


def _redact_verdict(verdict: Verdict) -> Verdict:
    if verdict["status"] == "pass":
        return verdict
    check = CHECKS.get(verdict["primary"] or "")
    summary = f"The check “{check.title}” fails." if check else "The checks give a warning."
    return {**verdict, "message": f"{summary} {OMITTED}"}


def _redact_single_model(
    original: FittedModel, level_counts: Ints | None, pooled: FittedModel | None
) -> FittedModel:
    """`pooled` is the redacted model of all the groups, if `original` is that of one."""
    model = replace(original, groups=None, split=None, example={}).with_rounding()
    model = replace(model, encoder=_remove_unused_statistics(model.encoder))
    if model.encoder.inverse:  # The defaults of these come from fields that may change below.
        bounds = [float(model.ols.low[-1]), float(model.ols.high[-1])]
        response_range = model.response_range or model.limits or bounds
        errors = model.errors or normal_nodes(model.ols)
        model = replace(model, errors=errors, response_range=response_range)
    if model.absorbed:
        model = replace(model, absorbed=replace(model.absorbed, row_counts=None))
    model = withhold_small_levels(model, level_counts)
    if model.ols.n_rows < MIN_DISCLOSED_ROWS:
        model = _remove_moments(model, pooled)
    return model


def _remove_moments(model: FittedModel, pooled: FittedModel | None) -> FittedModel:
    """Leave a model of one or two rows its coefficients, and the ranges of the `pooled` model."""
    ols = replace(model.ols, rss=0.0, tss=0.0, weight=float(model.ols.n_rows), log_weight=0.0)
    ols = replace(ols, factor=np.eye(ols.rank), relations=np.zeros_like(ols.relations))
    ranges = {name: [0.0] * 4 for name in model.ranges}
    if pooled:
        ranges = {name: pooled.ranges.get(name, zeros) for name, zeros in ranges.items()}
        low = np.append(ols.low[:-1], pooled.ols.low[-1])
        high = np.append(ols.high[:-1], pooled.ols.high[-1])
        ols = replace(ols, low=low, high=high)
    return replace(
        model,
        ols=ols,
        ranges=ranges,
        covariance=None,
        caveat=TOO_FEW_ROWS,
        scale=None,
        absorbed=model.absorbed and replace(model.absorbed, tss=0.0),
        withheld_directions=np.eye(len(model.encoder.names)),
    )


def _remove_unused_statistics(encoder: Encoder) -> Encoder:
    """Remove the medians and knots, each a training value, on which no prediction depends."""
    learned = encoder.state
    formula = encoder.formula
    factors = [formula.response, *formula.factors, *formula.offsets]
    nodes = [node for factor in factors for node in walk_expression(factor.expression)]
    used = {render_expression(node.operands[0]) for node in nodes if node.function == "median"}
    statistics = {
        key: [mean, median if key in used else 0.0, deviation]
        for key, (mean, median, deviation) in learned.statistics.items()
    }
    medians = learned.medians
    if medians is not None:
        medians = {name: value for name, value in medians.items() if name in encoder.columns}
    constants = dict(learned.constants)
    for factor in formula.factors:
        if factor.wrapper in ("curve", "trend") and factor.degree == 1:
            knots, means, ends = constants[factor.name]
            constants[factor.name] = [round_outward(np.array(knots)).tolist(), means, ends]
    learned = replace(learned, statistics=statistics, medians=medians, constants=constants)
    return Encoder(formula, encoder.columns, learned)


def _build_example(model: FittedModel) -> Body:
    """Replace the stored training row's cells by each key's first level, or by a placeholder."""
    columns = [*model.key_columns, *(model.weights.columns if model.weights else ())]
    example: Body = {column.name: PLACEHOLDERS[column.type] for column in columns}
    for keys in model.keys:
        example |= {name: value for name, value in keys.decode_key(0).items() if name in example}
    return {name: value for name, value in example.items() if name not in model.ranges}


def _redact_groups(original: FittedModel, groups: Groups, pooled: FittedModel) -> Groups:
    summaries = groups.summaries.copy()
    codes = set(groups.artifacts)
    if len(summaries):
        is_summarized = np.ones(len(summaries), bool)
        is_summarized[[*codes, *groups.pooled]] = False
        has_small_level = is_summarized & _find_groups_with_small_levels(original, groups)
        codes.update(np.flatnonzero(has_small_level).tolist())
        _round_summary_ranges(summaries, original.encoder)
        summaries[has_small_level | ~is_summarized] = 0.0
    artifacts = {}
    for code in sorted(codes):
        model = member(original, groups, code)
        assert model is not None
        redacted = _redact_single_model(model, get_level_counts(model), pooled)
        artifacts[code] = pickle.dumps(to_artifact(redacted, has_recipe=False))
    # After a colon comes the error of the group's own fit, which may quote a cell.
    reasons = {code: reason.partition(":")[0] for code, reason in groups.pooled.items()}
    verdicts = {code: _redact_verdict(verdict) for code, verdict in groups.verdicts.items()}
    return Groups(groups.keys, groups.sizes, summaries, artifacts, reasons, verdicts)


def _round_summary_ranges(summaries: Floats, encoder: Encoder) -> None:
    bounds = summaries[:, -3:-1].swapaxes(0, 1)  # A view of the lows and the highs
    bounds[..., :-1] = round_outward(bounds[..., :-1])
    bounds[..., -1] = round_response_range(bounds[..., -1], encoder.inverse)


def _find_groups_with_small_levels(model: FittedModel, groups: Groups) -> Mask:
    """Apply the counts of `find_small_directions` to all of `groups.summaries` at once."""
    factors = groups.summaries[:, :-4, :-1]
    shift, low, high = groups.summaries[:, -4:-1, :-1].swapaxes(0, 1)
    mean = shift + factors[:, 0] / factors[:, 0, :1]
    mean[:, 0] = 1.0
    deviation = np.linalg.norm(factors[:, 1:], axis=1) / factors[:, 0, :1]
    sizes = groups.sizes[:, None].astype(float)
    cell_counts = mean @ DesignCells(model.encoder).indicators.T * sizes
    indicator_counts = count_indicator_rows(np.array([low, high, mean, deviation]), sizes)
    counts = np.hstack([sizes, cell_counts, *indicator_counts])
    return np.asarray(is_small_count(counts).any(axis=1))
