"""Follows a debate's events, whichever replica runs it."""

import asyncio
from collections.abc import AsyncIterator

import sqlalchemy as sa

from innerpond import events
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import UNSAVED, Piece, Run
from innerpond_serving.store import debates

Numbered = tuple[int | None, events.Event]  # a piece of text is not stored, so it has no number
_POLL_S = 0.2


async def follow(replica: Replica, debate_id: str, first: int = 0) -> AsyncIterator[list[Numbered]]:
    """From the event numbered `first`, until the debate stops. Only its own replica has pieces of text."""
    while True:
        if (run := replica.runs.get(debate_id)) and not run.finished.done():
            async for batch in _live(run, first):
                first = max((number + 1 for number, _ in batch if number is not None), default=first)
                yield batch
            await run.wait()
        status, entries = await replica.store.read(_news, debate_id, first)
        if entries:
            yield [(number, event) for number, (_, event) in enumerate(entries, first)]
            first += len(entries)
        if status != "running":
            return
        await asyncio.sleep(_POLL_S)


async def _live(run: Run, first: int) -> AsyncIterator[list[Numbered]]:
    count, is_catching_up = 0, True
    async for batch in run.batches():
        # Of what is already past, only the text of turns that are still being spoken is news.
        speaking = set(run.transcript.speaking) if is_catching_up else None
        while not (all(isinstance(event, Piece) for event in batch) or await run.journal.flush(1)):
            if run.finished.done():
                break
        numbered: list[Numbered] = []
        for event in batch:
            if event is UNSAVED:
                continue
            if not isinstance(event, Piece):
                if count >= run.journal.written:  # a number is given out only once no crash can reuse it
                    yield numbered
                    return
                numbered += [(count, event)] * (count >= first)
                count += 1
                if is_catching_up and isinstance(event, events.TurnRestarted | events.TurnRuledOut):
                    numbered = [(n, e) for n, e in numbered if not _is_text_of(e, event.turn)]
            elif speaking is None or isinstance(event, events.AnswerText) or event.turn in speaking:
                numbered.append((None, event))
        is_catching_up = False
        yield numbered


def _is_text_of(event: events.Event, turn: events.Turn) -> bool:
    return isinstance(event, events.TurnText) and event.turn == turn


def _news(connection: sa.Connection, debate_id: str, first: int) -> tuple[str, list[debates.TimedEvent]]:
    row = debates.find(connection, debate_id)
    return row.status, debates.entries(connection, debate_id, first) if row.length > first else []
