"""The text that cells were written as, stored where typing a column loses information.

A model may read `2lb`, `02/01/2024` or `Yes` in another way than the upload did. So a column that
`has_source_text` has a hidden column with that text, null where a cell did not arrive as text.
"""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from app.data.schema import Column
from app.data.utc_offsets import OFFSET_TYPE, is_offset_name, list_offset_names

_PREFIX = " source_text "  # Column names are trimmed, so none starts with a space.


def get_source_name(name: str) -> str:
    """Return the name of the hidden column that stores the source text of the column `name`."""
    return _PREFIX + name


def list_source_names(columns: Iterable[Column]) -> list[str]:
    """Return the names of the hidden source text columns of `columns`."""
    return [get_source_name(column.name) for column in columns if column.has_source_text]


def list_hidden_names(columns: Iterable[Column]) -> list[str]:
    """Return the names that follow those of `columns` in a stored file, in their order."""
    columns = list(columns)
    return list_offset_names(columns) + list_source_names(columns)


def get_hidden_type(name: str) -> pa.DataType | None:
    """Return the type that a hidden column is read as, or None if `name` is not hidden."""
    if name.startswith(_PREFIX):
        return pa.dictionary(pa.int32(), pa.string())
    return OFFSET_TYPE if is_offset_name(name) else None


def extract_source_text(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Return a column's cells as they were written, null where that is not known."""
    text = pa.nulls(len(batch), pa.string())
    if pa.types.is_dictionary(batch[name].type) or pa.types.is_string(batch[name].type):
        text = batch[name].cast(pa.string())
    if get_source_name(name) not in batch.schema.names:
        return text
    return pc.coalesce(batch[get_source_name(name)].cast(pa.string()), text)
