"""Give datasets a checksum. The service fills it in for those that are already stored."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("sha256", sa.Text))
