"""One small call that says how long files should be read for this question."""

import re
from dataclasses import dataclass

from innerpond.evidence.pasted import ends_of
from innerpond.library import Library
from innerpond.model import Call, CallLimits, Message, ModelError
from innerpond.prompting import fencing, prompts
from innerpond.request import Request
from innerpond.runtime.context import DebateContext
from innerpond.text import structured

LIBRARIAN = "librarian"
READING_TURN = "R"
_MOST_FILES = 4
_OPENING_CHARS = 300
_ENDS = 500  # characters at each end of a message
_MOST_SEARCHES = 5
_MOST_SEARCH_CHARS = 120
_ASKS_FOR_A_SUMMARY = re.compile(
    r"\b(?:summari[sz]e|(?:a|the|short|brief|executive) (?:summary|overview) of|tl;?dr"
    r"|(?:main|key) (?:points|takeaways))\b"
    r"|^\W*(?:summary|résume|resum[ae])|zusammenfass|总结|概括|摘要|概述|要約",
    re.IGNORECASE,
)
_RULES = (
    "You are a librarian. Do not answer the user's message. Their files are too long to read at once. "
    "Reply in JSON:\n"
    "- `searches`: up to five short keyword searches, in the files' own language and likely words: one "
    "for each thing that the answer needs to know.\n"
    "- `needs_whole`: true only if searching cannot do, and every page must be read, as for a summary, a "
    "review of the whole, or a list of all instances."
)


@dataclass(frozen=True, slots=True)
class ReadingPlan:
    """What to search for, and whether every page must be read too."""

    needs_whole: bool
    searches: tuple[str, ...] = ()


def by_rule(request: Request) -> ReadingPlan:
    """Reads every page if the user asks for a summary.

    Around pasted text, only the outermost paragraphs are likely to be the user's own words.
    """
    head, *rest = ends_of(request.question)
    own = [head[:_ENDS], head[-_ENDS:]]
    if rest:
        own = [head.strip().partition("\n\n")[0][:_ENDS], rest[0].strip().rpartition("\n\n")[2][-_ENDS:]]
    return ReadingPlan(needs_whole=any(map(_ASKS_FOR_A_SUMMARY.search, own)))


async def by_a_model(context: DebateContext, library: Library, limits: CallLimits) -> ReadingPlan:
    plan = by_rule(context.request)
    try:
        reply = await context.call(_call(context.request, library), limits)
    except ModelError:
        return plan
    found = structured.read(reply.text)
    searches = [
        structured.text(item)[:_MOST_SEARCH_CHARS] for item in structured.items(found.get("searches"))
    ]
    needs_whole = plan.needs_whole or found.get("needs_whole") is True
    return ReadingPlan(needs_whole, tuple(filter(None, searches))[:_MOST_SEARCHES])


def message_of(request: Request) -> str:
    """The user's message in short, with the one before it, on which a follow-up may lean."""
    earlier = [message.text for message in request.history if message.role == "user"]
    lines = [f"The user's earlier message: {_ends(text)}" for text in earlier[-1:]]
    return "\n".join([*lines, f"The user's message: {_ends(request.question)}"])


def _ends(text: str) -> str:
    if len(text) > 2 * _ENDS:
        text = f"{text[:_ENDS]}\n[…]\n{text[-_ENDS:]}"
    return prompts.indent(text)


def _call(request: Request, library: Library) -> Call:
    openings = [
        fencing.entry(f"{file.name} begins", passage.text[:_OPENING_CHARS])
        for file in library.files[: min(len(request.files), _MOST_FILES)]
        for passage in file.passages[:1]
    ]
    fields = {
        "searches": structured.array(structured.TEXT, 0, _MOST_SEARCHES),
        "needs_whole": structured.FLAG,
    }
    return Call(
        turn=READING_TURN,
        role=LIBRARIAN,
        messages=(
            Message("system", (_RULES,)),
            Message("user", (fencing.fenced(openings) + message_of(request),)),
        ),
        tier="small",
        max_tokens=160,
        temperature=0,
        is_routine=True,
        is_one_off=True,
        response_format=structured.response_format("reading", fields),
    )
