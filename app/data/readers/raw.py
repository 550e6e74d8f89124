"""A table as a file holds it, before its columns have types."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from app.data.names import quote_all
from app.data.options import ReadOptions
from app.data.schema import TableLimits
from app.data.type_inference.cells import trim_cell
from app.errors import InvalidError, Notice, notice

Opener = Callable[[], BinaryIO]
RawBlock = list[pa.Array]
"""Some rows, as one array per column, each of a kind that `Cells` takes."""

BLOCK_CELLS = 250_000
_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")


@dataclass(frozen=True, slots=True)
class ReadRequest:
    """How to read a table. A prediction knows the names that are `wanted`."""

    options: ReadOptions
    limits: TableLimits
    wanted: Sequence[str] | None = None
    has_late_keys: bool = False
    category_names: Sequence[str] = ()
    """Columns known to be categories, in which a word above numbers is a level and no unit."""

    @property
    def keep_rows(self) -> bool:
        """A prediction's answers must line up with its rows."""
        return self.wanted is not None


@dataclass(slots=True)
class RawTable:
    """`blocks` may be called more than once, and may add to `notices` as it reads."""

    headers: Sequence[str]
    blocks: Callable[[], Iterator[RawBlock]]
    notices: list[Notice] = field(default_factory=list)
    delimiter: str | None = None
    names: list[str] = field(init=False)
    index_name: str | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.names = [trim_cell(header) for header in self.headers]
        check_distinct(name for name in self.names if name)
        for position, name in enumerate(self.names):
            is_index = name in _INDEX_NAMES and (position == 0 or name != "")
            if not name:
                name = "index" if is_index else f"column_{position + 1}"
                while name in self.names:
                    name += "_"
                self.names[position] = name
                message = f"Column {position + 1} has no name, and is called {name!r}."
                self.notices.append(notice("unnamed_column", message, column=name))
            if is_index and self.index_name is None:
                self.index_name = name


def file_opener(path: Path) -> Opener:
    return lambda: path.open("rb")


def check_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidError(
            "duplicate_column",
            f"More than one column is named {quote_all(repeated)}. Rename them, or set header_row "
            "if another row holds the names.",
        )


def block_rows(n_columns: int) -> int:
    return max(1024, BLOCK_CELLS // max(n_columns, 1))


def no_rows() -> InvalidError:
    return InvalidError("empty_table", "The table is empty. Send column names and rows of data.")
