"""What a caller may ask of a fit."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from app.jsontext import Body, shaped_as
from app.regression.sandwich import IN_ORDER, MAX_HAC_LAGS, CovarianceKind
from app.regression.scaling import ScalingKind
from app.regression.solvers.methods import SOLVERS

ID = re.compile(r"(?:ds|mdl)_[0-9a-f]{20}")
AUTO = "auto"
NOT_AUTOMATIC = ("formula", "penalty", "bounds", "group_by", "focus")
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]


def _unlike_an_id(name: str) -> str:
    if ID.fullmatch(name):
        raise ValueError("a name must not look like an id")
    return name


ModelName = Annotated[Name, AfterValidator(_unlike_an_id)]
DatasetName = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Condition = Annotated[str, Field(max_length=100_000)]
Level = Annotated[float, Field(gt=0, lt=1)]


def _in_order(ends: list[float | None]) -> list[float | None]:
    if (given := [end for end in ends if end is not None]) != sorted(given):
        raise ValueError("give [low, high], in that order")
    return ends


Bound = Annotated[float, Field(ge=-1e100, le=1e100)] | None
Ends = Annotated[list[Bound], Field(min_length=2, max_length=2), AfterValidator(_in_order)]
if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[*SOLVERS, AUTO]


class RequestModel(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class GradientDescent(RequestModel):
    learning_rate: Annotated[float, Field(gt=0, le=1e100)] | None = None
    """The rate of the textbook update w ← w − rate·∇MSE. Without one, descent tunes itself."""
    batch_size: Annotated[int, Field(ge=1, le=10**12)] | None = None
    """Rows per update, which makes descent stochastic. By default, all of them."""
    max_epochs: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """Stop within this many standard errors of the optimum. By default 1e-6."""


class PenaltyRequest(RequestModel):
    kind: Literal["ridge", "lasso", "elastic_net"]
    alpha: Annotated[float, Field(ge=0, le=1e100)] | Literal["cv"] = "cv"
    """The penalty's strength, or `cv` to choose it by cross-validation."""
    l1_ratio: Annotated[float, Field(ge=0, le=1)] | None = None
    """The lasso's share of an elastic net. By default 0.5."""
    folds: Annotated[int, Field(ge=2, le=20)] = 5

    @property
    def mix(self) -> float:
        given = 0.5 if self.l1_ratio is None else self.l1_ratio
        return {"ridge": 0.0, "lasso": 1.0, "elastic_net": given}[self.kind]

    @model_validator(mode="after")
    def _ratio_fits_kind(self) -> Self:
        if self.l1_ratio not in (None, self.mix):
            raise ValueError(f"l1_ratio is {self.mix:g} for {self.kind}; use kind elastic_net")
        return self


class FitRequest(RequestModel):
    dataset_id: str
    """A dataset's id, or its name for the newest of that name."""
    formula: Annotated[str, Field(max_length=100_000)] | None = None
    """R's notation, such as `log(price) ~ area * district + poly(age, 2)`."""
    target: str | None = None
    """The column to predict, instead of a formula."""
    features: list[str] | None = None
    """Columns to predict it from. By default, all the others that make sense."""
    name: ModelName | None = None
    """Fits that share a name are its versions 1, 2, …"""
    method: Method = "ols"
    gradient_descent: GradientDescent | None = None
    scaling: ScalingKind = "standard"
    """The space in which descent and penalties work."""
    penalty: PenaltyRequest | None = None
    bounds: dict[str, Ends] | None = None
    """The lowest and highest estimate of each term named. Either may be null."""
    where: Condition | None = None
    """A condition on the rows to use, such as `year >= 2020 & region != "North"`."""
    group_by: Annotated[list[str], Field(min_length=1, max_length=8)] | None = None
    """Columns whose every combination of values gets a model of its own."""
    min_group_rows: Annotated[int, Field(ge=1, le=10**12)] | None = None
    """A smaller group is served by the pooled model. By default, twice the coefficients."""
    weights: Condition | None = None
    """A column of weights, as in R, or else an expression such as `1/conc^2`."""
    focus: Annotated[list[str], Field(max_length=1_000)] | None = None
    """The columns whose coefficients you are after. Remedies keep them as they are."""
    covariance: CovarianceKind = "classical"
    max_lags: Annotated[int, Field(ge=0, le=MAX_HAC_LAGS)] | None = None
    """For HAC. By default 4·(n/100)^(2/9), rounded down."""
    cluster: str | Annotated[list[str], Field(min_length=1, max_length=2)] | None = None
    """The column that names each row's group, or a list of two. It clusters the standard errors,
    or a penalty's cross-validation folds."""
    missing: Literal["drop", "error", "impute"] = "drop"
    min_level_count: Annotated[int, Field(ge=1, le=10**12)] | None = None
    """Pools rarer levels into one, which also takes unseen levels in predictions."""
    order_by: str | None = None
    """The column that orders rows for `split: last`, the independence check and HAC."""
    panel_id: str | None = None
    """The column that says which series a row belongs to. HAC errors stay within a series."""
    exclude_rows: list[Annotated[int, Field(ge=0, le=10**12)]] | None = None
    test_size: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of rows to hold out."""
    split: Literal["random", "last"] = "random"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    confidence: Level = 0.95
    diagnose: bool = True
    """`false` puts the assumption checks off until they are asked for."""

    @model_validator(mode="before")
    @classmethod
    def _with_implied_options(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("method") == AUTO:
            given = {"missing": "impute", "min_level_count": 2} | given
        is_clustered = isinstance(given, dict) and given.get("cluster") is not None
        return {"covariance": "cluster"} | given if is_clustered else given

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.method == AUTO:
            chosen = [name for name in NOT_AUTOMATIC if getattr(self, name)]
            for name in chosen + ["covariance"] * (self.covariance not in ("classical", "cluster")):
                raise ValueError(f"method auto builds the model from a target, so takes no {name}")
        descent, has_names = self.gradient_descent, (self.target, self.features) != (None, None)
        kind, has_batches = self.covariance, descent and descent.batch_size
        if self.formula is None and self.target is None:
            raise ValueError("give a formula, or a target")
        if self.formula is not None and has_names:
            raise ValueError("give a formula or a target, not both")
        if descent and self.method != "gradient_descent":
            raise ValueError("gradient_descent needs method gradient_descent")
        if kind == "cluster" and self.cluster is None:
            raise ValueError("covariance cluster needs a cluster column")
        if kind != "cluster" and self.cluster is not None:
            raise ValueError("cluster needs covariance cluster")
        if kind not in IN_ORDER and self.max_lags is not None:
            raise ValueError("max_lags needs covariance HAC")
        if kind == "random_walk" and self.panel_id is not None:
            raise ValueError("covariance random_walk cannot be combined with panel_id; set cluster")
        if self.penalty and kind not in ("classical", "cluster"):
            raise ValueError(f"a penalty has no standard errors, so covariance {kind} cannot apply")
        if (self.penalty or self.bounds) and has_batches:
            clash = "a penalty or bounds cannot be combined with batch_size"
            raise ValueError(f"{clash}; use full-batch descent or ols")
        if self.min_group_rows and not self.group_by:
            raise ValueError("min_group_rows needs group_by")
        return self


SentRequest = Annotated[Body, shaped_as(FitRequest)]
