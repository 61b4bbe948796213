"""Has the small tier read long files in parts, for a request that needs all of them."""

import asyncio
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from innerpond.events import FilesNoted
from innerpond.library import Library, Place
from innerpond.model import Call, CallLimits, Message, ModelError, estimate_tokens
from innerpond.profiles import Profile
from innerpond.prompting import fencing, readers
from innerpond.quoting.check import QuoteCheck
from innerpond.reading import labelling
from innerpond.reading.librarian import READING_TURN, message_of
from innerpond.runtime.context import DebateContext
from innerpond.sources import SOURCE_CITATION, Source

T = TypeVar("T")

READER = "reader"
_PART_TOKENS = 6000
_MOST_NOTE_TOKENS = 400
_LEAST_NOTE_TOKENS = 120
_AT_ONCE = 6
_MOST_MERGES = 3
_TIME_TO_MERGE = 0.25  # of the time for reading
_GOLDEN = 0.618  # steps of this size spread any first few of them evenly

_RULES = "You take notes for someone who must answer the user, and who cannot read the files."
_NOTE = (
    "Note what this part says that bears on the message: its main points, figures, dates, duties and "
    "exceptions. End each note with its label, as in [S1]. Add nothing of your own."
)
_MERGE = (
    "Merge these notes into fewer, in the same order. Keep what bears most on the message, with its figures "
    "and its labels, such as [S1]."
)


@dataclass(frozen=True, slots=True)
class _Note:
    """What was noted of a stretch of the files."""

    text: str
    places: Sequence[Place]


