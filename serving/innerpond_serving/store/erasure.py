"""Takes a forgotten memory, and all that was said in its light, out of an unfinished debate's record.

Each event keeps its place, since readers and writers count them, and each receipt stays.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import sqlalchemy as sa

from innerpond import events
from innerpond.sources import ToolUse
from innerpond_serving.store import codec, lineage, prompts, tables
from innerpond_serving.store.tables import debates, prompt_parts, recalls

REASON = "A memory that the debate had recalled was forgotten."
_STOPPED = ("waiting", "failed", "cancelled")


def erased(event: events.Event) -> events.Event:
    """The event without the words of any memory or model."""
    match event:
        case events.MemoryRecalled(memories):
            return events.MemoryRecalled(tuple(replace(memory, text="") for memory in memories))
        case events.FilesOpened():
            return replace(event, searches=())
        case events.FilesNoted():
            return replace(event, notes="")
        case events.SourcesRead():  # a reader is known by its option
            return events.SourcesRead("", (), ())
        case events.ToolUsed(use):
            return events.ToolUsed(ToolUse(use.turn, "", use.tool, "{}", failure=REASON))
        case events.Advised():
            return replace(event, parts=())
        case events.TurnStarted(turn):
            return events.TurnStarted(replace(turn, option=""))
        case events.TurnText(turn):
            return events.TurnText(replace(turn, option=""), "")
        case events.TurnRestarted(turn) | events.TurnRuledOut(turn):
            return events.TurnRestarted(replace(turn, option=""))
        case events.TurnFinished(turn) | events.TurnLost(turn):
            return events.TurnLost(replace(turn, option=""), REASON)
        case events.RoundJudged():
            return replace(event, settled=(), disputes=(), exhausted="")
        case events.CallFinished(receipt):
            return events.CallFinished(receipt, (), "")
        case events.AnswerText():
            return events.AnswerText("")
        case events.DebateCompleted():
            return events.DebateCompleted("", None, event.stop_reason, event.finish_reason)
        case events.DebateWaiting():
            return events.DebateWaiting(f"{REASON} It starts again when it is resumed.")
        case events.DebateFailed():  # a provider's error may quote the prompt
            return replace(event, message=f"The cause was erased. {REASON}")
    return event


def erase_stopped(connection: sa.Connection, debate_ids: Collection[str]) -> None:
    """Of those that have stopped short of an answer. One that is running erases its own record."""
    for some in lineage.chunks(sorted(debate_ids)):
        stopped = sa.select(debates.c.id).where(debates.c.id.in_(some), debates.c.status.in_(_STOPPED))
        # Locked, so that none is resumed in the meantime.
        for debate_id in connection.scalars(stopped.order_by(debates.c.id).with_for_update()).all():
            erase_events(connection, debate_id)
            prune_prompts(connection, debate_id)


def erase_events(connection: sa.Connection, debate_id: str) -> None:
    columns = tables.events.c
    for seq, event in _readable(connection, debate_id):
        blank = erased(event)
        if blank != event:
            row = tables.events.update().where(columns.debate_id == debate_id, columns.seq == seq)
            connection.execute(row.values(data=codec.encode(blank)))
    connection.execute(recalls.delete().where(recalls.c.debate_id == debate_id))


def prune_prompts(connection: sa.Connection, debate_id: str, unstored: Iterable[events.Event] = ()) -> None:
    """Deletes the parts that no call refers to. Not in mid-run: a run sends each part only once."""
    calls = [prompts.with_digests(event) for event in unstored if isinstance(event, events.CallFinished)]
    used = prompts.parts_of([*calls, *(event for _, event in _readable(connection, debate_id))])
    is_its = prompt_parts.c.debate_id == debate_id
    stored = set(connection.scalars(sa.select(prompt_parts.c.digest).where(is_its)))
    for some in lineage.chunks(stored - used):
        connection.execute(prompt_parts.delete().where(is_its, prompt_parts.c.digest.in_(some)))


def _readable(connection: sa.Connection, debate_id: str) -> Iterator[tuple[int, events.Event]]:
    """A damaged event must not keep the rest from being erased."""
    columns = tables.events.c
    query = sa.select(columns.seq, columns.data).where(columns.debate_id == debate_id)
    for seq, data in connection.execute(query).all():
        try:
            yield seq, codec.decode(data)
        except ValueError:
            continue
