"""What whole default debates read of a long file, and what they send. The models are simulated."""

import argparse
import json
import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from statistics import mean

from benchmarks import tiers, virtual
from benchmarks.datasets import Span, load_wice, load_xquad, xquad_languages
from innerpond.events import CallFinished, Event
from innerpond.evidence.pasted import pasted_files
from innerpond.library import Page
from innerpond.model import Terms, estimate_tokens, prompt_tokens
from innerpond.panels.library import load_panels
from innerpond.request import Request
from innerpond.respond import respond
from innerpond.runtime.context import DebateContext
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import Behaviour, Body, SimulatedProvider

DECIDE = load_panels()["decide"]
_TERMS = Terms(Decimal("0.5"), deadline_s=300)
_QUESTION = "Should we rely on these reports for our exhibition on the history of rail travel?"
_OPTIONS = ("Rely on them", "Check them first", "Commission new research", "Drop the exhibition")


@dataclass(frozen=True)
class Debated:
    """One debate, and the calls that it made."""

    context: DebateContext
    calls: list[CallFinished]

    @property
    def hosted_tokens(self) -> int:
        """By InnerPond's own estimate, which is above what common tokenizers count."""
        return sum(prompt_tokens(call.input) for call in self.calls if call.receipt.tier != "small")

    def passages_in(self, call: CallFinished) -> list[str]:
        prompt = " ".join(" ".join(message.text for message in call.input).split())
        sources = self.context.transcript.evidence.sources.values()
        return [source.text for source in sources if " ".join(source.text.split()) in prompt]


async def debate(
    request: Request, library: virtual.InMemoryLibrary, options: int = 2, tokens: int = 100
) -> Debated:
    """Each reply is filler of so many tokens, so no model helps the search."""

    def behave(body: Body) -> Behaviour:
        if body.get("response_format", {}).get("json_schema", {}).get("name") == "brief":
            return Behaviour(text=json.dumps({"options": _OPTIONS[:options]}))
        return Behaviour(tokens=tokens, tokens_per_s=200)

    endpoints = [replace(endpoint, context_window=128_000) for endpoint in tiers.endpoints()]
    transport = virtual.DirectTransport(SimulatedProvider(behave), tokens_per_chunk=200)
    log: list[Event] = []
    session = Session(Router(endpoints, transport, rng=random.Random(0)), _TERMS)
    context = DebateContext(request, session, log.append, library=library)
    context.transcript.panel = DECIDE
    context.record(await respond(context, "large"))
    return Debated(context, [event for event in log if isinstance(event, CallFinished)])


def _reached(text: str, answer: Span, passages: Iterable[str]) -> bool:
    """Whether every character of the answer, at its own place, is in one of the passages."""
    unread = set(range(*answer))
    for passage in passages:
        start = text.find(passage, max(answer[0] - len(passage), 0), answer[1] + len(passage))
        if start >= 0:
            unread -= set(range(start, start + len(passage)))
    return not unread


async def _xquad(data: Path, language: str, is_pasted: bool, most: int) -> str:
    text, questions = load_xquad(data, language)
    library = virtual.InMemoryLibrary({"xquad.txt": [Page(None, text)]})
    by_speakers = []
    by_the_writer = []
    most_tokens = 0
    for question, answer in random.Random(0).sample(questions, min(most, len(questions))):
        request = Request(question, files=library.attachments)
        kept = []
        if is_pasted:
            request = Request(f"{question}\n\n{text}")
            [page] = pasted_files(request, DECIDE).values()
            library = virtual.InMemoryLibrary({"pasted text": [page]})
            kept = request.question[len(question) + 2 :].split(page.text)  # in every prompt
        debated = await debate(request, library)
        read = {call.receipt.role: kept.copy() for call in debated.calls}
        for call in debated.calls:
            passages = debated.passages_in(call)
            read[call.receipt.role] += passages
            most_tokens = max(most_tokens, sum(map(estimate_tokens, [*passages, *kept])))
        by_the_writer.append(_reached(text, answer, read.pop("summarizer")))
        by_speakers.append(_reached(text, answer, [passage for shown in read.values() for passage in shown]))
    form = "pasted" if is_pasted else "a file"
    shares = f"{mean(by_speakers):.1%} | {mean(by_the_writer):.1%}"
    return f"| {language}, {form} | {len(by_speakers)} | {shares} | {most_tokens:,} |"


async def _hosted_tokens(data: Path, size: int, options: int) -> str:
    pages = "\n\n".join("\n".join(claim.sentences) for claim in load_wice(data))
    library = virtual.InMemoryLibrary(
        {"reports.txt": [Page(None, pages.encode()[:size].decode(errors="ignore"))]}
    )
    debated = await debate(Request(_QUESTION, files=library.attachments), library, options, tokens=10_000)
    transcript = debated.context.transcript
    read = sum(estimate_tokens(source.text) for source in transcript.evidence.sources.values())
    cost = f"${transcript.cost_usd:.3f}"
    return f"| {size // 1000:,} KB | {options} | {debated.hosted_tokens:,} | {read:,} | {cost} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reading", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds xquad/ and wice/")
    parser.add_argument("--questions", type=int, default=10_000, help="the most for each row")
    given = parser.parse_args()
    print("Size, options, prompt tokens to hosted tiers, tokens read, cost. Every reply runs to its limit.")
    for size in (160_000, 1_600_000):
        for options in (2, 4):
            print(virtual.run(_hosted_tokens(given.data, size, options)), flush=True)
    print("\nXQuAD, questions, reaches a speaker, reaches the writer, most tokens of it in a prompt")
    for is_pasted in (False, True):
        for language in xquad_languages(given.data):
            print(virtual.run(_xquad(given.data, language, is_pasted, given.questions)), flush=True)


if __name__ == "__main__":
    main()
