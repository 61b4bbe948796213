"""Where memories came from, what debates recalled, and the steps that a plan's revision displaced."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_IS_SAID = "({0}.kind = 'observation' AND ({0}.text LIKE 'We said: %' OR {0}.text LIKE '我们说过：%'))"
# What a debate concluded, and a plan drafted from it, came from what it recalled and what it was asked.
_LINK_CONCLUSIONS = f"""
    INSERT INTO origins (memory_id, source_id)
    SELECT made.id, source.id FROM memories made
    JOIN recalls ON recalls.debate_id = made.debate_id
    JOIN memories source ON source.id = recalls.memory_id
    WHERE NOT {_IS_SAID.format("made")}
    UNION
    SELECT made.id, source.id FROM memories made
    JOIN memories source ON source.debate_id = made.debate_id
    WHERE NOT {_IS_SAID.format("made")} AND {_IS_SAID.format("source")}
"""


def upgrade() -> None:
    op.create_table("origins", _link("memory_id", "memories"), _link("source_id", "memories", index=True))
    recalls = op.create_table(
        "recalls",
        _link("debate_id", "debates"),
        sa.Column("memory_id", sa.String(32), primary_key=True, index=True),
    )
    op.create_table(
        "displaced",
        _link("step_id", "memories"),
        _link("cause_id", "memories", index=True),
        sa.Column("expires_at", sa.Double),
        sa.Column("details", sa.Text, nullable=False),
    )
    connection = op.get_bind()
    if connection.scalar(sa.text("SELECT id FROM scopes LIMIT 1")) is None:
        return  # no memory is in use, so the events need not be read
    rows = [{"debate_id": debate, "memory_id": memory} for debate, memory in _recalled(connection)]
    if rows:
        connection.execute(recalls.insert(), rows)
    connection.execute(sa.text(_LINK_CONCLUSIONS))


def _link(name: str, table: str, index: bool = False) -> sa.Column[str]:
    key = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(name, sa.String(32), key, primary_key=True, index=index)


def _recalled(connection: sa.Connection) -> set[tuple[str, str]]:
    query = sa.text("SELECT debate_id, data FROM events WHERE seq > 0 AND data LIKE :pattern")
    pairs: set[tuple[str, str]] = set()
    for debate_id, data in connection.execute(query, {"pattern": '%"type":"memory.recalled"%'}):
        try:
            pairs.update((debate_id, str(memory["id"])[:32]) for memory in json.loads(data)["memories"])
        except (KeyError, TypeError, ValueError):
            continue  # one damaged event must not keep the store from opening
    return pairs
