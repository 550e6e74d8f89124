"""Replies about datasets."""

from typing import Annotated, Literal

from app.data.options import ReadOptions
from app.data.schema import ColumnType
from app.errors import Notice
from app.jsontext import Body, Number, Reply, shaped_as
from app.schemas.common import CorrelatedPair, Job, Page

CorrelationKind = Literal["pearson", "spearman"]
JsonCell = float | str | bool | None


class ColumnInfo(Reply):
    name: str
    type: ColumnType
    n_missing: int


class Dataset(Job):
    n_rows: int | None
    columns: list[ColumnInfo]
    extends: str | None
    """The id of the dataset whose rows come first. That one may since have been deleted."""
    options: Annotated[Body, shaped_as(ReadOptions)]
    """Those that were given for reading it."""


class DatasetPage(Page):
    items: list[Dataset]


class RowPage(Reply):
    rows: list[dict[str, JsonCell]]
    next_offset: int | None


class ColumnProfile(ColumnInfo):
    """Statistics apply to numbers, booleans and dates (as days since 1970-01-01)."""

    count: int
    mean: Number
    std: Number
    """With divisor n − 1."""
    variance: Number
    min: Number
    q25: Number
    median: Number
    q75: Number
    max: Number
    skewness: Number
    kurtosis: Number
    """Excess kurtosis: 0 for a bell curve."""
    n_levels: int | None
    levels: dict[str, int] | None
    """The counts of the 100 commonest levels."""


class Profile(Reply):
    n_rows: int
    columns: list[ColumnProfile]
    warnings: list[Notice]


class Correlations(Reply):
    method: CorrelationKind
    columns: list[str]
    matrix: list[list[Number]]
    high_pairs: list[CorrelatedPair]
    """Those with |r| above 0.75, the strongest first."""
    warnings: list[Notice]
