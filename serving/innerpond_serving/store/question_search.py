"""Finds debates by the words of their questions. SQL cannot fold case beyond ASCII, so Python does."""

import sqlalchemy as sa

from innerpond.text.folding import fold
from innerpond_serving.store.tables import debates, question_words

_MOST_WORDS = 10  # of a search
_INSERT = question_words.insert()


def words_of(text: str) -> list[str]:
    """Each once, and in the one form that both questions and searches are compared in."""
    return list(dict.fromkeys(fold(text.replace("\0", " ")).split()))


def index(connection: sa.Connection, debate_id: str, question: str) -> None:
    if question:
        connection.execute(_INSERT, {"debate_id": debate_id, "words": " ".join(words_of(question))})


def matches(search: str) -> sa.ColumnElement[bool]:
    """For the debates whose questions hold every word, even as a part of a longer one."""
    wanted = words_of(search)[:_MOST_WORDS]
    if not wanted:
        return sa.true()
    in_words = [question_words.c.words.contains(word, autoescape=True) for word in wanted]
    # In a rolling upgrade, an older replica stores debates that have only their titles.
    in_title = [debates.c.title.icontains(word, autoescape=True) for word in wanted]
    return sa.and_(*in_title) | sa.exists().where(question_words.c.debate_id == debates.c.id, *in_words)
