"""The queue of debates, and webhooks that are due."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "queue",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column(
            "debate_id", sa.String(32), sa.ForeignKey("debates.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("tenant", sa.String(64), nullable=False),
        sa.Column("key_id", sa.String(16)),
        sa.Column("queued_at", sa.Double, nullable=False),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("traceparent", sa.Text, nullable=False),
    )
    op.create_index("ix_queue_debate_id", "queue", ["debate_id"], unique=True)
    op.create_index("ix_queue_lanes", "queue", ["tenant", "key_id", "position"])
    op.create_table(
        "queued_uploads",
        sa.Column(
            "debate_id", sa.String(32), sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("upload_id", sa.String(64), primary_key=True, index=True),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("tenant", sa.String(64), nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False, index=True),
    )
    op.create_index("ix_outbox_tenant", "outbox", ["tenant", "due_at"])
