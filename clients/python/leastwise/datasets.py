"""Stored tables, and tables on their way to the service."""

import hashlib
import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from leastwise.errors import Json
from leastwise.session import Session

type Table = pd.DataFrame | str | os.PathLike[str]
"""A DataFrame, or the path of a file in any format that the service reads."""


class Dataset:
    """`json` is the service's whole reply."""

    def __init__(self, session: Session, json: Json) -> None:
        self._session, self.json = session, json
        self.id: str = json["id"]
        self.name: str | None = json["name"]
        self.n_rows: int | None = json["n_rows"]
        self._path = f"/v1/datasets/{self.id}"

    def __repr__(self) -> str:
        return (
            f"<Dataset {self.name or self.id}: {self.n_rows} rows, "
            f"{len(self.json['columns'])} columns>"
        )

    @property
    def columns(self) -> pd.DataFrame:
        return pd.DataFrame(self.json["columns"]).set_index("name")

    def profile(self) -> pd.DataFrame:
        found = self._session.json("GET", f"{self._path}/profile")
        return pd.DataFrame(found["columns"]).set_index("name")

    def read(self) -> pd.DataFrame:
        reply = self._session.send("GET", f"{self._path}/download", {"format": "parquet"})
        return pd.read_parquet(io.BytesIO(reply.content))

    def extend(self, table: Table, **options: Any) -> Dataset:
        """Return a new dataset: these rows, and then the table's."""
        return upload(self._session, table, options | {"extends": self.id})

    def delete(self) -> None:
        self._session.delete(self._path)


def upload(session: Session, table: Table, options: Json) -> Dataset:
    return Dataset(session, session.create("/v1/datasets", _content(table), options))


def id_of(session: Session, table: Table | Dataset) -> str:
    """Upload a table if need be. One that was sent so before is not stored again."""
    if isinstance(table, Dataset):
        return table.id
    body = _content(table)
    with io.BytesIO(body) if isinstance(body, bytes) else body.open("rb") as file:
        key = hashlib.file_digest(file, "sha256").hexdigest()
    return str(session.create("/v1/datasets", body, key=key)["id"])


def _content(table: Table) -> bytes | Path:
    return as_arrow(table) if isinstance(table, pd.DataFrame) else Path(table)


def as_arrow(frame: pd.DataFrame) -> bytes:
    """An index goes too, if it has a name that no column has."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    table = pa.table([_array(column) for _, column in frame.items()], list(map(str, frame.columns)))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, 65_536)
    return bytes(sink.getvalue())


def _array(column: pd.Series) -> pa.Array:
    """Cells of several types go as text, for the service to judge as it would a file's."""
    if not isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
        with suppress(pa.ArrowException):
            array = pa.array(column, from_pandas=True)
            values = array.type.value_type if pa.types.is_dictionary(array.type) else None
            if not isinstance(values, pa.BaseExtensionType):
                return array
    texts = column.astype(object).map(str, na_action="ignore")
    return pa.array(texts, pa.string(), from_pandas=True)
