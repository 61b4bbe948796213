"""Files: their text, the uploads that name it, and the debates that it was sent with."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "file_texts",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("notes", sa.Text, nullable=False),
        sa.Column("passages", sa.LargeBinary, nullable=False),
        sa.Column("terms", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "uploads",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("tenant", sa.String(64), nullable=False),
        sa.Column("text_id", sa.String(64), sa.ForeignKey("file_texts.id"), nullable=False, index=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("purpose", sa.String(32), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
        sa.Column("is_local", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Index("ix_uploads_tenant", "tenant", "id"),
    )
    op.create_table(
        "inline_files",
        sa.Column(
            "debate_id", sa.String(32), sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("text_id", sa.String(64), sa.ForeignKey("file_texts.id"), primary_key=True, index=True),
    )
