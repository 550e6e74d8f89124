"""pandas' Period columns, which Parquet and Arrow hold as integer ordinals."""

import orjson
import pyarrow as pa

from app.data.names import quote
from app.data.type_inference.dates import TIMESTAMP
from app.errors import InvalidError

_EXTENSION_NAME = "pandas.period"


def get_period_metadata(field: pa.Field) -> bytes | None:
    """Return the serialized frequency of a Period column, or None for any other column."""
    # Arrow builds the extension type only if pandas has registered it in this process.
    if getattr(field.type, "extension_name", None) == _EXTENSION_NAME:
        return bytes(field.type.__arrow_ext_serialize__())
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == _EXTENSION_NAME.encode():
        return bytes(metadata.get(b"ARROW:extension:metadata", b""))
    return None


def convert_periods(name: str, column: pa.Array, metadata: bytes) -> pa.Array:
    """Return the start of each period as a timestamp."""
    import pandas as pd  # Slow to import, and rarely needed.

    ordinals = column.storage if isinstance(column, pa.ExtensionArray) else column
    try:
        frequency = orjson.loads(metadata)["freq"]
        filled = ordinals.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
        starts = pd.PeriodIndex.from_ordinals(filled, freq=frequency).to_timestamp(how="start")
        return pa.array(starts).cast(TIMESTAMP, safe=False)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        detail = f"The pandas Period column {quote(name)} cannot be read as dates: {error}"
        raise InvalidError("wrong_type", detail) from None
