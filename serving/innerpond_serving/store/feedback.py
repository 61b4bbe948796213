"""What people thought of debates."""

import time
from typing import Any, Self

import sqlalchemy as sa
from pydantic import Field, model_validator

from innerpond.validation import Document
from innerpond_serving.errors import RequestError
from innerpond_serving.store.debates import find
from innerpond_serving.store.tables import feedback


class Feedback(Document):
    """A person's rating of a debate, or their preference for it over another."""

    rating: int | None = Field(None, ge=1, le=5)
    better_than: str | None = Field(None, max_length=64)  # another debate's id
    comment: str = Field("", max_length=4000, pattern=r"^[^\x00]*$")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.rating is None and self.better_than is None:
            raise ValueError("give a `rating` from 1 to 5, or `better_than` with another debate's id")
        return self


def add_feedback(
    connection: sa.Connection, debate_id: str, tenant: str | None, given: Feedback, key_id: str | None = None
) -> None:
    if not find(connection, debate_id, tenant).has_text and given.comment:
        raise RequestError(
            400, "text_not_stored", "No text is stored here, so leave out the comment.", "comment"
        )
    if given.better_than == debate_id:
        raise RequestError(400, "invalid_value", "A debate cannot be better than itself.", "better_than")
    if given.better_than is not None:
        find(connection, given.better_than, tenant)
    row = {"debate_id": debate_id, "at": time.time(), "key_id": key_id, **dict(given)}
    connection.execute(feedback.insert(), row)


def latest_rating(connection: sa.Connection, debate_id: str, key_id: str | None) -> int | None:
    """By this key. Callers with no stored key count as one."""
    columns = feedback.c
    query = sa.select(columns.rating).where(
        columns.debate_id == debate_id, columns.key_id == key_id, columns.rating.is_not(None)
    )
    rating: int | None = connection.scalar(query.order_by(columns.id.desc()).limit(1))
    return rating


def feedback_on(connection: sa.Connection, debate_id: str) -> list[dict[str, Any]]:
    """Its own feedback, and the comparisons that it lost. A rating is `replaced` by its key's next one."""
    columns = feedback.c
    rows = connection.execute(
        feedback.select().where(columns.debate_id == debate_id).order_by(columns.id)
    ).all()
    latest_by_key = {row.key_id: row.id for row in rows if row.rating is not None}
    found = []
    for row in rows:
        given = {"rating": row.rating, "better_than": row.better_than, "comment": row.comment}
        if row.rating is not None and row.id != latest_by_key[row.key_id]:
            given["replaced"] = True
        found.append(given)
    winners = connection.scalars(sa.select(columns.debate_id).where(columns.better_than == debate_id)).all()
    return found + [{"worse_than": winner} for winner in winners]
