"""Shapes that several resources share."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from app.errors import Notice, Problem
from app.jsontext import Reply

# Fields that are inherited would lose a docstring, so they take a description.
_NEXT = "Pass it as `cursor` for the next page. Null on the last."

JobStatus = Literal["queued", "running", "ready", "failed"]


class Job(Reply):
    id: str
    name: str | None
    created_at: str
    status: JobStatus
    progress: Annotated[float, Field(description="From 0 to 1.")]
    error: Problem | None
    warnings: list[Notice]


class Page(Reply):
    next_cursor: Annotated[str | None, Field(description=_NEXT)]


class CorrelatedPair(Reply):
    first: str
    second: str
    r: float


class Health(Reply):
    status: Literal["ok"]


def described_pairs(pairs: Iterable[tuple[str, str, float]]) -> list[CorrelatedPair]:
    return [{"first": first, "second": second, "r": r} for first, second, r in pairs]
