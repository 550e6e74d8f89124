"""Estimating a prediction's CPU time before it runs. The constants are orders of magnitude."""

from app.modelling.fitted_model import FittedModel
from app.schemas.predict_options import PredictOptions

CELL_SECONDS = 2e-8
"""To encode one design cell, or to read one stored fixed effect."""
CONTRIBUTION_SECONDS = 3e-7
MULTIPLICATION_SECONDS = 1e-10
"""For each scalar product in a matrix operation."""
GROUP_SECONDS = 4e-4
"""To build one group's model and call it, however narrow it is."""
ARTIFACT_BYTE_SECONDS = 1e-7
"""To unpickle a group's model and index its levels."""


class PredictionCost:
    """The terms of one model's cost: per request, per row and per group."""

    def __init__(self, model: FittedModel) -> None:
        width = len(model.encoder.names)
        self._row_seconds = width * CELL_SECONDS
        self._contribution_seconds = width * CONTRIBUTION_SECONDS
        # Leverages, imputation variances and estimability each take a matrix-vector product.
        self._row_seconds += 2 * width**2 * MULTIPLICATION_SECONDS
        # The interval of an unknown level depends on the effects of all the levels.
        self._level_seconds = model.absorbed.effects.size * CELL_SECONDS if model.absorbed else 0.0
        self._group_count = 0
        self._group_seconds = 0.0
        if model.groups:
            max_artifact_bytes = max(map(len, model.groups.artifacts.values()), default=0)
            load_seconds = max_artifact_bytes * ARTIFACT_BYTE_SECONDS
            solve_seconds = width**3 * MULTIPLICATION_SECONDS
            self._group_count = len(model.groups.keys)
            self._group_seconds = GROUP_SECONDS + load_seconds + solve_seconds

    def estimate_seconds(self, row_count: int, options: PredictOptions) -> float:
        """Return the time for `row_count` rows, if each is in a group that is not loaded yet."""
        seconds = row_count * self._row_seconds
        seconds += min(row_count, self._group_count) * self._group_seconds
        if options.explain:
            seconds += row_count * self._contribution_seconds
        if options.interval:
            seconds += self._level_seconds
        return seconds


def build_lazy_caches(model: FittedModel) -> None:
    """Do the one-time work that grows with the model, which `PredictionCost` does not count."""
    for levels in model.encoder.state.levels.values():
        levels.build_indexes()
    for keys in model.effects:
        keys.build_indexes()
    if model.groups:
        model.groups.keys.build_indexes()
    _ = model.ols.whitener
    if model.absorbed:
        _ = model.absorbed.has_redundant_levels
