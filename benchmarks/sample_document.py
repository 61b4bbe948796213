"""A made-up document, too long to be read whole, for benchmarks in simulated time."""

import random

from benchmarks import virtual
from innerpond.library import Page
from innerpond_router.simulator import text

_PARAGRAPHS_A_PAGE = 5
_WORDS_A_PARAGRAPH = 100
_TOPICS = ("billing service", "move to PostgreSQL", "team", "quarter", "MySQL licence")


def library(pages: int = 40) -> virtual.InMemoryLibrary:
    """Its words are the simulated provider's and the question's, so every search finds passages."""
    rng = random.Random(0)
    written = []
    for number in range(1, pages + 1):
        paragraphs = [_paragraph(rng) for _ in range(_PARAGRAPHS_A_PAGE)]
        written.append(Page(number, "\n\n".join(paragraphs)))
    return virtual.InMemoryLibrary({"plan.pdf": written})


def _paragraph(rng: random.Random) -> str:
    return f"On the {rng.choice(_TOPICS)}. " + "".join(text.words(rng, _WORDS_A_PARAGRAPH))
