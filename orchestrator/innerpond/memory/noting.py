"""What a finished debate leaves in memory. No model is needed, so it is stored with the debate's ending."""

import re
from dataclasses import dataclass, replace

from innerpond.events import DebateCompleted
from innerpond.memory.records import Memory
from innerpond.sources import SOURCE_CITATION
from innerpond.text.language import language_of
from innerpond.text.similarity import CITATION, cited, contains, sentences
from innerpond.transcript import Transcript

_LONGEST = 500  # characters
_LONGEST_TOPIC = 120
_MOST_PIECES = 6
_MOST_ITEMS = 5  # of the report's disagreements, and of its risks
_ECHO = 0.5
_TEMPLATES = {
    "en": {
        "said": "We said: {text}",
        "decided": "Decided on “{topic}”: {text}",
        "disputed": "Still disputed on “{topic}”: {text}",
        "risk": "A risk in “{topic}”: {text}",
        "argued": "I argued on “{topic}”: {text}",
    },
    "zh": {
        "said": "我们说过：{text}",
        "decided": "关于“{topic}”的决定：{text}",
        "disputed": "关于“{topic}”的分歧：{text}",
        "risk": "关于“{topic}”的风险：{text}",
        "argued": "我对“{topic}”的主张：{text}",
    },
}
_SAID = tuple(templates["said"].format(text="") for templates in _TEMPLATES.values())
_INTRODUCTION = re.compile(
    "|".join(
        "^" + re.escape(template.format(text="", topic="TOPIC")).replace("TOPIC", ".*?")
        for templates in _TEMPLATES.values()
        for template in templates.values()
    )
)


@dataclass(frozen=True)
class Observations:
    """The memories that one debate leaves."""

    said: list[Memory]  # from its question
    conclusions: list[Memory]  # which any memory that it recalled may have shaped
    background: list[Memory]  # from its system message and history, which other requests will repeat


def observations(transcript: Transcript, end: DebateCompleted) -> Observations:
    start = transcript.start
    assert start is not None
    request = start.request
    templates = _TEMPLATES.get(language_of(request.question), _TEMPLATES["en"])
    topic = " ".join(request.question[:1000].split())[:_LONGEST_TOPIC]

    def note(template: str, text: str) -> Memory:
        text = " ".join(CITATION.sub("", SOURCE_CITATION.sub("", text)).split())[:_LONGEST]
        return Memory(
            "observation",
            templates[template].format(text=text, topic=topic).replace("\0", " "),
            is_local=transcript.terms.privacy == "local",
            debate_id=start.debate_id,
        )

    def conclusion(template: str, text: str, role: str = "") -> Memory:
        recalled = tuple(memory.id for memory in transcript.recalled)
        return replace(note(template, text), role=role, evidence=_sources(transcript, text), origins=recalled)

    # A constraint is usually in the user's own words, and a report need not repeat it.
    earlier = [message.text for message in request.history if message.role == "user"][-_MOST_PIECES:]
    background = [note("said", piece) for text in (request.system, *earlier) for piece in _pieces(text)]
    is_small_talk = start.panel and transcript.mode == "direct" and not transcript.advice
    if is_small_talk or (end.tool_calls and transcript.advice):  # its answer is yet to come
        return Observations([], [], background)
    said = [note("said", piece) for piece in _pieces(request.question)]

    own = []
    decision = (end.report.recommendation if end.report else end.answer).strip()
    if decision:
        own.append(conclusion("decided", decision))
    if end.report and transcript.panel:
        own += [conclusion("disputed", dispute.point) for dispute in end.report.disagreements[:_MOST_ITEMS]]
        own += [conclusion("risk", risk) for risk in end.report.risks[:_MOST_ITEMS]]
        positions = {
            finished.turn.role: finished.text
            for finished in transcript.spoken
            if transcript.panel.protocol.stage(finished.turn.stage).contribution == "position"
            and not (finished.turn.option or finished.turn.model)  # such a role has no side of its own
        }
        own += [conclusion("argued", text, role) for role, text in positions.items()]
    return Observations(said, own, background)


def is_users_words(memory: Memory) -> bool:
    """Whether it is a note or a piece of a request, and so not a model's writing."""
    if memory.kind != "observation":
        return False
    return memory.debate_id is None or memory.text.startswith(_SAID)


def statements(memory: Memory) -> list[str]:
    """Its sentences, without the words that a debate's memory is introduced by."""
    text = " ".join(memory.text.split())
    if memory.kind == "observation" and memory.debate_id:
        text = _INTRODUCTION.sub("", text, count=1)
    return sentences(text)


def _sources(transcript: Transcript, text: str) -> tuple[str, ...]:
    """The recalled memories that the text cites or echoes."""
    return tuple(
        memory.id
        for memory in transcript.recalled
        if memory.label in cited(text) or contains(text, memory.text) >= _ECHO
    )


def _pieces(text: str) -> list[str]:
    """Of a long text, such as an attached file, only the beginning and the end."""
    half = _MOST_PIECES * _LONGEST // 2
    if len(text) > 2 * half:
        text = f"{text[:half]}\n{text[-half:]}"
    pieces: list[str] = []
    for sentence in sentences(text):
        for start in range(0, len(sentence), _LONGEST):
            part = sentence[start : start + _LONGEST]
            if pieces and len(pieces[-1]) + len(part) < _LONGEST:
                pieces[-1] += f" {part}"
            else:
                pieces.append(part.lstrip())
    return pieces
