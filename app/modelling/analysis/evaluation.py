"""How a model does on another dataset."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.arrays import Floats, Ints, rows_by_code
from app.data.frame import Labels, Layout
from app.data.names import match_name, quote, quote_all
from app.data.scanning.frame_scan import Chunk
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.errors import InvalidError, Notice, notice
from app.formula.binding import bind_local_time
from app.formula.datetime_functions import compute_local_day
from app.formula.group_index import GroupIndex
from app.formula.invalid_values import MAX_MAGNITUDE
from app.modelling.analysis.drift import drift
from app.modelling.analysis.overlap import UNKNOWN_OVERLAP, UNSEEN, training_origins
from app.modelling.computed_columns import cells, computed, numbers, rows_where
from app.modelling.finished_fit import Fit
from app.modelling.prediction.flags import Flags, flag, to_warnings
from app.modelling.prediction.inputs import input_frames, outcomes
from app.modelling.prediction.intervals import interval_warnings
from app.modelling.prediction.predictor import Predictor
from app.modelling.training import Training
from app.modelling.warnings import metric_warnings
from app.regression.metrics import Errors
from app.regression.scan import Sums, Totals
from app.schemas.analysis import Evaluation, Slice
from app.schemas.datasets import JsonCell
from app.schemas.model_requests import EvaluationRequest
from app.schemas.predict_options import PredictOptions

MAX_SLICES = 2_000


@dataclass(frozen=True)
class _Scored(Sums):
    errors: Errors
    n_covered: int
    n_bounded: int


@dataclass(frozen=True)
class _Evaluated(Sums):
    whole: _Scored
    slices: Totals[int, _Scored]
    flags: Flags


def evaluate(fit: Fit, dataset: Table, request: EvaluationRequest) -> Evaluation:
    predictor, training = fit.predictor, fit.training() if fit.has_rows else None
    model, rows = predictor.model, rows_where(dataset, request.where)
    found: Evaluation = {
        "model_id": predictor.id,
        "metrics": None,
        "n_skipped": 0,
        "coverage": np.nan,
        "interval": request.interval,
        "level": request.level,
        "slices": None,
        "drift": [],
        "warnings": [],
    }
    absent = [c.name for c in model.targets if not _has_values(dataset, c.name)]
    if absent:
        message = f"The dataset has no values of {quote_all(absent)}, so only drift is measured."
        found["warnings"].append(notice("no_target", message))
    else:
        _add_errors(found, fit.prepared(request.options), dataset, rows, request)
        found["warnings"][:0] = (
            _in_sample(training, predictor, dataset, rows) if training else [UNKNOWN_OVERLAP]
        )
    inputs = input_frames(predictor, dataset, PredictOptions(), rows=rows)
    found["drift"] = drift(predictor, training, inputs)
    return found


def _has_values(dataset: Table, name: str) -> bool:
    match = match_name(name, dataset.columns)
    return match is not None and dataset.columns[match].n_missing < dataset.file.n_rows


def _in_sample(
    training: Training, predictor: Predictor, dataset: Table, rows: Rows
) -> list[Notice]:
    is_seen = rows.select_from(training_origins(training, predictor, dataset)) != UNSEEN
    seen = rows.to_array()[is_seen]
    message = (
        f"The model was fitted on {len(seen):,} of these {len(rows):,} rows, so these figures "
        "flatter it."
    )
    return [notice("in_sample", message, rows=seen)] * bool(seen.size)


def _add_errors(
    found: Evaluation, predictor: Predictor, dataset: Table, rows: Rows, request: EvaluationRequest
) -> None:
    options = request.options
    frames = input_frames(predictor, dataset, options, also=predictor.model.targets, rows=rows)
    if request.by is not None:
        keys, codes = _slices(dataset, request.by, rows)
        frames = replace(frames, tags={"slices": codes})
    totals = frames.scan(partial(_evaluate, predictor, options, frames.layout))
    whole = _slice(None, totals.whole)
    found["metrics"], found["coverage"] = whole["metrics"], whole["coverage"]
    found["n_skipped"] = whole["metrics"]["n_skipped"]
    if request.by is not None:
        found["slices"] = [
            _slice(keys[code], totals.slices[code]) for code in sorted(totals.slices)
        ]
    found["warnings"] += [*interval_warnings(predictor.model, options), *to_warnings(totals.flags)]
    found["warnings"] += metric_warnings(evaluation=whole["metrics"])


def _slices(table: Table, by: str, rows: Rows) -> tuple[list[JsonCell], Ints]:
    """Return the keys in order, and a code for each row of the table. Gaps come last."""
    value = computed(table, by, "by")
    given, column = cells(table, value, rows), value.as_column
    if column.type == "datetime" and not isinstance(given, Labels):
        zone = column.zone
        if column.has_utc_offsets:
            given = rows.select_from(
                numbers(table, replace(value, expression=bind_local_time(column)))
            )
            zone = None
        given = compute_local_day(given, zone)
    known = np.flatnonzero(given.codes >= 0 if isinstance(given, Labels) else np.isfinite(given))
    keys, ranks = GroupIndex.fit([value], [given.take(known)])
    if len(keys) > MAX_SLICES:
        detail = (
            f"by takes up to {MAX_SLICES:,} values, and {quote(value.name)} has {len(keys):,}. "
            "Use a coarser one, such as year(d) or floor(x/10)."
        )
        raise InvalidError("too_many_levels", detail)
    codes = np.full(table.file.n_rows, len(keys), np.int32)
    codes[rows.to_array()[known]] = ranks
    return [*(keys.decode_key(code)[value.name] for code in range(len(keys))), None], codes


def _slice(key: JsonCell, sums: _Scored) -> Slice:
    coverage = sums.n_covered / (sums.n_bounded or np.nan)
    return {"key": key, "metrics": sums.errors.metrics(), "coverage": coverage}


def _evaluate(
    predictor: Predictor, options: PredictOptions, layout: Layout, piece: Chunk
) -> _Evaluated:
    frame, actual = piece.frame, outcomes(predictor, layout, piece.frame)
    answer, target = predictor.predict(frame, options, piece.rows), predictor.model.target
    unknown = ~(np.abs(actual) <= MAX_MAGNITUDE)
    flag(answer.flags, "missing_target", target, unknown, piece.rows)
    values = np.vstack([np.where(unknown, np.nan, actual), answer.values])
    slices = rows_by_code(piece.tags.get("slices", piece.rows[:0]))
    by_slice = Totals({code: _scored(values[:, rows]) for code, rows in slices})
    return _Evaluated(_scored(values), by_slice, answer.flags)


def _scored(values: Floats) -> _Scored:
    actual, predicted, *bounds = values
    lower, upper = bounds or np.full((2, len(actual)), np.nan)
    scored = ~np.isnan(actual - predicted)
    errors = Errors.of(actual[scored], (actual - predicted)[scored], int(np.count_nonzero(~scored)))
    coverage = [(lower <= actual) & (actual <= upper), scored & ~np.isnan(lower + upper)]
    return _Scored(errors, *np.count_nonzero(coverage, axis=1).tolist())
