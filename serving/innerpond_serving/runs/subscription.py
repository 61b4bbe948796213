"""Follows a debate's events, whichever replica runs it."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence, Set
from typing import NamedTuple

from innerpond import events
from innerpond_serving.runs.run import UNSAVED, Run, TextPiece
from innerpond_serving.store import debates
from innerpond_serving.store.database import Store
from innerpond_serving.store.tables import UNDER_WAY

_POLL_S = 0.2
_QUEUED_POLL_S = 1.0


class NumberedEvent(NamedTuple):
    """An event with its place in the stored log. A piece of text is not stored, so it has none."""

    number: int | None
    event: events.Event


async def follow(
    store: Store, runs: Mapping[str, Run], debate_id: str, first: int = 0
) -> AsyncIterator[list[NumberedEvent]]:
    """From the event numbered `first`, until the debate stops. Only its own replica has pieces of text."""
    while True:
        run = runs.get(debate_id)
        if run and not run.finished.done():
            async for batch in _live(run, first):
                first += sum(numbered.number is not None for numbered in batch)
                yield batch
            await run.wait()
        status, new_events = await store.read(debates.events_from, debate_id, first)
        if new_events:
            yield [NumberedEvent(number, event) for number, event in enumerate(new_events, first)]
            first += len(new_events)
        if status not in UNDER_WAY:
            return
        await asyncio.sleep(_QUEUED_POLL_S if status == "queued" else _POLL_S)


async def _live(run: Run, first: int) -> AsyncIterator[list[NumberedEvent]]:
    number = 0
    is_catching_up = True
    async for batch in run.batches():
        if is_catching_up:
            batch = _without_stale_text(batch, run.transcript.speaking)
            is_catching_up = False
        if not all(isinstance(event, TextPiece) for event in batch):
            await _wait_until_stored(run)
        ready = []
        for event in batch:
            if isinstance(event, TextPiece):
                ready.append(NumberedEvent(None, event))
            elif event is not UNSAVED:
                if number >= run.journal.written:  # a number is given out only once no crash can reuse it
                    yield ready
                    return
                if number >= first:
                    ready.append(NumberedEvent(number, event))
                number += 1
        yield ready


async def _wait_until_stored(run: Run) -> None:
    while not await run.journal.flush(seconds=1):
        if run.finished.done():
            return


def _without_stale_text(past: Sequence[events.Event], speaking: Set[events.Turn]) -> list[events.Event]:
    """Of a turn's past text, only the latest try of one that is still being spoken is news."""
    kept: list[events.Event] = []
    for event in past:
        if isinstance(event, events.TurnRestarted | events.TurnRuledOut):
            kept = [earlier for earlier in kept if not _is_text_of(earlier, event.turn)]
        if not isinstance(event, events.TurnText) or event.turn in speaking:
            kept.append(event)
    return kept


def _is_text_of(event: events.Event, turn: events.Turn) -> bool:
    return isinstance(event, events.TurnText) and event.turn == turn
