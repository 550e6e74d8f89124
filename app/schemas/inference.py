"""Questions about a model's estimates, and their answers."""

from typing import Annotated, Literal

from pydantic import Field

from app.errors import Notice
from app.jsontext import Number, Reply
from app.schemas.datasets import JsonCell
from app.schemas.fit_request import Level, RequestModel


class CovarianceMatrix(Reply):
    terms: list[str]
    matrix: list[list[Number]]
    warnings: list[Notice]


class HypothesesRequest(RequestModel):
    hypotheses: Annotated[
        list[Annotated[str, Field(max_length=10_000)]], Field(min_length=1, max_length=500)
    ]
    """Equations that are linear in the coefficients, such as ``2*b - `g[x]` = 1``."""
    level: Level | None = None
    """Of the intervals. By default, the model's `confidence`."""


class Estimate(Reply):
    estimate: Number
    std_error: Number
    conf_low: Number
    conf_high: Number


class HypothesisTest(Estimate):
    """`estimate` is the left side less the right."""

    hypothesis: str
    statistic: Number
    p_value: Number


class JointTest(Reply):
    f_statistic: Number
    df: int
    df_residual: Number
    p_value: Number


class Hypotheses(Reply):
    items: list[HypothesisTest]
    joint: JointTest
    warnings: list[Notice]


class EffectsRequest(RequestModel):
    variable: str
    """A number gives its average slope. A category gives its levels' means and differences."""
    at: Annotated[dict[str, JsonCell], Field(max_length=2_000)] | None = None
    """Values to set columns to, in every row."""
    by: str | None = None
    """A column, for each of whose levels the answers are given."""
    scale: Literal["model", "target"] = "model"
    """`target` undoes the formula's left side in each row, before averaging."""
    level: Level | None = None
    """Of the intervals. By default, the model's `confidence`."""


class Contrast(Estimate):
    contrast: str
    by: str | None
    p_value: Number
    p_adjusted: Number
    """Holm's, among the contrasts of one level of `by`."""


class LevelMean(Estimate):
    level: str
    by: str | None


class Effects(Reply):
    items: list[Contrast]
    means: list[LevelMean]
    warnings: list[Notice]
