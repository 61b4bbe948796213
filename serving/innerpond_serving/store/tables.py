"""The tables as the latest migration leaves them."""

import sqlalchemy as sa

metadata = sa.MetaData()

# An index over the event log, for listing. Everything in it can be derived from the events.
debates = sa.Table(
    "debates",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("panel", sa.String(64)),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("cost_usd", sa.String(64), nullable=False),  # a decimal, which SQLite cannot hold exactly
    sa.Column("tokens", sa.BigInteger, nullable=False),
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("debate_id", sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("data", sa.Text, nullable=False),
)

feedback = sa.Table(
    "feedback",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("debate_id", sa.ForeignKey("debates.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("rating", sa.Integer),
    sa.Column("better_than", sa.ForeignKey("debates.id", ondelete="SET NULL"), index=True),
    sa.Column("comment", sa.Text, nullable=False),
)
