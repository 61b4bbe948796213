"""Who speaks in a turn: a role, and the option or the model that it stands for."""

from dataclasses import dataclass

from innerpond.events import Framing, Turn, TurnFinished
from innerpond.panels.schema import Panel
from innerpond.protocols.spec import StageSpec
from innerpond.runtime.view import DebateView
from innerpond.text.language import language_of
from innerpond.transcript import is_scheduled

# So that a debate has two sides even if its brief is lost or of no use.
_SIDES = {
    "en": ("Going ahead with the most obvious course", "The best alternative to the most obvious course"),
    "zh": ("采取最直接的做法", "最直接做法之外的最佳替代方案"),
}
_ALTERNATIVE = {"en": "The best alternative to: {}", "zh": "“{}”之外的最佳替代方案"}


@dataclass(frozen=True, slots=True)
class Speaker:
    """One turn of the schedule, before it is spoken."""

    role: str
    stage: StageSpec
    option: str = ""  # that it defends
    model: str = ""  # that must play it, if it can
    is_optional: bool = False  # the first to be given up
    is_essential: bool = False  # the last

    @classmethod
    def of(cls, panel: Panel, turn: Turn) -> "Speaker":
        return cls(turn.role, panel.protocol.stage(turn.stage), turn.option, turn.model)


def is_draft(panel: Panel, finished: TurnFinished) -> bool:
    """Whether a speaker wrote it as a whole answer."""
    turn = finished.turn
    return is_scheduled(turn) and panel.protocol.stage(turn.stage).reply_format == "answer"


def framing_of(view: DebateView) -> Framing:
    for finished in view.spoken:
        if finished.framing:
            return finished.framing
    return Framing()


def options_of(view: DebateView) -> tuple[str, ...]:
    """The options that the brief names, made up to two with stand-ins."""
    options = framing_of(view).options
    if len(options) > 1:
        return options
    language = "zh" if language_of(view.request.question) == "zh" else "en"
    if options:
        return options[0], _ALTERNATIVE[language].format(options[0])
    return _SIDES[language]
