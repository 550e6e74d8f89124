"""The database's tables. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _job_columns() -> list[Column[Any]]:
    """A resource's row is also the job that makes it.

    `attempt` fences the writes of a worker that has lost its lease, and `crashes` counts the leases
    that ran out. `lease_until` is in seconds on the database's clock.
    """
    return [
        Column("position", Integer, primary_key=True),
        Column("id", Text, nullable=False, unique=True),
        Column("name", Text, index=True),
        Column("created_at", Text, nullable=False),
        Column("request", JSON, nullable=False),
        Column("idempotency_key", Text, unique=True),
        Column("fingerprint", Text),
        Column("status", Text, nullable=False, index=True),
        Column("progress", Double, nullable=False, default=0.0),
        Column("error", JSON),
        Column("attempt", Integer, nullable=False, default=0),
        Column("crashes", Integer, nullable=False, default=0),
        Column("lease_until", Double),
        Column("file", Text),
        Column("sha256", Text),
    ]


datasets = Table(
    "datasets",
    metadata,
    *_job_columns(),
    Column("n_rows", BigInteger),
    Column("columns", JSON),
    Column("warnings", JSON),
)

parts = Table(
    "parts",
    metadata,
    Column("dataset_id", Text, ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("n_rows", BigInteger, nullable=False),
    Column("n_uploads", Integer, nullable=False),
    Column("file", Text, nullable=False, index=True),
    Column("sha256", Text, nullable=False),
)
"""All the files of a dataset that extends another. It shares all but the last with that one."""

models = Table(
    "models",
    metadata,
    *_job_columns(),
    Column("version", Integer),
    Column("dataset_id", Text, ForeignKey("datasets.id"), index=True),  # Null if imported
    Column("result", JSON),
    Column("history", JSON),
    Column("diagnosis", JSON),
    UniqueConstraint("name", "version"),
)

versions = Table(
    "versions",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last", Integer, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("model_id", Text, ForeignKey("models.id"), nullable=False, index=True),
)

moves = Table(
    "moves",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("alias", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("model_id", Text, nullable=False),
    Column("is_rollback", Boolean, nullable=False),
    Column("moved_at", Text),
)

FILES = (datasets.c.file, parts.c.file, models.c.file)
"""A file in the store is kept for as long as one of these names it."""

installation = Table("installation", metadata, Column("id", Text, primary_key=True))
"""One random id. It marks this database's files, so that no other database's sweep takes them."""
