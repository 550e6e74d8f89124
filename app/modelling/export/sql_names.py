"""Identifiers in SQL: quoting them, and refusing those that a database would confuse."""

from collections.abc import Collection, Iterable

from app.data.names import quote
from app.errors import InvalidError
from app.schemas.exports import Dialect

POSTGRES_NAME_BYTES = 63


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def normalize_identifier(name: str, dialect: Dialect) -> str:
    """Return the part of a quoted identifier by which `dialect` tells it from others."""
    if dialect == "postgres":
        return name.encode()[:POSTGRES_NAME_BYTES].decode(errors="ignore")
    return name.encode().lower().decode()  # Only ASCII letters are folded.


def require_distinct_names(
    inputs: Collection[str], other_columns: Iterable[str], dialect: Dialect
) -> None:
    """Refuse `inputs` that `dialect` cannot tell from each other or from `other_columns`."""
    by_identifier = {normalize_identifier(name, dialect): name for name in inputs}
    for name in [*inputs, *other_columns]:
        similar = by_identifier.get(normalize_identifier(name, dialect), name)
        if similar != name:
            rule = "ignores the case of names"
            if dialect == "postgres":
                rule = f"truncates names to {POSTGRES_NAME_BYTES} bytes"
            detail = (
                f"Dialect {dialect} {rule}, so it cannot tell the column {quote(name)} from "
                f"{quote(similar)}. Rename one of them, and fit again."
            )
            raise InvalidError("not_exportable", detail)
    for name in inputs:
        if "\0" in name:
            detail = f"The column {quote(name)} has a NUL character, which SQL names cannot have."
            raise InvalidError("not_exportable", detail)
