"""What the files are searched for, on behalf of each reader."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from innerpond.events import TurnFinished
from innerpond.evidence.pasted import ends_of
from innerpond.model import estimate_tokens
from innerpond.prompting.speakers import Speaker, framing_of
from innerpond.request import Request
from innerpond.runtime.view import DebateView

_MOST_CHARS = 1500
_MOST_OF_A_KIND = 5
_SHORT_TOKENS = 25  # of a follow-up, which may not name its subject
_LONG_TOKENS = 60
_QUESTION = re.compile(r"[^\n?？؟]*[?？؟]")
_SENTENCE_BREAK = re.compile(r"(?<=[a-z]{3}[.!])\s+(?=[A-Z])|[。！]")


class Query(NamedTuple):
    """Words to search for, and how much their results count beside the others'."""

    text: str
    weight: float


def on_the_question(view: DebateView) -> list[Query]:
    """A long question finds passages that touch on all of it, so the librarian's searches count for more."""
    queries = _asked(view.request)
    searches = view.evidence.searches
    if searches and estimate_tokens(queries[0].text) > _LONG_TOKENS:
        return [Query(text, weight * 0.4) for text, weight in queries] + _each(searches, 1)
    return queries + _each(searches, 0.5)


def for_speaker(view: DebateView, speaker: Speaker) -> list[Query]:
    """An advocate looks into its own option, and a later speaker into what the others have claimed."""
    queries = on_the_question(view)
    question = queries[0]
    said = [finished for finished in view.spoken if finished.turn.round]
    if said and speaker.stage.reply_format != "answer":
        queries = [Query(text, weight / 3) for text, weight in queries]
        rivals = [
            finished for finished in said if not speaker.option or finished.turn.option != speaker.option
        ]
        own = [finished for finished in said if finished not in rivals] or said
        queries += _each((finished.text for finished in reversed(rivals)), 0.6)
        queries += _searches_of(own, 1.2)
    if speaker.option:
        queries.append(Query(f"{speaker.option}\n{question.text}", question.weight))
        queries.append(Query(speaker.option, 0.7))
    else:
        framing = framing_of(view)
        queries += _each(framing.missing_facts, 0.35) + _each(framing.criteria + framing.options, 0.25)
    return queries


def for_writer(view: DebateView) -> list[Query]:
    return (
        on_the_question(view) + _searches_of(view.spoken, 0.5) + _each(framing_of(view).missing_facts, 0.25)
    )


def _asked(request: Request) -> list[Query]:
    queries = _in_message(request.question)
    earlier = [message.text for message in request.history if message.role == "user"]
    if earlier and estimate_tokens(request.question) <= _SHORT_TOKENS:
        queries += [Query(text, weight * 0.4) for text, weight in _in_message(earlier[-1])]
    return queries


def _in_message(message: str) -> list[Query]:
    """Around pasted text, only the first or the last paragraph is likely to be the user's own."""
    ends = ends_of(message)
    if len(ends) == 1 and len(message) <= _MOST_CHARS:
        return [Query(message, 1)]
    head = ends[0][:_MOST_CHARS].strip()
    tail = ends[-1][-_MOST_CHARS:].strip()
    outermost = [head.partition("\n\n")[0], tail.rpartition("\n\n")[2]]
    questions = _QUESTION.findall(outermost[0]) + _QUESTION.findall(outermost[1])
    if not questions:
        questions = _QUESTION.findall(head) + _QUESTION.findall(tail)
    asks = [_SENTENCE_BREAK.split(question)[-1] for question in questions]
    if asks:
        return _each(asks, 1) + _each(outermost, 0.3)
    # An order to the panel is likely to be the shorter of the two.
    shorter, longer = sorted(outermost, key=len)
    return [Query(shorter, 1), Query(longer, 0.6)]


def _searches_of(turns: Iterable[TurnFinished], weight: float) -> list[Query]:
    searches = [search for finished in turns for search in finished.searches]
    return _each(reversed(searches), weight)


def _each(texts: Iterable[str], weight: float) -> list[Query]:
    return [Query(text[:_MOST_CHARS], weight) for text in list(dict.fromkeys(texts))[:_MOST_OF_A_KIND]]
