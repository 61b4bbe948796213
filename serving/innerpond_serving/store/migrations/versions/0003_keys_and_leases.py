"""Tenants, keys, spending and leases."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for column in (
        sa.Column("length", sa.Integer, nullable=False, server_default="0"),
        sa.Column("tenant", sa.String(64), nullable=False, server_default=""),
        sa.Column("key_id", sa.String(16)),
        sa.Column("reserved", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("billed", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("idempotency", sa.String(64)),
        sa.Column("fingerprint", sa.String(64)),
        sa.Column("replica", sa.String(32)),
        sa.Column("is_background", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("must_cancel", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("has_text", sa.Boolean, nullable=False, server_default=sa.true()),
    ):
        op.add_column("debates", column)
    op.execute("UPDATE debates SET length = (SELECT count(*) FROM events WHERE debate_id = debates.id)")
    op.create_index("ix_debates_idempotency", "debates", ["idempotency"], unique=True)
    op.create_index("ix_debates_replica", "debates", ["replica"])
    op.create_index("ix_debates_tenant", "debates", ["tenant", "created_at"])
    op.create_index("ix_debates_status", "debates", ["status", "key_id"])
    op.create_table(
        "replicas",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.String(16), primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False, index=True, unique=True),
        sa.Column("tenant", sa.String(64), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sa.Column("per_minute", sa.Integer),
        sa.Column("concurrent", sa.Integer),
        sa.Column("daily", sa.BigInteger),
        sa.Column("monthly", sa.BigInteger),
        sa.Column("is_local", sa.Boolean, nullable=False),
        sa.Column("paced_until", sa.Double, nullable=False),
    )
    op.create_table(
        "spend",
        sa.Column("key_id", sa.String(16), primary_key=True),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("amount", sa.BigInteger, nullable=False),
    )
