"""Keys by which a debate's answer and brief are found again."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("answer_key", "brief_key"):
        op.add_column("debates", sa.Column(name, sa.String(64)))
        op.create_index(f"ix_debates_{name}", "debates", [name])
