"""Gives passages their labels, each the first time that it is read."""

from collections.abc import Iterable

from innerpond.events import SourcesRead
from innerpond.library import Library, Place
from innerpond.runtime.context import DebateContext
from innerpond.sources import Source


def source_at(library: Library, place: Place, label: str) -> Source:
    file = library.files[place.file]
    passage = file.passages[place.passage]
    return Source(
        label=label,
        text=passage.text,
        file=file.name,
        page=passage.page,
        heading=passage.heading,
        place=(place.file, place.passage),
    )


def reading(context: DebateContext, library: Library, reader: str, places: Iterable[Place]) -> SourcesRead:
    """The event that shows these passages to a reader, with labels for the new ones.

    It must be recorded before anything is awaited, or another reader could take the same labels.
    """
    evidence = context.transcript.evidence
    known = {source.place: source.label for source in evidence.sources.values()}
    labels = []
    new: list[Source] = []
    for place in places:
        if place not in known:
            new.append(source_at(library, place, evidence.next_label(ahead=len(new))))
            known[place] = new[-1].label
        labels.append(known[place])
    return SourcesRead(reader, tuple(labels), tuple(new))


def all_places(context: DebateContext, library: Library) -> list[Place]:
    """Every passage of the request's files. The library may also hold pasted text, which is left out."""
    files = library.files[: len(context.request.files)]
    return [
        Place(file_number, number)
        for file_number, file in enumerate(files)
        for number, passage in enumerate(file.passages)
        if passage.text.strip()
    ]
