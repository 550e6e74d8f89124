"""What a check reports, and the rule by which it is graded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from app.jsontext import Body, Number, Reply

Status = Literal["pass", "warn", "fail", "not_applicable"]

SIGNIFICANT = 0.0025
"""Six checks rest on a test; at this level a sound model fails one about 1.5% of the time."""
SUGGESTIVE = 0.02
EXACT = "The model fits the data exactly, so there are no errors to examine."
TOO_FEW = "Too few rows have errors, beyond the number of terms, to examine them."


@dataclass(frozen=True, slots=True)
class Test:
    name: str
    statistic: Number
    df: float | None = None
    p_value: float | None = None


@dataclass(frozen=True, slots=True)
class EffectSize:
    name: str
    value: Number
    threshold: float


@dataclass(frozen=True, slots=True)
class Change:
    """One edit to the fit request. `terms` are positions in `ExaminedModel.terms`.

    The last four kinds name only an aim, and the adviser searches for the edit that reaches it.
    """

    kind: Literal[
        "options",
        "drop",
        "intercept",
        "absorb",
        "exclude",
        "converge",
        "tune",
        "ridge",
        "lasso",
        "robust",
        "straighten",
        "even_out",
        "symmetrise",
        "reweigh",
    ]
    terms: tuple[int, ...] = ()
    rows: tuple[int, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


def setting(**options: Any) -> tuple[Change, ...]:
    return (Change("options", options=options),)


class Move(Reply):
    term: str
    before: Number
    after: Number
    """On the scale of the remedy's own left side."""


@dataclass(frozen=True, slots=True)
class Advice:
    """Advice, with the changes that carry it out where it is a refit. The adviser adds the rest."""

    description: str
    changes: tuple[Change, ...] = ()
    request: Body | None = None
    gain: float | None = None
    moves: Sequence[Move] = ()
    requires_gain: bool = True
    """False where cross-validation cannot judge the fault, as with a row of leverage 1."""


@dataclass(frozen=True, slots=True)
class Finding:
    """`weight` is the log-likelihood per row that mending the departure would win.

    `column` is the design column along which it lies, if one is to blame. `harm` has the status of
    each use for which that is not the usual one. `shared` is a column within whose levels rows are
    alike, and `in_time` says that neighbouring rows are.
    """

    status: Status
    message: str
    effect: EffectSize
    tests: list[Test] = field(default_factory=list)
    terms: dict[str, float] | None = None
    rows: list[int] = field(default_factory=list)
    pairs: list[tuple[str, str, float]] = field(default_factory=list)
    remedies: list[Advice] = field(default_factory=list)
    weight: float = 0.0
    column: int | None = None
    harm: Mapping[str, Status] = field(default_factory=dict)
    shared: str | None = None
    in_time: bool = False

    @property
    def is_unsure(self) -> bool:
        """Whether it passes only for want of rows."""
        return self.status == "pass" and self.effect.value > self.effect.threshold and not self.harm


@dataclass(frozen=True, slots=True)
class Departure:
    """How real a departure from an assumption is, and how large."""

    p_value: float
    effect: EffectSize

    @property
    def status(self) -> Status:
        real, size = self.p_value < SIGNIFICANT, self.effect.value / self.effect.threshold
        if real and size > 1:
            return "fail"
        is_near = (real and size > 0.5) or (self.p_value < SUGGESTIVE and size > 1)
        return "warn" if is_near else "pass"


def not_applicable(reason: str, effect: str, threshold: float) -> Finding:
    return Finding("not_applicable", reason, EffectSize(effect, np.nan, threshold))


def likelihood_gain(share: float) -> float:
    """Return the log-likelihood per row won by explaining this share of the residual variance."""
    return float(-np.log(max(1 - share, 1e-12)) / 2)


def listing(names: list[str] | list[int], most: int = 5) -> str:
    words = [str(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
