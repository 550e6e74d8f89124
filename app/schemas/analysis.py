"""Replies that judge a model."""

from typing import Annotated, Literal, NotRequired

from app.diagnostics.finding import EffectSize, Move, Status, Test
from app.diagnostics.verdict import Verdict
from app.errors import Notice
from app.jsontext import Body, Number, Reply, shaped_as
from app.regression.metrics import Metrics
from app.regression.sandwich import CovarianceKind
from app.schemas.common import CorrelatedPair, Page
from app.schemas.datasets import JsonCell
from app.schemas.fit_request import SentRequest

DriftMeasure = Literal["standardized_mean_shift", "total_variation"]
DriftReason = Literal["mean", "distribution", "range", "missing"]


class Remedy(Reply):
    description: str
    request: SentRequest | None
    """A complete body for `POST /v1/models`, or null where the advice is not a refit. It has no
    `name`: add the model's to make the refit its next version."""
    gain: NotRequired[float | None]
    """The share by which it lowers cross-validated RMSE. Null if it leaves the line alone."""
    moves: NotRequired[list[Move]]
    """What it does to the estimates in `focus`."""


class Check(Reply):
    name: str
    title: NotRequired[str]
    """What messages, the report and the page call it."""
    status: Status
    message: str
    plot: str
    """The path of the plot that shows it."""
    effect: Annotated[Body, shaped_as(EffectSize)]
    tests: list[Annotated[Body, shaped_as(Test)]]
    terms: dict[str, Number] | None
    rows: list[int]
    """The rows concerned, for `influence`."""
    high_pairs: list[CorrelatedPair]
    """The terms that move together, for `multicollinearity`."""
    remedies: list[Remedy]
    """The best first."""


class Assumptions(Reply):
    verdict: Verdict
    checks: list[Check]
    warnings: list[Notice]


class Diagnosis(Assumptions):
    """What is stored of the checks, with all else that is learned from them."""

    leave_one_out: Metrics | None
    spread: Body | None


class Observation(Reply):
    """On the scale of the formula's left side."""

    row: int
    actual: float
    fitted: Number
    residual: Number
    studentized_residual: Number
    leverage: Number
    cooks_distance: Number


class ObservationPage(Page):
    items: list[Observation]
    warnings: list[Notice]


class TermTest(Reply):
    term: str
    df: int
    sum_sq: Number
    f_statistic: Number
    p_value: Number


class Anova(Page):
    items: list[TermTest]
    covariance: CovarianceKind
    df_residual: int | None
    residual_sum_sq: Number
    warnings: list[Notice]


class Drift(Reply):
    column: str
    measure: DriftMeasure
    shift: Number
    outside_share: float
    """Of the values, those outside the training range or levels."""
    missing_share: float
    effect: Number
    """What the move adds to the average prediction, on the scale of the formula's left side."""
    drifted: bool
    reasons: list[DriftReason]
    """What moved."""


class Slice(Reply):
    key: JsonCell
    """Null for the rows that have no value."""
    metrics: Metrics
    coverage: Number


class Evaluation(Reply):
    model_id: str
    metrics: Metrics | None
    """Null if the dataset lacks the target."""
    n_skipped: int
    coverage: Number
    """The share of rows whose target fell inside its interval."""
    interval: Literal["prediction", "adaptive"] | None
    level: float
    slices: list[Slice] | None
    drift: list[Drift]
    """Inputs that have drifted come first, and then the larger effects."""
    warnings: list[Notice]


class ComparedModel(Reply):
    ref: str
    model_id: str
    formula: str
    n_terms: int
    rank: int
    metrics: Metrics
    aic: Number
    bic: Number


class NestedTest(Reply):
    reduced: str
    full: str
    statistic: float
    df: int
    df_residual: int
    p_value: float


class Difference(Reply):
    """The recommended model's RMSE less the runner-up's, with a 95% interval."""

    estimate: Number
    conf_low: Number
    conf_high: Number


class Recommendation(Reply):
    ref: str
    model_id: str
    decisive: bool
    """Whether its lead is beyond chance, and large enough to act on."""
    difference: Difference
    message: str


class Comparison(Reply):
    basis: Literal["held_out", "leave_one_out", "cross_validation", "forward"]
    dataset_id: str
    n_common: int
    models: list[ComparedModel]
    f_test: NestedTest | None
    """Given for two nested least-squares fits of the same rows, with classical errors."""
    recommendation: Recommendation
    warnings: list[Notice]
