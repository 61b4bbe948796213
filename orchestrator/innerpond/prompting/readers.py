"""What each reader is shown of the evidence, and how it is told to use it."""

from collections.abc import Iterator
from dataclasses import dataclass

from innerpond.model import Tier, estimate_tokens
from innerpond.panels.schema import Panel
from innerpond.prompting import context_window, fencing
from innerpond.prompting.speakers import Speaker, options_of
from innerpond.runtime.view import DebateView
from innerpond.sources import Evidence

WRITER = "writer"
WRITER_TOKENS = 3000
NOTES_TOKENS = 2400
_RESULT_TOKENS = 4000
_LEAST_TOKENS = 350  # room for one passage
_LEAST_SHARE = 0.35
_LEAST_TOKENS_FOR_NOTES = 1500  # hosted readers of less are shown passages alone
_SHARE_BESIDE_NOTES = 0.4
_OPTIONS_READ_IN_FULL = 2.5  # with more, the advocates share that much among them

_HOW_TO_CITE = (
    "Rest each fact from the sources on its label, as in [S1]. Where the exact words matter, quote them in "
    "double quotation marks, followed by the label. Code checks each quotation and removes any that is not "
    "word for word, so put nothing else in quotation marks."
)
_ONLY_EXTRACTS = (
    "You are shown only extracts, so where they do not settle a point, say that it was not found, and never "
    "that the files lack it."
)
_HOW_TO_CITE_BRIEFLY = "Use the sources, and cite them as in [S1]."
MAY_SEARCH = "To have the files searched for later turns, end with <search>a few words</search>."


@dataclass(frozen=True, slots=True)
class Reader:
    """Whoever a prompt is for, and how many tokens of each kind of evidence it has room for."""

    key: str
    passage_tokens: int
    result_tokens: int
    reads_notes: bool


def of_speaker(view: DebateView, panel: Panel, speaker: Speaker, share: float) -> Reader:
    tokens = speaker.stage.passage_tokens
    if speaker.option:
        tokens = int(tokens * min(1, _OPTIONS_READ_IN_FULL / len(options_of(view))))
    share = max(share, _LEAST_SHARE) * panel.profile.reading_share
    return _reader(view, key_of(speaker), tokens, share, panel.roles[speaker.role].tier)


def key_of(speaker: Speaker) -> str:
    return "/".join((speaker.stage.name, speaker.role, speaker.option, speaker.model)).rstrip("/")


def of_writer(view: DebateView, panel: Panel, share: float) -> Reader:
    _, role = panel.reporter
    share = max(share, _LEAST_SHARE) * panel.profile.reading_share
    return _reader(view, WRITER, WRITER_TOKENS, share, role.tier)


def of_direct_answer(view: DebateView, tier: Tier, share: float = 1) -> Reader:
    return _reader(view, WRITER, WRITER_TOKENS, share, tier)


def shown(view: DebateView, reader: Reader) -> str:
    """The fenced evidence that comes before a reader's task. Files read whole are in the question."""
    evidence = view.evidence
    entries = []
    if evidence.notes and reader.reads_notes:
        entries.append(fencing.entry("An assistant's notes on the whole, not to be quoted", evidence.notes))
    if evidence.is_searched and view.is_forecast:
        entries.append("word " * (reader.passage_tokens * 18 // 25))  # as `estimate_tokens` counts
    elif evidence.is_searched:
        entries += _passages(evidence, reader)
    return fencing.fenced([*entries, *_results(view, reader)])


def how_to_cite(view: DebateView, is_brief: bool = False) -> list[str]:
    evidence = view.evidence
    if not (evidence.files or evidence.sources):
        return []
    if is_brief:
        return [_HOW_TO_CITE_BRIEFLY]
    return [_HOW_TO_CITE, _ONLY_EXTRACTS] if evidence.method == "searched" else [_HOW_TO_CITE]


def _reader(view: DebateView, key: str, tokens: int, share: float, tier: Tier) -> Reader:
    evidence = view.evidence
    if not (evidence.is_searched or evidence.tool_uses):
        return Reader(key, 0, 0, reads_notes=False)
    room = max(context_window.room(view, tier, "", 0), 0) // 3
    notes_fit = bool(evidence.notes) and estimate_tokens(evidence.notes) <= 1.5 * room
    reads_notes = notes_fit and (tokens >= _LEAST_TOKENS_FOR_NOTES or tier == "small")
    if reads_notes:
        tokens = int(tokens * _SHARE_BESIDE_NOTES)
    passage_tokens = min(max(int(tokens * share), _LEAST_TOKENS), room)
    return Reader(key, passage_tokens, min(int(_RESULT_TOKENS * share), room), reads_notes)


def _passages(evidence: Evidence, reader: Reader) -> list[str]:
    kept = []
    tokens = reader.passage_tokens
    for label in evidence.readings.get(reader.key, ()):
        source = evidence.sources[label]
        tokens -= fencing.size(source.text)
        if tokens < 0:
            break
        kept.append(source)
    return fencing.passages(kept)


def _results(view: DebateView, reader: Reader) -> Iterator[str]:
    """The tool results that fit: the reader's own, then those that turns cited, the newest first."""
    evidence = view.evidence
    if not evidence.tool_uses:
        return
    cited = {cite.label for finished in view.spoken for cite in finished.cites}
    uses = list(reversed(evidence.tool_uses))
    uses.sort(key=lambda use: (use.reader != reader.key, use.label not in cited))
    tokens = reader.result_tokens
    for entry in dict.fromkeys(fencing.result(use, evidence.sources.get(use.label)) for use in uses):
        if tokens == reader.result_tokens:  # the first is cut to fit, since it may be the one asked for
            entry = _cut(entry, tokens)
        if estimate_tokens(entry) <= tokens:
            tokens -= estimate_tokens(entry)
            yield entry


def _cut(entry: str, tokens: int) -> str:
    size = estimate_tokens(entry)
    if size <= tokens:
        return entry
    return entry[: int(0.9 * len(entry) * tokens / size)] + "…\n\n"
