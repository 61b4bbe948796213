"""Text that goes to the user as the final answer, and so can be continued but never restarted."""

from collections.abc import Sequence
from dataclasses import replace

from innerpond import prompts
from innerpond.events import AnswerText, TurnFinished
from innerpond.floor import Floor
from innerpond.model import Call, Finish, Message, ModelError, Tier, estimate_tokens, prompt_tokens

ATTEMPTS = 3
DEFAULT_TOKENS = 1024
LEAST_TOKENS = 64


class Outlet:
    """Sends the answer, up to the first of the user's stop sequences."""

    def __init__(self, floor: Floor, stop: Sequence[str] = ()) -> None:
        self.sent = ""
        self._floor, self._stop = floor, stop
        self._held = ""
        self._stopped = False

    def write(self, text: str) -> None:
        if self._stopped:
            return
        self._held += text
        found = [at for stop in self._stop if (at := self._held.find(stop)) >= 0]
        self._stopped = bool(found)
        # A stop sequence may be split across chunks.
        self._send(min(found, default=len(self._held) - max(map(len, self._stop), default=1) + 1))

    def close(self) -> str:
        if not self._stopped:
            self._send(len(self._held))
        return self.sent

    def _send(self, length: int) -> None:
        if length > 0:
            text, self._held = self._held[:length], self._held[length:]
            self.sent += text
            self._floor.record(AnswerText(text))


async def write_answer(
    floor: Floor, role: str, messages: tuple[Message, ...], tier: Tier, least_tier: Tier = "small"
) -> tuple[str, Finish]:
    request = floor.request
    turn = floor.open_turn(role, "answer", floor.transcript.rounds)
    max_tokens = min(
        request.max_tokens or DEFAULT_TOKENS, floor.model.context_window() - prompt_tokens(messages)
    )
    first = Call(
        turn.id,
        role,
        messages,
        tier,
        max(1, max_tokens),
        least_tier,
        request.temperature,
        request.stop,
        request.response_format,
        restartable=False,
    )
    outlet = Outlet(floor)
    call = first
    finish: Finish = "length"
    for _ in range(ATTEMPTS):
        try:
            finish = (await floor.call(call, _Sequel(outlet).write)).finish
            break
        except ModelError as error:
            if not outlet.sent:
                raise
            floor.degrade(f"The answer was interrupted: {error}")
            left = first.max_tokens - estimate_tokens(outlet.sent)
            if error.code != "cut" or left < 1:
                break
            more = messages + prompts.continuation(outlet.sent)
            call = replace(
                first, messages=more, max_tokens=left, response_format=None, avoid=frozenset([error.endpoint])
            )
    floor.record(TurnFinished(turn, outlet.close()))
    return outlet.sent, finish


class _Sequel:
    """Drops the repeat when a model that was asked to go on starts again instead."""

    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._before = outlet.sent
        self._opening: str | None = "" if outlet.sent else None

    def write(self, text: str) -> None:
        if self._opening is not None:
            self._opening += text
            if self._before.startswith(self._opening):
                return
            text, self._opening = self._opening.removeprefix(self._before), None
        self._outlet.write(text)
