"""A long document, and debates over it in simulated time."""

import json
import random
import re
from dataclasses import replace

from benchmarks.virtual import InMemoryLibrary
from innerpond.events import AnswerText, CallFinished, DebateStarted, TurnText
from innerpond.evidence.pasted import pasted_files
from innerpond.library import Page
from innerpond.model import Terms
from innerpond.request import Request
from innerpond.respond import respond
from innerpond.runtime.context import DebateContext
from innerpond_router.simulator import text as filler
from tests.harness import prompt
from tests.routing.world import DECIDE, USUAL, World, endpoint

QUESTION = "Should we renew the warehouse lease, given its termination fee?"
FEE = "The termination fee for the warehouse lease is 48,500 euros, payable within thirty days."
SUBLET = "Subletting needs the written consent of Harbour Estates, which may not be withheld unreasonably."
PURCHASE = "An option to purchase the freehold lapses on 30 June 2029."
FLOODS = "Insurers excluded basement flooding after the storm of 2024."
COMMON_WORDS = "It is the one of its own to be with, for an end."
ROOMY = tuple(endpoint(name, context_window=128_000) for name in ("s1", "m1", "l1"))
OPTIONS = ["Renew, with subletting", "Purchase the freehold"]


def pages(count=60, facts=None):
    """About 2,700 characters each."""
    rng = random.Random(0)
    facts = {17: FEE, 31: SUBLET, 44: PURCHASE, 52: FLOODS} if facts is None else facts
    made = []
    for number in range(1, count + 1):
        paragraphs = [f"{''.join(filler.words(rng, 85))} {COMMON_WORDS}" for _ in range(6)]
        paragraphs[3] += f" {facts.get(number, '')}"
        made.append(Page(number, "\n\n".join(paragraphs)))
    return made


def label_of(fact, text):
    """Under which a prompt shows it, or None."""
    before, found, _ = text.partition(fact)
    return re.findall(r"^\[(S\d+)]", before, re.MULTILINE)[-1] if found else None


def role_in(body):
    text = prompt(body)
    if body.get("response_format", {}).get("json_schema"):
        return body["response_format"]["json_schema"]["name"]
    marks = {
        "You take notes": "reader",
        "Think it through yourself": "writer",
        "Choose one course of action": "writer",
        "Write the reply to the user": "drafter",
        "Answer your rivals": "rebuttal",
        "You defend this option": "advocate",
    }
    return next((role for mark, role in marks.items() if mark in text), "other")


class Stage(World):
    """Each line is a text, JSON or a behaviour, or a function of the prompt that gives one."""

    def __init__(self, *endpoints, **lines):
        super().__init__(*(endpoints or ROOMY))
        self.lines = {
            "brief": {"options": OPTIONS},
            "reading": {"searches": [], "needs_whole": False},
        } | lines
        self.bodies = []
        self.behave = self._speak

    def _speak(self, body):
        self.bodies.append(body)
        line = self.lines.get(role_in(body), USUAL)
        line = line(prompt(body)) if callable(line) else line
        if isinstance(line, dict):
            line = json.dumps(line)
        return replace(USUAL, text=line) if isinstance(line, str) else line

    def prompts(self, role=None):
        return [prompt(body) for body in self.bodies if role in (None, role_in(body))]

    async def run(self, request=None, files=None, panel=DECIDE, toolbox=None, tier="large", **terms):
        request = request or Request(QUESTION)
        files = {"lease.pdf": pages()} if files is None else files
        library = InMemoryLibrary(
            files | {name: [page] for name, page in pasted_files(request, panel).items()}
        )
        request = replace(request, files=library.attachments[: len(files)])
        self.log = []
        context = DebateContext(
            request, self.session(**terms), self.log.append, library=library, toolbox=toolbox
        )
        context.record(DebateStarted("id", request, Terms(1, 1), "debate", panel, None))
        context.record(await respond(context, tier))
        return context.transcript

    @property
    def streamed_answer(self):
        return "".join(event.text for event in self.log if isinstance(event, AnswerText))

    @property
    def all_that_was_shown(self):
        shown = [event for event in self.log if not isinstance(event, CallFinished)]
        turn_texts = "".join(event.text for event in shown if isinstance(event, TurnText))
        return "\n".join([repr(shown), turn_texts, self.streamed_answer, *self.prompts()])
