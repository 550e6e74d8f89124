"""Replies about models."""

from typing import Annotated

from pydantic import Field

from app.diagnostics.verdict import Verdict
from app.errors import Notice
from app.jsontext import Nullable, Number, Reply
from app.regression.inference import FitSummary
from app.regression.metrics import Metrics
from app.regression.scaling import ScalingKind
from app.schemas.common import Job, JobStatus, Page
from app.schemas.fit_request import Method, SentRequest


class Coefficient(Reply):
    term: str
    estimate: Number
    """In the data's own units."""
    std_error: Number
    statistic: Number
    """Student's t."""
    p_value: Number
    conf_low: Number
    conf_high: Number
    scaled_estimate: Number
    """In the space of `scaler`."""
    aliased_with: list[str] | None
    """The earlier terms that determine this one exactly."""


class SplitMetrics(Reply):
    train: Metrics
    test: Metrics | None
    leave_one_out: Metrics | None


class SolverInfo(Reply):
    method: Method
    converged: bool
    epochs: int | None
    alpha: float | None


class Scaling(Reply):
    """A column becomes (x − center) / scale."""

    kind: ScalingKind
    center: dict[str, float]
    scale: dict[str, float]


class Step(Reply):
    description: str
    gain: float | None
    """The share by which it lowered the search's cross-validated RMSE, where that was measured."""


class OwnResults(Reply):
    """These follow from the model alone."""

    formula: Nullable[str]
    equation: Nullable[str]
    scaler: Nullable[Scaling]
    n_obs: Annotated[Nullable[int], Field(description="Training rows.")]
    df_residual: int | None
    coefficients: Nullable[list[Coefficient]]
    summary: Nullable[FitSummary]


class RowResults(Reply):
    """These took its rows."""

    warnings: list[Notice]
    n_dropped: Annotated[Nullable[int], Field(description="Rows left out for missing values.")]
    n_excluded: Annotated[
        Nullable[int], Field(description="By `where`, `exclude_rows` or weight 0.")
    ]
    metrics: Nullable[SplitMetrics]
    solver: Nullable[SolverInfo]
    verdict: Verdict | None
    steps: Annotated[list[Step] | None, Field(description="What `method: auto` chose.")]


class FitResult(OwnResults, RowResults):
    pass


class Model(Job, FitResult):
    """Results are null until `status` is `ready`."""

    version: int | None
    aliases: list[str]
    dataset_id: str | None
    """Null for a model that was imported."""
    request: SentRequest


class BriefModel(Reply):
    id: str
    name: str | None
    version: int | None
    aliases: list[str]
    created_at: str
    status: JobStatus
    dataset_id: str | None
    formula: str | None
    n_obs: int | None
    metrics: SplitMetrics | None
    verdict: Verdict | None


class ModelPage(Page):
    items: list[Model] | list[BriefModel]


class Pruned(Reply):
    deleted: list[int]
    """Versions, the newest first."""
    kept: list[int]


class Group(Reply):
    key: dict[str, float | str | bool]
    n_obs: int
    pooled: bool
    """Whether the pooled model serves it, whose results these then are."""
    coefficients: list[Coefficient]
    summary: FitSummary
    verdict: Verdict | None
    """Null for a pooled group."""
    request: SentRequest
    """Fits this group alone."""
    warnings: list[Notice]


class GroupPage(Page):
    items: list[Group]


class History(Reply):
    epochs: list[int]
    cost: list[Number]


class Alias(Reply):
    name: str
    alias: str
    version: int
    model_id: str


class AliasPage(Page):
    items: list[Alias]


class PastMove(Reply):
    version: int
    model_id: str
    is_rollback: bool
    moved_at: str | None
    """Null for a move that version 0.1 made."""


class AliasHistory(Page):
    items: list[PastMove]
