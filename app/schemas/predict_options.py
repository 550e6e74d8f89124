"""What a caller may ask of a prediction."""

from typing import Literal

from app.schemas.fit_request import Level, RequestModel

Interval = Literal["confidence", "prediction", "adaptive"]
Centre = Literal["median", "mean"]
OnInvalid = Literal["error", "null"]


class PredictOptions(RequestModel):
    interval: Interval | None = None
    """`confidence` bounds the mean and `prediction` a new row. `adaptive` bounds a new row too,
    even where errors are skewed or their spread varies."""
    level: Level = 0.95
    explain: bool = False
    """Give each term's contribution, on the model's scale."""
    scale: Literal["target", "model"] = "target"
    """`model` answers on the scale of the formula's left side, such as log(y)."""
    estimate: Centre | None = None
    """Of a transformed target: its `median`, as by default, or its `mean`."""
    on_invalid: OnInvalid = "error"
    """`null` answers null for a row that cannot be used, rather than refusing the request."""

    @property
    def bounds_a_row(self) -> bool:
        return self.interval in ("prediction", "adaptive")


LENIENT = PredictOptions(on_invalid="null", estimate="mean")
"""For judging a model: the mean, and no answer for a row that has none."""
