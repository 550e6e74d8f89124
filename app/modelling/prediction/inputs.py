"""Reading any stored dataset as a model's inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.arrays import Floats
from app.data.frame import Frame, Layout
from app.data.options import ReadOptions
from app.data.parsed import find_columns
from app.data.readers.columnar import simplify
from app.data.rereading import ColumnRereader, build_rereaders
from app.data.scanning.frame_scan import FrameScan
from app.data.scanning.progress import Progress
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.data.schema import Column
from app.data.type_inference.column_statistics import ColumnStatistics
from app.data.type_inference.type_inferrer import infer_column_types
from app.errors import InvalidError
from app.modelling.prediction.predictor import Predictor
from app.schemas.predict_options import PredictOptions


def input_frames(
    predictor: Predictor,
    dataset: Table,
    options: PredictOptions,
    *,
    also: Sequence[Column] = (),
    rows: Rows | None = None,
    progress: Progress | None = None,
) -> FrameScan:
    """Scan what a prediction with these options reads, then the columns in `also`."""
    inputs = predictor.layout_for(options)
    layout = Layout(inputs.columns, purposes=inputs.purposes).with_columns(also)
    matches = find_columns(layout, dataset.columns)[0]
    names = [matches[name] for name in layout.names]
    stored_columns = [dataset.columns[name] for name in names]
    upload_options = ReadOptions(na_values=dataset.na_values)
    read_options = predictor.reading(upload_options)
    has_new_na_values = not set(read_options.missing_cells) <= set(upload_options.missing_cells)
    rereaders = build_rereaders(stored_columns, layout, read_options.na_values, has_new_na_values)
    for rereader in rereaders:
        if rereader.stored.type == "unresolved" and rereader.expected in also:
            _require_resolvable(dataset, rereader)
    file = replace(dataset.file, rereaders=rereaders)
    rows = dataset.all_rows if rows is None else rows
    return FrameScan(
        dataset.scanner, file, names, layout, rows, predictor.width, progress or Progress()
    )


def _require_resolvable(dataset: Table, rereader: ColumnRereader) -> None:
    """Refuse an unresolved target, unless the model's own options settle it."""
    stored = rereader.stored
    survey = ColumnStatistics(stored.name, delimiter=rereader.delimiter)
    for batch in dataset.file.iter_batches([stored.name]):
        survey.add(survey.build_cells(simplify(batch[stored.name]), rereader.options.missing_cells))
    if infer_column_types([survey], rereader.options)[0].column.type == "unresolved":
        raise InvalidError("unresolved_column", stored.problem or stored.name)


def outcomes(predictor: Predictor, layout: Layout, frame: Frame) -> Floats:
    """Return what the rows' predictions aim at. Take them first, as predicting imputes in place."""
    return np.array(predictor.model.encoder.outcome(layout.get_values_by_name(frame)))
