"""The text of files, kept once for each tenant, and only while something refers to it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from innerpond.library import Passage
from innerpond.memory.ranking import Terms, Vector
from innerpond_serving.store import lineage
from innerpond_serving.store.database import upsert
from innerpond_serving.store.tables import file_texts, inline_files, uploads

_TERM = "<u4"


@dataclass(frozen=True, eq=False)
class IndexedText:
    """What was extracted from a file, whatever it is called."""

    id: str
    passages: tuple[Passage, ...] = field(repr=False)
    terms: Sequence[Terms] = field(repr=False)
    notes: tuple[str, ...] = ()
    vectors: list[Vector] = field(default_factory=list, repr=False)  # of its first passages; never stored

    @cached_property
    def characters(self) -> int:
        return sum(len(passage.text) for passage in self.passages)


def load(connection: sa.Connection, text_id: str) -> IndexedText | None:
    row = connection.execute(file_texts.select().where(file_texts.c.id == text_id)).first()
    if row is None:
        return None
    all_terms = np.frombuffer(row.terms, _TERM)
    passages = []
    terms = []
    start = 0
    for text, page, heading, count in orjson.loads(row.passages):
        passages.append(Passage(text, page, heading))
        terms.append(all_terms[start : start + count])
        start += count
    return IndexedText(text_id, tuple(passages), terms, tuple(orjson.loads(row.notes)))


def keep(connection: sa.Connection, text: IndexedText) -> None:
    """Stores it if need be. Nothing can delete it before the transaction has referred to it."""
    held = sa.select(file_texts.c.id).where(file_texts.c.id == text.id).with_for_update(read=True)
    while connection.scalar(held) is None:
        connection.execute(upsert(connection, file_texts).on_conflict_do_nothing(), _row(text))


def keep_for_debate(connection: sa.Connection, debate_id: str, texts: Collection[IndexedText]) -> None:
    for text in sorted(texts, key=lambda text: text.id):  # in one order everywhere, against deadlocks
        keep(connection, text)
        connection.execute(inline_files.insert(), {"debate_id": debate_id, "text_id": text.id})


def of_debates(connection: sa.Connection, debate_ids: Collection[str]) -> set[str]:
    return lineage.matching(connection, inline_files.c.text_id, inline_files.c.debate_id, debate_ids)


def delete_unused(connection: sa.Connection, text_ids: Collection[str]) -> None:
    """Deletes those of these texts that no upload or debate refers to."""
    is_used = sa.or_(
        sa.exists().where(uploads.c.text_id == file_texts.c.id),
        sa.exists().where(inline_files.c.text_id == file_texts.c.id),
    )
    for some in lineage.chunks(sorted(text_ids)):
        is_one = file_texts.c.id.in_(some)
        # Locked first, so that the deletion sees what any other transaction has done with them.
        connection.execute(sa.select(file_texts.c.id).where(is_one).order_by("id").with_for_update())
        connection.execute(file_texts.delete().where(is_one, ~is_used))


def _row(text: IndexedText) -> dict[str, Any]:
    passages = [
        (passage.text, passage.page, passage.heading, len(terms))
        for passage, terms in zip(text.passages, text.terms, strict=True)
    ]
    return {
        "id": text.id,
        "notes": orjson.dumps(text.notes).decode(),
        "passages": orjson.dumps(passages),
        "terms": b"".join(terms.astype(_TERM).tobytes() for terms in text.terms),
    }
