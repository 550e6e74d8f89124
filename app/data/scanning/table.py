"""A dataset that is ready for computation, whether it is in a file store or in memory."""

import secrets
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from app.data.ingest import ingest_file
from app.data.names import build_unknown_column_error, match_name
from app.data.options import ReadOptions
from app.data.scanning.scanner import Scanner
from app.data.scanning.table_file import Rows, TableFile
from app.data.schema import Column, TableLimits
from app.errors import Notice
from app.settings import Settings


@dataclass(frozen=True)
class Table:
    """The rows and column metadata of a dataset, and the scanner that reads them."""

    id: str
    name: str | None
    file: TableFile
    columns: dict[str, Column]
    na_values: str | None
    scanner: Scanner

    @classmethod
    def from_data(cls, data: Any, settings: Settings | None = None) -> Table:
        """Ingest a DataFrame, an Arrow table or a dict of columns, as if it were uploaded."""
        with TemporaryDirectory() as directory:
            path = Path(directory, "a table in memory")
            pq.write_table(pa.table(data), path)
            table, _ = cls.from_file(path, ReadOptions(), settings or Settings())
            return table

    @classmethod
    def from_file(
        cls, path: Path, options: ReadOptions, settings: Settings
    ) -> tuple[Table, list[Notice]]:
        """Ingest a file as if it were uploaded. Its temporary copy is deleted with the table."""
        directory = TemporaryDirectory()
        info = ingest_file(
            path, Path(directory.name, "typed"), options, build_table_limits(settings)
        )
        store = _DirectoryStore(Path(directory.name))
        file = TableFile.from_store(store, ["typed"], info.n_rows, info.columns)
        columns = {column.name: column for column in info.columns}
        dataset_id = f"ds_{secrets.token_hex(10)}"
        table = cls(dataset_id, path.name, file, columns, options.na_values, Scanner(settings))
        weakref.finalize(table, directory.cleanup)
        return table, info.warnings

    @property
    def settings(self) -> Settings:
        return self.scanner.settings

    @property
    def all_rows(self) -> Rows:
        return Rows(range(self.file.n_rows))

    def load_subset(self, names: Iterable[str], rows: Rows) -> Table:
        """Load the given columns and rows into memory. Rows keep their original indices."""
        columns = {name: replace(self.columns[name], has_source_text=False) for name in names}
        return replace(self, file=self.file.load_subset(list(columns), rows), columns=columns)

    def get_column(self, name: str) -> Column:
        """Return the column that matches `name`, or raise an `unknown_column` error."""
        matched_name = match_name(name, self.columns)
        if matched_name is None:
            raise build_unknown_column_error(name, self.columns)
        return self.columns[matched_name]


@dataclass(frozen=True)
class _DirectoryStore:
    directory: Path

    def open(self, key: str) -> BinaryIO:
        return (self.directory / key).open("rb")


def build_table_limits(settings: Settings) -> TableLimits:
    """Return the table size limits that `settings` configures."""
    return TableLimits(
        settings.max_columns,
        settings.max_cells,
        settings.max_sheet_cells,
        settings.max_body_bytes,
        settings.max_upload_bytes,
    )
