"""What a finished debate leaves in memory. No model is needed, so it is stored with the debate's ending."""

from collections.abc import Iterator

from innerpond.events import DebateCompleted
from innerpond.memory.records import Memory
from innerpond.text.language import language_of
from innerpond.text.similarity import CITATION, cited, contains, sentences
from innerpond.transcript import Transcript

_LONGEST = 500  # characters
_MOST_PIECES = 6
_ECHO = 0.5
_WORDS = {
    "en": (
        "We said: {}",
        "Decided on “{1}”: {0}",
        "Still disputed on “{1}”: {0}",
        "A risk in “{1}”: {0}",
        "I argued on “{1}”: {0}",
    ),
    "zh": (
        "我们说过：{}",
        "关于“{1}”的决定：{0}",
        "关于“{1}”的分歧：{0}",
        "关于“{1}”的风险：{0}",
        "我对“{1}”的主张：{0}",
    ),
}


def observations(transcript: Transcript, end: DebateCompleted) -> tuple[list[Memory], list[Memory]]:
    """The debate's own, and those of its system message and history, which other requests will repeat."""
    start = transcript.start
    assert start is not None
    request, report = start.request, end.report
    said, decided, disputed, risk, argued = _WORDS.get(language_of(request.question), _WORDS["en"])
    topic = " ".join(request.question[:1000].split())[:120]

    def memory(form: str, text: str, role: str = "", is_ours: bool = True) -> Memory:
        sources = [
            r.id for r in transcript.recalled if r.label in cited(text) or contains(text, r.text) >= _ECHO
        ]
        return Memory(
            "observation",
            form.format(" ".join(CITATION.sub("", text).split())[:_LONGEST], topic).replace("\0", " "),
            role=role,
            is_local=transcript.terms.privacy == "local",
            debate_id=start.debate_id,
            evidence=tuple(sources) if is_ours else (),
        )

    # A constraint is usually in the user's own words, and a report need not repeat it.
    earlier = [request.system, *[m.text for m in request.history if m.role == "user"][-_MOST_PIECES:]]
    repeated = [memory(said, piece, is_ours=False) for text in earlier for piece in _pieces(text)]
    found = [memory(said, piece, is_ours=False) for piece in _pieces(request.question)]
    if answer := (report.recommendation if report else end.answer).strip():
        found.append(memory(decided, answer))
    if report and transcript.panel:
        found += [memory(disputed, dispute.point) for dispute in report.disagreements[:5]]
        found += [memory(risk, text) for text in report.risks[:5]]
        stands = {s.turn.role: s.text for s in transcript.spoken if s.turn.stage == "opening"}
        found += [memory(argued, text, role) for role, text in stands.items()]
    return found, repeated


def _pieces(text: str) -> Iterator[str]:
    """Of a long text, such as an attached file, only the beginning and the end."""
    half = _MOST_PIECES * _LONGEST // 2
    piece = ""
    for sentence in sentences(text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}"):
        for part in (sentence[at : at + _LONGEST] for at in range(0, len(sentence), _LONGEST)):
            if piece and len(piece) + len(part) >= _LONGEST:
                yield piece
                piece = ""
            piece = f"{piece} {part}".lstrip()
    if piece:
        yield piece
