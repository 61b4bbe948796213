"""The summarizer's turn: the report, and the final answer where that has to differ from it."""

from collections.abc import Callable
from dataclasses import replace

from innerpond import history, prompts
from innerpond.answer import ATTEMPTS, Outlet, write_answer
from innerpond.events import DebateCompleted, StopReason, Turn, TurnFinished, TurnText
from innerpond.floor import Floor
from innerpond.language import language_of
from innerpond.model import Call, Finish, ModelError
from innerpond.panels.schema import Panel
from innerpond.report.draft import Draft
from innerpond.report.sections import SECTIONS, response_format


async def conclude(floor: Floor, panel: Panel, stop_reason: StopReason) -> DebateCompleted:
    request = floor.request
    [name] = panel.with_duty("report")
    role = panel.roles[name]
    task = prompts.report_task(role, SECTIONS, "", role.max_tokens, panel.compact)
    await history.make_room(floor, history.room(floor, role.tier, task, role.max_tokens))
    turn = floor.open_turn(name, "report", floor.transcript.rounds)
    if request.response_format is None and (request.max_tokens or role.max_tokens) >= role.max_tokens:
        outlet = Outlet(floor, request.stop)
        draft, finish = await _write(floor, panel, turn, outlet.write)
        return DebateCompleted(outlet.close(), draft.report, stop_reason, finish)
    # The caller's format has no room for the whole report, so the answer is drawn from it.
    draft, _ = await _write(floor, panel, turn, lambda text: floor.record(TurnText(turn, text)))
    task = prompts.answer_task(draft.sent, request.max_tokens, request.response_format is not None)
    messages = prompts.messages(request, [], task)
    answer, finish = await write_answer(floor, name, messages, role.tier, role.least_tier)
    return DebateCompleted(answer, draft.report, stop_reason, finish)


async def _write(
    floor: Floor, panel: Panel, turn: Turn, output: Callable[[str], None]
) -> tuple[Draft, Finish]:
    def send(text: str) -> None:
        if text:
            output(text)

    draft = Draft(language_of(floor.request.question))
    avoid: frozenset[str] = frozenset()
    failure = ModelError("No model wrote a usable report.")
    cut = False
    for attempt in range(1, ATTEMPTS + 1):
        as_prose = draft.is_prose or (attempt == ATTEMPTS and draft.is_empty)
        call = replace(_call(floor, panel, turn, draft, as_prose), avoid=avoid)
        try:
            reply = await floor.call(call, lambda text: send(draft.feed(text)), draft.forget_reply)
        except ModelError as error:
            failure, cut, avoid = error, True, avoid | {error.endpoint}
            send(draft.end_reply(interrupted=True))
            if error.code != "cut":
                break
        else:
            send(draft.end_reply(interrupted=False))
            cut, avoid = reply.finish == "length", avoid | {reply.endpoint} if draft.is_empty else avoid
            if not draft.wanted:
                break
    if draft.is_empty:
        raise failure
    send(draft.close())
    if draft.is_prose:
        floor.degrade("The report is plain text: its model did not follow the schema for the sections.")
    elif draft.wanted:
        floor.degrade(f"The report is incomplete in: {', '.join(section.key for section in draft.wanted)}.")
    floor.record(TurnFinished(turn, draft.sent))
    return draft, "length" if cut else "stop"


def _call(floor: Floor, panel: Panel, turn: Turn, draft: Draft, as_prose: bool) -> Call:
    role = panel.roles[turn.role]
    if as_prose:
        task = prompts.prose_report_task(role, role.max_tokens)
    else:
        task = prompts.report_task(role, draft.wanted, draft.sent, role.max_tokens, panel.compact)
    heard = history.newest_that_fit(floor, history.room(floor, role.tier, task, role.max_tokens))
    messages = prompts.messages(floor.request, heard, task)
    return Call(
        turn.id,
        turn.role,
        messages + prompts.continuation(draft.sent) if draft.is_prose else messages,
        role.tier,
        role.max_tokens,
        role.least_tier,
        role.temperature,
        response_format=None if as_prose else response_format(draft.wanted, panel.compact),
        lead_ins=("",) if panel.compact and not as_prose else (),
        restartable=False,
    )
