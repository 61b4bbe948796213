"""What a debate cited, and how much of its files it read."""

from typing import Any

from innerpond.model import estimate_tokens
from innerpond.sources import Evidence, Source
from innerpond.transcript import Transcript, is_conclusion


def sources(transcript: Transcript) -> list[dict[str, Any]]:
    """Those that the answer cites, and then any others that the turns do."""
    known = transcript.evidence.sources
    turns = sorted(transcript.finished, key=lambda finished: not is_conclusion(finished.turn))
    quotes: dict[str, str] = {}
    for finished in turns:
        for cite in finished.cites:
            if cite.label in known and not quotes.get(cite.label):
                quotes[cite.label] = cite.quote
    return [_source(known[label], quote) for label, quote in quotes.items()]


def reading(evidence: Evidence) -> dict[str, Any] | None:
    """In estimated tokens. A passage counts once, however many prompts it was in."""
    if not evidence.files:
        return None
    noted = set(evidence.noted)
    passages = [source for source in evidence.sources.values() if source.place and source.place not in noted]
    tokens = sum(file.tokens for file in evidence.files)
    tokens_read = evidence.noted_tokens + sum(estimate_tokens(source.text) for source in passages)
    return {
        "method": evidence.method,
        "files": [file.name for file in evidence.files],
        "tokens": tokens,
        "tokens_read": tokens if evidence.method == "whole" else tokens_read,
    }


def _source(source: Source, quote: str) -> dict[str, Any]:
    origin = {"tool": source.tool} if source.tool else {"file": source.file, "page": source.page}
    return {"id": source.label, **origin, "quote": quote or source.text.strip()}
