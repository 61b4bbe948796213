"""The words of each question, so that a search covers all of it, in any case."""

import json

import sqlalchemy as sa
from alembic import op

from innerpond_serving.store.question_search import words_of

revision = "0015"
down_revision = "0014"

_NEXT_FIRST_EVENTS = sa.text(
    "SELECT debate_id, data FROM events JOIN ("
    " SELECT id FROM debates WHERE id > :after ORDER BY id LIMIT 200"
    ") AS next_debates ON debate_id = next_debates.id AND seq = 0 ORDER BY debate_id"
)


def upgrade() -> None:
    question_words = op.create_table(
        "question_words",
        sa.Column(
            "debate_id", sa.String(32), sa.ForeignKey("debates.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("words", sa.Text, nullable=False),
    )
    connection = op.get_bind()
    found = connection.execute(_NEXT_FIRST_EVENTS, {"after": ""}).all()
    while found:
        rows = [{"debate_id": debate_id, "words": _words(data)} for debate_id, data in found]
        connection.execute(question_words.insert(), rows)
        found = connection.execute(_NEXT_FIRST_EVENTS, {"after": found[-1].debate_id}).all()


def _words(first_event: str) -> str:
    try:
        return " ".join(words_of(json.loads(first_event)["request"]["question"]))
    except (AttributeError, KeyError, TypeError, ValueError):
        return ""  # one damaged event must not keep the store from opening
