"""Takes long pasted text out of a conversation, so that it can be searched as a file is."""

import re
from dataclasses import dataclass, replace

from innerpond.library import Page
from innerpond.model import estimate_tokens
from innerpond.panels.schema import Panel
from innerpond.request import Attachment, Request

_LONGEST_WHOLE = 5000  # tokens of one message
_KEPT_TOKENS = 400  # at each end, where the question may be
_GAP = "\n\n[… The rest is in the sources, as “{}” …]\n\n"
_GAP_PATTERN = re.compile(r"\n\n\[… The rest is in the sources, as “.*?” …\]\n\n")
_BREAKS = (r"\n\s*\n", r"\n", r"[.?!] |[。？！]", r" ")  # the best first


@dataclass(frozen=True, slots=True)
class _Pasted:
    """One long message, in three."""

    name: str
    head: str
    middle: str
    tail: str

    @property
    def shortened(self) -> str:
        return self.head.rstrip() + _GAP.format(self.name) + self.tail.lstrip()


def pasted_files(request: Request, panel: Panel | None) -> dict[str, Page]:
    """The pasted texts by name, in the order in which they follow the request's files in a library."""
    return {pasted.name: Page(None, pasted.middle) for pasted in _long_messages(request, panel).values()}


def without_pasted(request: Request, panel: Panel | None) -> Request:
    """The long messages keep their two ends, and the rest of each becomes one of the request's files."""
    long = _long_messages(request, panel)
    if not long:
        return request
    history = tuple(
        replace(earlier, text=long[index].shortened) if index in long else earlier
        for index, earlier in enumerate(request.history)
    )
    question = long[len(history)].shortened if len(history) in long else request.question
    files = (*request.files, *(Attachment("", pasted.name) for pasted in long.values()))
    return replace(request, question=question, history=history, files=files)


def ends_of(message: str) -> list[str]:
    """The text on each side of what was taken out, or the whole message if nothing was."""
    return _GAP_PATTERN.split(message, maxsplit=1)


def _long_messages(request: Request, panel: Panel | None) -> dict[int, _Pasted]:
    """The messages to shorten, by their index in the history. The question has the next index."""
    long: dict[int, _Pasted] = {}
    if panel is None or not panel.protocol.searches:
        return long
    texts = [earlier.text if earlier.role == "user" else "" for earlier in request.history]
    for index, text in enumerate([*texts, request.question]):
        if len(text) > _LONGEST_WHOLE // 2 and estimate_tokens(text) > _LONGEST_WHOLE:
            name = f"pasted text {len(long) + 1}" if long else "pasted text"
            long[index] = _in_three(name, text)
    return long


def _in_three(name: str, text: str) -> _Pasted:
    head = text[: _chars_kept(text[: _KEPT_TOKENS * 4])]
    tail = text[-_chars_kept(text[-_KEPT_TOKENS * 4 :]) :]
    # Each is cut in its inner half, since the best break may come between a greeting and the question.
    half = len(head) // 2
    head_breaks = _breaks(head[half:])
    if head_breaks:
        head = head[: half + head_breaks[-1]]
    tail_breaks = _breaks(tail[: len(tail.rstrip()) // 2])
    if tail_breaks:
        tail = tail[tail_breaks[0] :]
    return _Pasted(name, head, text[len(head) : len(text) - len(tail)], tail)


def _chars_kept(sample: str) -> int:
    return len(sample) * _KEPT_TOKENS // max(estimate_tokens(sample), _KEPT_TOKENS)


def _breaks(text: str) -> list[int]:
    """The places where the text could be cut, at the best kind of break that it has."""
    for pattern in _BREAKS:
        places = [found.end() for found in re.finditer(pattern, text)]
        if places:
            return places
    return []
