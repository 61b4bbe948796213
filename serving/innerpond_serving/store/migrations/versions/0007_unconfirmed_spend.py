"""What calls with no known usage may have cost beyond their estimates. Earlier spending has none."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for table in ("debates", "spend"):
        op.add_column(table, sa.Column("unconfirmed", sa.BigInteger, nullable=False, server_default="0"))
