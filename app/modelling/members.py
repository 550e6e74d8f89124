"""One group's own model."""

import pickle

from app.cancellation import raise_if_cancelled
from app.modelling.artifact import from_artifact
from app.modelling.fitted_model import FittedModel
from app.modelling.groups import Groups
from app.regression.by_group import unpacked
from app.regression.ols import solve
from app.regression.sandwich import Covariance


def member(pooled: FittedModel, groups: Groups, code: int) -> FittedModel | None:
    """Return None if the pooled model serves the group."""
    raise_if_cancelled()
    if code < 0 or code in groups.pooled:
        return None
    if code in groups.artifacts:  # These bytes came from within the model's own, checked file.
        return from_artifact(pickle.loads(groups.artifacts[code]), recipe=pooled.recipe)
    summary = unpacked(groups.summaries[code], int(groups.sizes[code]))
    ols = solve(summary, intercept=pooled.ols.intercept)
    figures = ols.ranges.tolist()
    ranges = pooled.ranges | {
        name: figures[column] for name, column in pooled.encoder.untransformed_columns.items()
    }
    return FittedModel(
        pooled.recipe,
        pooled.encoder,
        ols,
        ols.line,
        ranges,
        pooled.na_values,
        pooled.weights,
        pooled.split,
        example=pooled.example,
        covariance=Covariance(ols.df_residual),
        positive=pooled.positive,
        rounding=pooled.rounding,
    )
