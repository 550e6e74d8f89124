"""What a caller may ask of fitted models."""

from typing import Annotated, Literal

from pydantic import Field

from app.schemas.fit_request import Condition, DatasetName, Level, RequestModel
from app.schemas.predict_options import Centre, Interval, OnInvalid, PredictOptions


class OnRows(RequestModel):
    where: Condition | None = None
    """A condition on the rows to use, as in a formula's `I()`."""


class Predicting(OnRows):
    dataset_id: str
    estimate: Centre | None = None
    level: Level = 0.95
    on_invalid: OnInvalid = "error"
    """`null` skips and counts the rows that cannot be predicted, rather than refusing."""

    @property
    def options(self) -> PredictOptions:
        return PredictOptions(**self.model_dump(include=set(PredictOptions.model_fields)))


class EvaluationRequest(Predicting):
    interval: Literal["prediction", "adaptive"] | None = "prediction"
    """The interval whose coverage is measured. For a weighted model it needs the weights."""
    by: Condition | None = None
    """A column, or a date part such as `month(sold)`, to slice by. Dates are taken by the day."""


class ComparisonRequest(OnRows):
    models: Annotated[list[str], Field(min_length=2, max_length=10)]
    dataset_id: str | None = None
    """The rows to judge on. By default, the dataset that the models were fitted on."""


class ScoreRequest(Predicting):
    name: DatasetName | None = None
    """A name for the new dataset."""
    interval: Interval | None = "prediction"
    scale: Literal["target", "model"] = "target"
    keep: Annotated[list[str], Field(max_length=2_000)] | None = None
    """Columns to copy beside the predictions."""


class Rollback(RequestModel):
    expected_version: Annotated[int, Field(ge=0, lt=10**9)] | None = None
    """Move only if the alias points here now. 0 means only if it does not exist."""


class AliasMove(Rollback):
    version: Annotated[int, Field(ge=1, lt=10**9)]
    force: bool = False
    """Move even to a model with another target, or with inputs that callers may not send."""
