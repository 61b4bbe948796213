"""The text of prompts, kept once for each debate. Older events hold their own."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "prompt_parts",
        sa.Column(
            "debate_id", sa.String(32), sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("digest", sa.String(32), primary_key=True),
        sa.Column("data", sa.Text, nullable=False),
    )
