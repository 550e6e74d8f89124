"""Bulk scoring: a table of predictions from a table of inputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from app.data.export import decode_dictionaries
from app.data.names import quote
from app.data.scanning.frame_scan import Chunk
from app.data.scanning.progress import Progress
from app.data.scanning.table import Table
from app.data.schema import Column, TableInfo
from app.data.store import write_batches
from app.data.utc_offsets import list_offset_names
from app.errors import InvalidError
from app.modelling.computed_columns import rows_where
from app.modelling.prediction.flags import Flags, to_warnings
from app.modelling.prediction.inputs import input_frames
from app.modelling.prediction.intervals import interval_warnings
from app.modelling.prediction.predictor import Answer, Predictor
from app.schemas.model_requests import ScoreRequest
from app.schemas.predict_options import PredictOptions

ANSWER_COLUMNS = ("prediction", "lower", "upper")


def kept_columns(dataset: Table, request: ScoreRequest) -> list[Column]:
    kept = list(dict.fromkeys(map(dataset.get_column, request.keep or [])))
    for column in kept:
        if column.name in ("row", *ANSWER_COLUMNS):
            detail = (
                f"keep names {quote(column.name)}, which the scores have too. Join them by row."
            )
            raise InvalidError("duplicate_column", detail)
    return kept


def score(
    predictor: Predictor, dataset: Table, request: ScoreRequest, path: Path, progress: Progress
) -> TableInfo:
    options, chosen = request.options, rows_where(dataset, request.where)
    frames = input_frames(predictor, dataset, options, rows=chosen, progress=progress)
    kept = kept_columns(dataset, request)
    answers = [Column(name, "number") for name in ANSWER_COLUMNS[: 3 if options.interval else 1]]
    columns = [Column("row", "number", role="counter"), *kept, *answers]
    flags, n_missing = Flags(), np.zeros(len(columns), dtype=int)
    offset_names = list_offset_names(kept)

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal flags, n_missing
        start = 0
        for answer in frames.iter_partition_sums(partial(_predict, predictor, options)):
            rows = chosen.slice(start, start := start + answer.values.shape[1])
            cells = [pa.array(v, from_pandas=True) for v in (rows.to_array() * 1.0, *answer.values)]
            if kept:
                cells[1:1] = decode_dictionaries(
                    dataset.file.read([c.name for c in kept], rows)
                ).columns
            flags += answer.flags
            n_missing += [each.null_count for each in cells]
            if offset_names:
                cells += dataset.file.read(offset_names, rows).columns
            yield pa.record_batch(cells, [*(column.name for column in columns), *offset_names])

    progress.begin_stage(0.95)
    write_batches(batches(), path)
    columns = [
        replace(c, n_missing=n, low=None, high=None, has_source_text=False, survey_state=None)
        for c, n in zip(columns, n_missing.tolist(), strict=True)
    ]
    warnings = [*interval_warnings(predictor.model, options), *to_warnings(flags)]
    return TableInfo(len(chosen), columns, warnings)


def _predict(predictor: Predictor, options: PredictOptions, piece: Chunk) -> Answer:
    return predictor.predict(piece.frame, options, piece.rows)
