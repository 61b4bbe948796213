"""What replicas share about endpoints."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "drains",
        sa.Column("endpoint", sa.String(64), primary_key=True),
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("is_drained", sa.Boolean, nullable=False),
    )
    op.add_column("replicas", sa.Column("endpoint_report", sa.Text))
    op.add_column("replicas", sa.Column("rate_stakes", sa.Text))
    op.add_column("replicas", sa.Column("staked_at", sa.Double))
