"""Scopes, their memories, and what each memory rests on."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("debates", sa.Column("upkeep_for", sa.String(32)))
    is_upkeep = sa.text("upkeep_for IS NOT NULL")
    op.create_index(
        "ix_debates_upkeep", "debates", ["upkeep_for"], sqlite_where=is_upkeep, postgresql_where=is_upkeep
    )
    op.create_table(
        "scopes",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("tenant", sa.String(64), nullable=False),
        sa.Column("name", sa.String(128), nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("removals", sa.BigInteger, nullable=False),
        sa.Column("writes", sa.BigInteger, nullable=False),
        sa.Column("kept", sa.BigInteger, nullable=False),
        sa.Column("key_id", sa.String(16)),
        sa.Column("debate_id", sa.String(32), nullable=False),
        sa.Column("keeper", sa.String(32)),
        sa.UniqueConstraint("tenant", "name", name="one_scope"),
    )
    op.create_table(
        "memories",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("scope_id", sa.String(32), sa.ForeignKey("scopes.id", ondelete="CASCADE"), nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, index=True),
        sa.Column("importance", sa.Integer),
        sa.Column("role", sa.String(64), nullable=False),
        sa.Column("is_local", sa.Boolean, nullable=False),
        sa.Column("debate_id", sa.String(32), index=True),
        sa.Column("details", sa.Text, nullable=False),
        sa.Column("is_scored", sa.Boolean, nullable=False),
        sa.Column("is_reflected", sa.Boolean, nullable=False),
        sa.Column("is_considered", sa.Boolean, nullable=False),
        sa.Column("embedder", sa.String(64)),
        sa.Column("terms", sa.LargeBinary, nullable=False),
        sa.Column("vector", sa.LargeBinary),
        sa.Index("ix_memories_version", "scope_id", "version"),
        sa.Index("ix_memories_kind", "scope_id", "kind", "created_at"),
    )
    op.create_table(
        "evidence",
        sa.Column(
            "memory_id", sa.String(32), sa.ForeignKey("memories.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column(
            "source_id",
            sa.String(32),
            sa.ForeignKey("memories.id", ondelete="CASCADE"),
            primary_key=True,
            index=True,
        ),
    )
