"""Tenants' settings, keys that expire and rotate, who rated what, and the record of changes."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "tenants",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("webhook_url", sa.Text),
        sa.Column("webhook_salt", sa.String(32)),
        sa.Column("per_minute", sa.Integer),
        sa.Column("concurrent", sa.Integer),
        sa.Column("daily", sa.BigInteger),
        sa.Column("monthly", sa.BigInteger),
        sa.Column("is_local", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("paced_until", sa.Double, nullable=False, server_default="0"),
    )
    op.add_column("keys", sa.Column("label", sa.Text, nullable=False, server_default=""))
    op.add_column("keys", sa.Column("expires_at", sa.Double))
    op.create_index("ix_keys_tenant", "keys", ["tenant"])
    op.create_table(
        "old_secrets",
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("key_id", sa.String(16), nullable=False, index=True),
        sa.Column("works_until", sa.Double, nullable=False),
    )
    op.add_column("feedback", sa.Column("key_id", sa.String(16)))
    # Who gave a rating was not kept. The key that paid for the debate is the likeliest.
    op.execute("UPDATE feedback SET key_id = (SELECT key_id FROM debates WHERE id = feedback.debate_id)")
    op.create_table(
        "changes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("action", sa.String(32), nullable=False),
        sa.Column("subject", sa.String(128), nullable=False),
        sa.Column("details", sa.Text, nullable=False),
    )
