"""Events as JSON text."""

from typing import Annotated

from pydantic import Field, TypeAdapter

from innerpond.events import Event

# Raise this, and upgrade older text in `decode`, for any change but a new field with a default.
VERSION = 1

_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def encode(event: Event) -> str:
    return _EVENT.dump_json(event).decode()


def decode(text: str) -> Event:
    return _EVENT.validate_json(text)
