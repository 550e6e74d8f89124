"""Create the tables."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _create_resource(name: str, *own: Any) -> None:
    op.create_table(
        name,
        sa.Column("position", sa.Integer, primary_key=True),
        *(sa.Column(c, sa.Text, nullable=False) for c in ("id", "created_at", "status")),
        *(sa.Column(c, sa.Text) for c in ("name", "idempotency_key", "fingerprint", "file")),
        *(sa.Column(c, sa.Integer, nullable=False) for c in ("attempt", "crashes")),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("lease_until", sa.Double),
        *own,
        sa.UniqueConstraint("id"),
        sa.UniqueConstraint("idempotency_key"),
    )
    for column in ("name", "status"):
        op.create_index(f"ix_{name}_{column}", name, [column])


def upgrade() -> None:
    _create_resource(
        "datasets",
        sa.Column("n_rows", sa.BigInteger),
        *(sa.Column(c, sa.JSON) for c in ("columns", "warnings")),
    )
    _create_resource(
        "models",
        sa.Column("version", sa.Integer),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), nullable=False, index=True),
        sa.Column("sha256", sa.Text),
        *(sa.Column(c, sa.JSON) for c in ("result", "history", "diagnosis")),
        sa.UniqueConstraint("name", "version"),
    )
    op.create_table(
        "versions",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("last", sa.Integer, nullable=False),
    )
    op.create_table(
        "aliases",
        *(sa.Column(c, sa.Text, primary_key=True) for c in ("name", "alias")),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("model_id", sa.Text, sa.ForeignKey("models.id"), nullable=False, index=True),
    )
    installation = op.create_table("installation", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(installation, [{"id": secrets.token_hex(4)}])
