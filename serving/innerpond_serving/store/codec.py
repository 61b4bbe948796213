"""Events as JSON text."""

from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from innerpond.events import UNKNOWN_EVENT, Event

# Stored with each event. Raise it only for a change that older readers cannot skip.
#   1: a call holds its whole prompt.
#   2: a call holds the digests of its prompt's parts. See `prompts.py`.
VERSION = 2

_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def encode(event: Event) -> str:
    return _EVENT.dump_json(event).decode()


def decode(text: str) -> Event:
    """Skips the fields and events that a later release has added. Raises `ValueError` for anything else."""
    try:
        return _EVENT.validate_json(text, extra="ignore")
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if error["type"] == "union_tag_invalid" and not error["loc"]:
            return UNKNOWN_EVENT
        raise
