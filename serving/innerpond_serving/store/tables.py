"""The tables as the latest migration leaves them."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

# Money that SQL must add up is in whole billionths of a dollar.
NANO = 10**9
UNDER_WAY = ("queued", "running")  # the statuses of a debate that will go on by itself


def _only(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


debates = sa.Table(
    "debates",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    # An index over the event log, for listing.
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("panel", sa.String(64)),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("cost_usd", sa.String(64), nullable=False),  # a decimal, which SQLite cannot hold exactly
    sa.Column("tokens", sa.BigInteger, nullable=False),
    sa.Column("length", sa.Integer, nullable=False, server_default="0"),  # of the log
    # Whose it is.
    sa.Column("tenant", sa.String(64), nullable=False, server_default=""),
    sa.Column("key_id", sa.String(16)),
    sa.Column("end_user", sa.String(256)),  # the request's `user`
    sa.Column("label", sa.String(64)),  # its panel in the ledger of usage: never a name from the request
    sa.Column("reserved", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("billed", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("unconfirmed", sa.BigInteger, nullable=False, server_default="0"),  # as in `spend`
    sa.Column("idempotency", sa.String(64), index=True, unique=True),
    sa.Column("fingerprint", sa.String(64)),
    # Who runs it, and how.
    sa.Column("replica", sa.String(32), index=True),  # set only while it runs
    sa.Column("is_background", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("must_cancel", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("has_text", sa.Boolean, nullable=False, server_default=sa.true()),
    # Set if it is no debate but work on memory: to the debate that led to it, or else to "".
    sa.Column("upkeep_for", sa.String(32)),
    sa.Index("ix_debates_upkeep", "upkeep_for", **_only("upkeep_for IS NOT NULL")),
    # What it may be reused for.
    sa.Column("answer_key", sa.String(64), index=True),
    sa.Column("brief_key", sa.String(64), index=True),
    sa.Index("ix_debates_tenant", "tenant", "created_at"),
    sa.Index("ix_debates_status", "status", "key_id"),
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

prompt_parts = sa.Table(
    "prompt_parts",
    metadata,
    sa.Column("debate_id", sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("digest", sa.String(32), primary_key=True),
    sa.Column("data", sa.Text, nullable=False),  # JSON: the pieces of text around the question
)

# Apart from `debates`, since SQLite rewrites a whole row at each change.
question_words = sa.Table(
    "question_words",
    metadata,
    sa.Column("debate_id", sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("words", sa.Text, nullable=False),  # see `question_search.py`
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
    sa.Column("key_id", sa.String(16)),  # that gave it
)

# A replica's lease covers all its debates, so renewing it costs one write however many there are.
replicas = sa.Table(
    "replicas",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("endpoint_report", sa.Text),  # JSON, from a server: how each endpoint is doing
    sa.Column("rate_stakes", sa.Text),  # JSON: its demand for each rate limit, and its share
    sa.Column("staked_at", sa.Double),
    sa.Column("following", sa.Text),  # JSON: what it made of the latest reload. A command has none
)

# The files themselves may hold secrets, so each replica reads its own copy and compares digests.
reloads = sa.Table(
    "reloads",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
)

drains = sa.Table(
    "drains",
    metadata,
    sa.Column("endpoint", sa.String(64), primary_key=True),
    sa.Column("address", sa.Text, primary_key=True),  # of one copy, or empty for all
    sa.Column("is_drained", sa.Boolean, nullable=False),
)

keys = sa.Table(
    "keys",
    metadata,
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
    sa.Column("label", sa.Text, nullable=False, server_default=""),
    sa.Column("expires_at", sa.Double),
    sa.Index("ix_keys_tenant", "tenant"),
)

# The secrets that keys had before they were rotated.
old_secrets = sa.Table(
    "old_secrets",
    metadata,
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("key_id", sa.String(16), nullable=False, index=True),
    sa.Column("works_until", sa.Double, nullable=False),
)

tenants = sa.Table(
    "tenants",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("webhook_url", sa.Text),
    sa.Column("webhook_salt", sa.String(32)),  # from which, with a key that is not stored, its secret follows
    sa.Column("per_minute", sa.Integer),
    sa.Column("concurrent", sa.Integer),
    sa.Column("daily", sa.BigInteger),
    sa.Column("monthly", sa.BigInteger),
    sa.Column("is_local", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("paced_until", sa.Double, nullable=False, server_default="0"),
)

changes = sa.Table(
    "changes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("action", sa.String(32), nullable=False),
    sa.Column("subject", sa.String(128), nullable=False),
    sa.Column("details", sa.Text, nullable=False),  # JSON
)

queue = sa.Table(
    "queue",
    metadata,
    sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column(
        "debate_id", sa.ForeignKey("debates.id", ondelete="CASCADE"), nullable=False, index=True, unique=True
    ),
    sa.Column("tenant", sa.String(64), nullable=False),
    sa.Column("key_id", sa.String(16)),
    sa.Column("queued_at", sa.Double, nullable=False),
    sa.Column("options", sa.Text, nullable=False),  # JSON
    sa.Column("traceparent", sa.Text, nullable=False),
    sa.Index("ix_queue_lanes", "tenant", "key_id", "position"),
)

# Which uploads a debate was queued with. Retention spares them while it waits.
queued_uploads = sa.Table(
    "queued_uploads",
    metadata,
    sa.Column("debate_id", sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("upload_id", sa.String(64), primary_key=True, index=True),
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", sa.String(64), primary_key=True),  # its `webhook-id`
    sa.Column("tenant", sa.String(64), nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False, index=True),
    sa.Index("ix_outbox_tenant", "tenant", "due_at"),
)

# Kept apart from the debates, so that deleting one gives no money back.
spend = sa.Table(
    "spend",
    metadata,
    sa.Column("key_id", sa.String(16), primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("amount", sa.BigInteger, nullable=False),
    # What calls with no known usage may have cost beyond their estimates. It counts against the limits too.
    sa.Column("unconfirmed", sa.BigInteger, nullable=False, server_default="0"),
)


def _usage_columns(is_keyed: bool) -> list[sa.Column[Any]]:
    groups: dict[str, Any] = {
        "at": sa.BigInteger,  # in Unix microseconds, as is the start of its `month`
        "tenant": sa.String(64),
        "key_id": sa.String(16),
        "end_user": sa.String(256),
        "model": sa.String(256),
        "panel": sa.String(64),
        "depth": sa.Integer,  # of the money: see `exact_usd.py`
    }
    figures = ("month", "calls", "prompt_tokens", "completion_tokens", "dollars", "nanos", "attos")
    return [
        *(sa.Column(name, kind, nullable=False, primary_key=is_keyed) for name, kind in groups.items()),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in figures),
    ]


# The ledger of usage: every receipt, and their totals by day and month. See `usage.py`.
usage_calls = sa.Table(
    "usage_calls", metadata, *_usage_columns(is_keyed=False), sa.Index("ix_usage_calls_at", "at")
)
usage_totals = sa.Table(
    "usage_totals",
    metadata,
    sa.Column("rollup", sa.Integer, primary_key=True),
    *_usage_columns(is_keyed=True),
    sqlite_with_rowid=False,
)

scopes = sa.Table(
    "scopes",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("tenant", sa.String(64), nullable=False),
    sa.Column("name", sa.String(128), nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),  # counts changes to its memories
    sa.Column("removals", sa.BigInteger, nullable=False),
    sa.Column("writes", sa.BigInteger, nullable=False),  # that call for upkeep
    sa.Column("kept", sa.BigInteger, nullable=False),  # how many of those have had it
    sa.Column("key_id", sa.String(16)),  # the last writer, who pays for it
    sa.Column("debate_id", sa.String(32), nullable=False),  # the last to write
    sa.Column("keeper", sa.String(32)),  # the last run of upkeep
    sa.UniqueConstraint("tenant", "name", name="one_scope"),
)

memories = sa.Table(
    "memories",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("scope_id", sa.String(32), sa.ForeignKey("scopes.id", ondelete="CASCADE"), nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),  # the scope's, when it last changed
    sa.Column("kind", sa.String(16), nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("used_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, index=True),
    sa.Column("importance", sa.Integer),
    sa.Column("role", sa.String(64), nullable=False),
    sa.Column("is_local", sa.Boolean, nullable=False),
    sa.Column("debate_id", sa.String(32), index=True),
    sa.Column("details", sa.Text, nullable=False),  # JSON: its triple, keywords and slot
    sa.Column("is_scored", sa.Boolean, nullable=False),
    sa.Column("is_reflected", sa.Boolean, nullable=False),
    sa.Column("is_considered", sa.Boolean, nullable=False),  # against the plan
    sa.Column("embedder", sa.String(64)),
    sa.Column("terms", sa.LargeBinary, nullable=False),
    sa.Column("vector", sa.LargeBinary),
    sa.Index("ix_memories_version", "scope_id", "version"),
    sa.Index("ix_memories_kind", "scope_id", "kind", "created_at"),
)

evidence = sa.Table(
    "evidence",
    metadata,
    sa.Column("memory_id", sa.String(32), sa.ForeignKey("memories.id", ondelete="CASCADE"), primary_key=True),
    sa.Column(
        "source_id",
        sa.String(32),
        sa.ForeignKey("memories.id", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
)

# Whatever a memory's writer was shown, whether or not the memory cites it.
origins = sa.Table(
    "origins",
    metadata,
    sa.Column("memory_id", sa.String(32), sa.ForeignKey("memories.id", ondelete="CASCADE"), primary_key=True),
    sa.Column(
        "source_id",
        sa.String(32),
        sa.ForeignKey("memories.id", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
)

# Which debates' records hold which memories.
recalls = sa.Table(
    "recalls",
    metadata,
    sa.Column("debate_id", sa.String(32), sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("memory_id", sa.String(32), primary_key=True, index=True),
)

# A plan's step as it was before a revision dropped or shortened it, once for each cause of that revision.
displaced = sa.Table(
    "displaced",
    metadata,
    sa.Column("step_id", sa.String(32), sa.ForeignKey("memories.id", ondelete="CASCADE"), primary_key=True),
    sa.Column(
        "cause_id",
        sa.String(32),
        sa.ForeignKey("memories.id", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
    sa.Column("expires_at", sa.Double),
    sa.Column("details", sa.Text, nullable=False),
)

# What was extracted from a file. It stays for as long as an upload or a debate refers to it.
file_texts = sa.Table(
    "file_texts",
    metadata,
    sa.Column("id", sa.String(64), primary_key=True),  # a digest of the tenant and the file
    sa.Column("notes", sa.Text, nullable=False),  # JSON
    sa.Column("passages", sa.LargeBinary, nullable=False),  # JSON: text, page, heading and number of terms
    sa.Column("terms", sa.LargeBinary, nullable=False),  # of every passage, end to end
)

uploads = sa.Table(
    "uploads",
    metadata,
    sa.Column("id", sa.String(64), primary_key=True),
    sa.Column("tenant", sa.String(64), nullable=False),
    sa.Column("text_id", sa.String(64), sa.ForeignKey("file_texts.id"), nullable=False, index=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("purpose", sa.String(32), nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("details", sa.Text, nullable=False),  # what could not be read
    sa.Column("is_local", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Index("ix_uploads_tenant", "tenant", "id"),
)

# Which debates keep the text of which files that were sent inline.
inline_files = sa.Table(
    "inline_files",
    metadata,
    sa.Column("debate_id", sa.String(32), sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("text_id", sa.String(64), sa.ForeignKey("file_texts.id"), primary_key=True, index=True),
)
