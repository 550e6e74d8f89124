"""Find columns that identify repeated units, which row-wise validation lets a model memorize."""

import numpy as np

from app.arrays import Floats, Ints, membership
from app.diagnostics.evidence import sample_size
from app.diagnostics.examined_model import Companion, ExaminedModel
from app.diagnostics.sharing import FEWEST_LEVELS
from app.modelling.training import Training
from app.regression.scan import Block, gathered

MAX_CANDIDATES = 2
"""Each costs a cross-validation."""
MIN_RESPONSE_CORRELATION = 0.2
MIN_UNIT_LEVEL_COLUMNS = 3
MIN_COLUMNS_PER_UNIT = 0.05
"""With fewer design columns that are constant within units, a model cannot tell the units apart."""
MIN_FEATURES_BESIDE_INPUT = 5
MIN_CORRELATION_BESIDE_INPUT = 0.5
"""A numeric input counts as a unit only if it determines most of several other inputs."""


def find_unit_candidates(training: Training, model: ExaminedModel) -> list[str]:
    """Return columns within whose levels both the design and the response are correlated.

    The residuals cannot show this: with more columns than units, the fit absorbs the unit effects.
    A model with `cluster` has only those columns as candidates.
    """
    if training.absorbed or model.ols.rank <= MIN_UNIT_LEVEL_COLUMNS:
        return []
    sample, grouping_columns = _read_sample(training, model)
    scores = {}
    for column in grouping_columns:
        is_eligible = column.name in model.clusters if model.clusters else not column.is_time
        if is_eligible and (score := _score_candidate(column, sample, model)):
            scores[column.name] = score
    return sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_CANDIDATES]


def _read_sample(training: Training, model: ExaminedModel) -> tuple[Block, list[Companion]]:
    if model.found:
        return model.trial.block, model.companions
    blocks = training.blocks(training.selection.train)
    sample = gathered(blocks, sample_size(blocks.n_columns) / len(blocks))
    return sample, model.read_companions(sample.rows)


def _score_candidate(column: Companion, sample: Block, model: ExaminedModel) -> float:
    """Return the summed intraclass correlations of the design, or 0 if `column` is no unit."""
    unit_count = int(column.codes.max()) + 1
    if min(unit_count, len(sample) - unit_count) < FEWEST_LEVELS:
        return 0.0
    if column.is_input and not column.is_number:
        return 0.0  # The model has a coefficient for each level, so it is meant for known ones.
    if _compute_intraclass_correlations(sample.data[-1:], column.codes) < MIN_RESPONSE_CORRELATION:
        return 0.0
    correlations = _compute_intraclass_correlations(sample.data[:-1], column.codes)
    if column.is_input:
        features = correlations[[index - 1 for index in model.features.values()]]
        if len(features) < MIN_FEATURES_BESIDE_INPUT:
            return 0.0
        if np.median(features) < MIN_CORRELATION_BESIDE_INPUT:
            return 0.0
    score = float(correlations.sum())
    return score if score >= max(MIN_UNIT_LEVEL_COLUMNS, MIN_COLUMNS_PER_UNIT * unit_count) else 0.0


def _compute_intraclass_correlations(values: Floats, codes: Ints) -> Floats:
    """Return the adjusted R² of each row of `values` on the levels in `codes`; 0 if constant."""
    sizes = np.bincount(codes)
    centered = values - values.mean(axis=1, keepdims=True)
    total = np.vecdot(centered, centered)
    between = (1 / sizes) @ np.square(membership(codes) @ centered.T)
    within_fraction = 1 - between / np.where(total > 0, total, np.inf)
    adjustment = (len(codes) - 1) / (len(codes) - len(sizes))
    return np.asarray(np.where(total > 0, 1 - within_fraction * adjustment, 0.0))
