"""One role's turn."""

from collections.abc import Sequence

from innerpond import history, prompts
from innerpond.events import Stage, Turn, TurnFinished, TurnLost, TurnRestarted, TurnText
from innerpond.floor import Floor
from innerpond.model import Call, ModelError
from innerpond.panels.schema import Panel


def task_for(floor: Floor, panel: Panel, name: str, stage: Stage) -> str:
    role = panel.roles[name]
    own = [said for said in floor.transcript.spoken if said.turn.role == name]
    return prompts.speaker_task(role, stage, own, role.max_tokens, panel.compact)


async def speak(floor: Floor, panel: Panel, turn: Turn, heard: Sequence[TurnFinished]) -> None:
    """Records the turn as finished or lost. The debate goes on either way."""
    role = panel.roles[turn.role]
    task = task_for(floor, panel, turn.role, turn.stage)
    call = Call(
        turn.id,
        turn.role,
        prompts.messages(floor.request, heard, task),
        role.tier,
        role.max_tokens,
        role.least_tier,
        role.temperature,
        lead_ins=prompts.lead_ins(floor.request, role, turn.stage) if panel.compact else (),
    )
    voice = _Voice(floor, turn)
    try:
        reply = await floor.call(call, voice.say, voice.restart)
        text, note = voice.finish(cut=reply.finish == "length")
        if not text:
            raise ModelError(f"{reply.endpoint} said nothing in public")
    except ModelError as error:
        floor.record(TurnLost(turn, str(error)))
        floor.degrade(f"{turn.id} ({turn.role}) was lost: {error}")
    else:
        floor.record(TurnFinished(turn, text, note))


def room_for(floor: Floor, panel: Panel, name: str, stage: Stage) -> int:
    role = panel.roles[name]
    return history.room(floor, role.tier, task_for(floor, panel, name, stage), role.max_tokens)


class _Voice:
    """Publishes a turn as it arrives, up to where its private note begins."""

    def __init__(self, floor: Floor, turn: Turn) -> None:
        self._floor, self._turn = floor, turn
        self._public = self._held = ""

    def say(self, text: str) -> None:
        self._held += text if self._public or self._held else text.lstrip()
        end = self._held.find(prompts.NOTE_OPEN)
        if end < 0:  # the tag may be split across chunks
            start = self._held.rfind("<")
            end = (
                start if start >= 0 and prompts.NOTE_OPEN.startswith(self._held[start:]) else len(self._held)
            )
        self._publish(len(self._held[:end].rstrip()))

    def restart(self) -> None:
        if self._public:
            self._floor.record(TurnRestarted(self._turn))
        self._public = self._held = ""

    def finish(self, cut: bool) -> tuple[str, str]:
        _, opened, note = self._held.partition(prompts.NOTE_OPEN)
        if not opened:
            self._held = self._held.rstrip() + ("…" if cut and self._public else "")
            self._publish(len(self._held))
        return self._public, note.partition(prompts.NOTE_CLOSE)[0].strip()

    def _publish(self, length: int) -> None:
        if length:
            text, self._held = self._held[:length], self._held[length:]
            self._public += text
            self._floor.record(TurnText(self._turn, text))