class PartReader:
    """Reads as many parts as its limits allow, spread over the files, and records its notes on them."""

    def __init__(
        self, context: DebateContext, library: Library, profile: Profile, limits: CallLimits
    ) -> None:
        self._context = context
        self._library = library
        self._limits = limits
        window = context.model.context_window("small")
        self._part_tokens = min(int(_PART_TOKENS * profile.reading_share), window // 2)
        self._notes_tokens = min(
            int(readers.NOTES_TOKENS * profile.reading_share), context.model.context_window() // 4
        )
        self._slots = asyncio.Semaphore(_AT_ONCE if profile.runs_side_calls else 1)

    async def run(self) -> None:
        context = self._context
        places = labelling.all_places(context, self._library)
        parts = _grouped(places, lambda place: fencing.size(self._text_at(place)), self._part_tokens)
        notes = await self._read_all(parts)
        for _ in range(_MOST_MERGES):
            if _size(notes) > self._notes_tokens:
                notes = await self._merge_all(notes)

        read = [place for note in notes for place in note.places]
        if len(read) < len(places):
            percent = 100 * len(read) // len(places)
            context.degrade(f"Only {percent}% of the files could be read in parts.")
        tokens = sum(estimate_tokens(self._text_at(place)) for place in read)
        context.record(
            FilesNoted(self._joined(notes), tuple((file, passage) for file, passage in read), tokens)
        )

    async def _read_all(self, parts: Sequence[Sequence[Place]]) -> list[_Note]:
        seconds = self._context.model.seconds_left - self._limits.keep_s
        limits = replace(self._limits, keep_s=self._limits.keep_s + seconds * _TIME_TO_MERGE)
        max_tokens = self._share_of_notes(len(parts))
        spread = sorted(range(len(parts)), key=lambda number: number * _GOLDEN % 1)
        async with asyncio.TaskGroup() as work:
            tasks = {
                number: work.create_task(self._read(parts[number], max_tokens, limits)) for number in spread
            }
        notes = [tasks[number].result() for number in range(len(parts))]
        return [note for note in notes if note]

    async def _read(self, places: Sequence[Place], max_tokens: int, limits: CallLimits) -> _Note | None:
        """Takes notes on one part. Its labels are its own, so only the passages cited become sources."""
        context = self._context
        async with self._slots:
            sources: dict[str, Source] = {}
            for number, place in enumerate(places, 1):
                sources[f"S{number}"] = labelling.source_at(self._library, place, f"S{number}")
            text = await self._ask(fencing.passages(sources.values()), _NOTE, max_tokens, limits)
        if not text:
            return None
        check = QuoteCheck(context, lambda: sources)
        text = check.checked(text)
        own = [cite.label for cite in check.cites(text)]
        read = labelling.reading(
            context, self._library, READER, [places[int(label[1:]) - 1] for label in own]
        )
        context.record(read)
        labels = dict(zip(own, read.labels, strict=True))

        def relabelled(citation: re.Match[str]) -> str:
            return re.sub(r"S\d+", lambda label: labels.get(label[0], ""), citation[0])

        return _Note(SOURCE_CITATION.sub(relabelled, text), places)

    async def _merge_all(self, notes: Sequence[_Note]) -> list[_Note]:
        groups = _grouped(notes, lambda note: fencing.size(note.text), self._part_tokens // 2)
        max_tokens = max(self._notes_tokens * 3 // 4 // len(groups), _LEAST_NOTE_TOKENS)
        async with asyncio.TaskGroup() as work:
            tasks = [work.create_task(self._merge(group, max_tokens)) for group in groups]
        return [note for task in tasks for note in task.result()]

    async def _merge(self, notes: Sequence[_Note], max_tokens: int) -> Sequence[_Note]:
        entries = [fencing.entry(self._title(note), note.text) for note in notes]
        async with self._slots:
            text = await self._ask(entries, _MERGE, min(max_tokens, self._part_tokens // 2), self._limits)
        if not text:
            return notes
        places = [place for note in notes for place in note.places]
        return [_Note(QuoteCheck.of(self._context).checked(text), places)]

    async def _ask(self, entries: Iterable[str], task: str, max_tokens: int, limits: CallLimits) -> str:
        """Empty if no model could answer within the limits."""
        context = self._context
        if context.model.seconds_left <= limits.keep_s:
            return ""
        task += f" Use at most {max_tokens // 2} words."
        prompt = f"{fencing.fenced(entries)}{message_of(context.request)}\n\n{task}"
        messages = Message("system", (_RULES,)), Message("user", (prompt,))
        call = Call(
            turn=READING_TURN,
            role=READER,
            messages=messages,
            tier="small",
            max_tokens=max_tokens,
            temperature=0.2,
            is_routine=True,
            is_one_off=True,
            stays_on_tier=True,
        )
        try:
            reply = await context.call(call, limits)
        except ModelError:
            return ""
        return reply.text.strip()

    def _share_of_notes(self, parts: int) -> int:
        return min(max(self._notes_tokens * 3 // 4 // max(parts, 1), _LEAST_NOTE_TOKENS), _MOST_NOTE_TOKENS)

    def _joined(self, notes: Sequence[_Note]) -> str:
        """All the notes as one text. If they could not be merged in time, each is cut by the same share."""
        kept = min(self._notes_tokens / max(_size(notes), 1), 1)
        return "\n".join(f"{self._title(note)}: {note.text[: int(len(note.text) * kept)]}" for note in notes)

    def _title(self, note: _Note) -> str:
        first = labelling.source_at(self._library, note.places[0], label="")
        last = labelling.source_at(self._library, note.places[-1], label="")
        if first.file != last.file:
            return f"From {first.file} to {last.file}"
        return f"{first.file}, pages {first.page} to {last.page}" if first.page else first.file

    def _text_at(self, place: Place) -> str:
        return self._library.files[place.file].passages[place.passage].text


def _size(notes: Iterable[_Note]) -> int:
    return sum(fencing.size(note.text) for note in notes)


def _grouped(items: Iterable[T], size: Callable[[T], int], most: int) -> list[list[T]]:
    groups: list[list[T]] = []
    room = 0
    for item in items:
        if size(item) > room:
            groups.append([])
            room = most
        groups[-1].append(item)
        room -= size(item)
    return groups
