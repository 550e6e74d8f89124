"""Tests and intervals for linear combinations of average predictions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from app.data.scanning.table_file import Rows
from app.errors import Notice, notice
from app.modelling.analysis.averaging import Averages
from app.modelling.analysis.level_variance import LevelVariance
from app.modelling.analysis.linear_functions import tabulate_estimates
from app.modelling.fitted_model import FittedModel
from app.modelling.training import Training
from app.regression.inference import linear_errors


@dataclass(frozen=True)
class AverageInference:
    """`model` was fitted on `rows`: all those of `training`, or one group's."""

    model: FittedModel
    training: Training
    rows: Rows

    @cached_property
    def _level_variance(self) -> LevelVariance:
        return LevelVariance(self.model, self.training, self.rows)

    def test_combinations(
        self, averages: Averages, coefficients: sparse.csc_array, level: float | None
    ) -> tuple[list[dict[str, float]], list[Notice]]:
        """Return a t test and an interval for each column of `coefficients`, and any warning."""
        model = self.model
        combined = replace(averages, level_gradients=None).combine(coefficients)
        errors, df = linear_errors(model.ols, model.covariance, np.nan_to_num(combined.gradients))
        warnings = []
        if model.covariance and averages.level_gradients is not None:
            covariance = self._level_variance.compute_covariance(averages.level_gradients)
            adjusted, df = covariance.adjust_errors(coefficients, errors, df)
            if (np.isnan(adjusted) & ~np.isnan(errors)).any():
                warnings.append(_explain_unknown_variance(model, covariance.is_identified))
            errors = adjusted
        rows = tabulate_estimates(model, combined.gradients, combined.values, errors, df, level)
        return rows, warnings


def _explain_unknown_variance(model: FittedModel, is_identified: bool) -> Notice:
    names = " and ".join(keys.name for keys in model.effects)
    if is_identified:
        reason = "a level has too few rows to estimate its variance"
    else:
        reason = "the residuals sum to zero within each level, so they cannot show that variance"
    message = (
        f"Standard errors are null for averages that depend on the fixed effects of {names}: under "
        f"covariance={model.recipe.covariance}, {reason}. Differences and slopes with scale=model "
        "do not depend on them."
    )
    return notice("unknown_level_variance", message)
