"""What a model remembers of how it was asked for."""

from dataclasses import dataclass, fields

from app.jsontext import Body
from app.regression.sandwich import CovarianceKind, default_lags
from app.regression.scaling import ScalingKind


@dataclass(frozen=True, slots=True)
class Recipe:
    """`request` is the request as it was sent. It is never validated again: remedies edit it."""

    dataset_id: str
    method: str
    scaling: ScalingKind
    covariance: CovarianceKind
    max_lags: int | None
    weights: str | None
    clusters: list[str]
    where: str | None
    group_by: list[str]
    focus: list[str]
    bounds: dict[str, list[float | None]]
    order_by: str | None
    missing: str
    min_level_count: int | None
    confidence: float
    penalty: str | None
    is_tuned: bool
    request: Body

    @classmethod
    def of(cls, request: Body) -> Recipe:
        penalty = request["penalty"] or {}
        derived = {"penalty": penalty.get("kind"), "is_tuned": penalty.get("alpha") == "cv"}
        cluster = request["cluster"]
        derived["clusters"] = [cluster] if isinstance(cluster, str) else cluster or []
        derived |= {name: request.get(name) or [] for name in ("group_by", "focus")}
        derived["bounds"] = request.get("bounds") or {}
        known: Body = {"where": None} | request | derived | {"request": request}
        return cls(*(known[field.name] for field in fields(cls)))

    @property
    def panel_id(self) -> str | None:
        return self.request.get("panel_id")

    def lags_for(self, n_rows: int) -> int:
        return default_lags(n_rows) if self.max_lags is None else self.max_lags
