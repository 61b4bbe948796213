"""Ratings and preferences."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "feedback",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "debate_id",
            sa.String(32),
            sa.ForeignKey("debates.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("rating", sa.Integer),
        sa.Column("better_than", sa.String(32), sa.ForeignKey("debates.id", ondelete="SET NULL"), index=True),
        sa.Column("comment", sa.Text, nullable=False),
    )
