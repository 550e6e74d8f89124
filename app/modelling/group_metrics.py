"""A grouped model's metrics, from the predictions that it serves."""

from functools import partial

import numpy as np

from app.arrays import Ints, Mask, code_order
from app.data.frame import Layout
from app.data.scanning.frame_scan import Chunk
from app.data.scanning.table_file import Rows
from app.modelling.computed_columns import key_codes
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.grouped import predictor_of
from app.modelling.prediction.inputs import input_frames, outcomes
from app.modelling.prediction.predictor import Predictor
from app.modelling.training import Training
from app.regression.group_residuals import GroupCoefficients
from app.regression.metrics import Errors, Metrics
from app.schemas.models import FitResult
from app.schemas.predict_options import PredictOptions

PREDICT_OPTIONS = PredictOptions(on_invalid="null")


def with_group_metrics(result: FitResult, model: FittedModel, training: Training) -> FitResult:
    """Replace the pooled model's training and test metrics with those of the groups' models."""
    predictor = predictor_of(model)
    selection = training.selection
    metrics = result["metrics"].copy()
    metrics["train"] = _compute_metrics(predictor, training, selection.train)
    if selection.test:
        metrics["test"] = _compute_metrics(predictor, training, selection.test)
    return result | {"metrics": metrics}


def _compute_metrics(predictor: Predictor, training: Training, rows: Rows) -> Metrics:
    """`rows` are training rows or test rows; a test row's group may be unseen."""
    model = predictor.model
    groups = model.groups
    assert groups
    dataset = training.plan.dataset
    codes = key_codes(dataset, groups.keys, rows)
    errors = Errors()
    if groups.summaries.size and rows is training.selection.train:
        # Thousands of groups would take several times longer to predict in turn than to fit.
        is_summarized = ~np.isin(codes, [*groups.pooled, *groups.artifacts])
        errors += _sum_summarized_errors(model, training, rows, codes, is_summarized)
        rows = Rows(rows.to_array()[~is_summarized])
        codes = codes[~is_summarized]
    if rows:
        # In group order, each group's model is called about once, and not once for every block.
        by_group = Rows(rows.to_array()[code_order(codes)], reordered=True)
        frames = input_frames(
            predictor,
            dataset,
            PREDICT_OPTIONS,
            also=model.targets,
            rows=by_group,
            progress=training.progress,
        )
        errors += frames.scan(partial(_sum_errors, predictor, frames.layout))
    return errors.metrics()


def _sum_summarized_errors(
    model: FittedModel, training: Training, rows: Rows, codes: Ints, is_summarized: Mask
) -> Errors:
    """Sum the errors of the rows whose group is stored as its cross-products."""
    assert model.groups
    if not is_summarized.any():
        return Errors()
    dataset_codes = np.zeros((1, training.plan.dataset.file.n_rows), np.int32)
    dataset_codes[0, rows.to_array()] = codes
    if not is_summarized.all():
        rows = Rows(rows.to_array()[is_summarized])
    solved = GroupCoefficients.from_summaries(model.groups.summaries, intercept=model.ols.intercept)
    visit = partial(solved.sum_errors, inverse=model.encoder.inverse)
    return training.blocks(rows, dataset_codes).scan(visit)


def _sum_errors(predictor: Predictor, layout: Layout, piece: Chunk) -> Errors:
    actual = outcomes(predictor, layout, piece.frame)
    answer = predictor.predict(piece.frame, PREDICT_OPTIONS, piece.rows, cautions=False)
    residuals = actual - answer.values[0]
    is_scored = ~np.isnan(residuals)
    return Errors.of(actual[is_scored], residuals[is_scored], int(np.count_nonzero(~is_scored)))
