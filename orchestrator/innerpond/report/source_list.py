"""The list of cited sources that code puts after an answer."""

import re

from innerpond.prompting import answering
from innerpond.prompting.lengths import LEAST_ANSWER_TOKENS
from innerpond.request import Request
from innerpond.sources import Evidence, Source, cited_sources
from innerpond.text.language import language_of

_WORDS = {"en": ("Sources:", "{}, page {}", "the tool {}"), "zh": ("来源：", "{}，第 {} 页", "工具 {}")}
_OPENING_CHARS = 60
_MARKUP = re.compile(r"[\[\]<>*`|#\\~]|(?<![^\W_])_|://")


def is_wanted(request: Request) -> bool:
    has_room = (request.max_tokens or LEAST_ANSWER_TOKENS) >= LEAST_ANSWER_TOKENS
    return has_room and not answering.sets_the_form(request)


def source_list(request: Request, evidence: Evidence, answer: str) -> str:
    """The list, after a blank line. Empty if the answer cites nothing, or the caller set its form."""
    if not evidence.sources:
        return ""
    labels = [label for label in cited_sources(answer) if label in evidence.sources]
    if not (labels and is_wanted(request)):
        return ""
    heading, on_page, from_tool = _WORDS.get(language_of(request.question), _WORDS["en"])
    labels_by_origin: dict[str, list[str]] = {}
    for label in sorted(labels, key=lambda label: int(label[1:])):
        source = evidence.sources[label]
        if source.page:
            origin = on_page.format(_name(source.file), source.page)
        elif source.tool:
            origin = f"{from_tool.format(source.tool)}: {_opening(source)}"
        else:
            origin = f"{_name(source.file)}: {_opening(source)}"
        labels_by_origin.setdefault(origin, []).append(f"[{label}]")
    lines = [f"- {' '.join(cited)} {origin}" for origin, cited in labels_by_origin.items()]
    return "\n".join([f"\n\n{heading}", *lines])


def _name(file: str) -> str:
    name = " ".join(file.split())
    return f"`{name.replace('`', '')}`" if _MARKUP.search(name) else name


def _opening(source: Source) -> str:
    """The first words of a source that has no page. Markup is shown as code, so it cannot be a link."""
    words = " ".join(source.text[: 4 * _OPENING_CHARS].replace("`", "").split())
    if len(words) > _OPENING_CHARS:
        words = (words[:_OPENING_CHARS].rpartition(" ")[0] or words[:_OPENING_CHARS]) + "…"
    return f"`{words}`" if _MARKUP.search(words) else words
