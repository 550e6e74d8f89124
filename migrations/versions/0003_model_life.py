"""Add the parts of extended datasets and the moves of aliases, and let a model have no dataset."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    owner = sa.ForeignKey("datasets.id", ondelete="CASCADE")
    op.create_table(
        "parts",
        sa.Column("dataset_id", sa.Text, owner, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("n_rows", sa.BigInteger, nullable=False),
        sa.Column("n_uploads", sa.Integer, nullable=False),
        sa.Column("file", sa.Text, nullable=False, index=True),
        sa.Column("sha256", sa.Text, nullable=False),
    )
    op.create_table(
        "moves",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, index=True),
        *(sa.Column(c, sa.Text, nullable=False) for c in ("alias", "model_id")),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("is_rollback", sa.Boolean, nullable=False),
        sa.Column("moved_at", sa.Text),
    )
    columns = "name, alias, version, model_id"
    op.execute(f"INSERT INTO moves ({columns}, is_rollback) SELECT {columns}, FALSE FROM aliases")
    # SQLite makes the table anew, and nothing may refer to it meanwhile.
    op.execute("DELETE FROM aliases")
    with op.batch_alter_table("models") as models:
        models.alter_column("dataset_id", existing_type=sa.Text, nullable=True)
    op.execute(f"INSERT INTO aliases ({columns}) SELECT {columns} FROM moves")
