"""How often the quote check accepts retyped quotations, and falsified ones, from WiCE's pages."""

import argparse
import random
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.datasets import load_wice
from innerpond.quoting.matching import Quotable

Change = Callable[[str, random.Random], str]

_SENTENCES_PER_PAGE = 10
_LEAST_WORDS = 8
_MOST_WORDS = 60
_SPEED_CHARS = 100_000
_NEGATION = re.compile(r"(?i)\b(no|not|never|nor|none|nothing|without|cannot)\b|n['’]t")
_NAMES = ("Harlow", "Okafor", "Lindqvist", "Marchetti")


def _everywhere(pattern: str, replacement: str) -> Change:
    return lambda text, _: re.sub(pattern, replacement, text)


def _once(pattern: str, replace: Callable[[str, random.Random], str]) -> Change:
    def change(text: str, rng: random.Random) -> str:
        matches = list(re.finditer(pattern, text))
        if not matches:
            return text
        found = rng.choice(matches)
        return text[: found.start()] + replace(found[0], rng) + text[found.end() :]

    return change


def _swap(first: str, second: str) -> Change:
    return lambda text, _: text.translate(str.maketrans(first, second))


def _elide(text: str, rng: random.Random) -> str:
    """An ellipsis that hides a negation is not a true quotation, so none is made."""
    words = text.split()
    if len(words) < _LEAST_WORDS:
        return text
    start = rng.randrange(3, len(words) - 4)
    end = rng.randrange(start + 1, min(start + 8, len(words) - 2))
    if _NEGATION.search(" ".join(words[start:end])):
        return text
    return " ".join([*words[:start], rng.choice(("...", "…", "[...]", ". . .")), *words[end:]])


def _excerpt(text: str, rng: random.Random) -> str:
    words = text.split()
    start = rng.randrange(len(words) - 5)
    return " ".join(words[start : rng.randrange(start + 5, len(words) + 1)])


RETYPINGS: dict[str, Change] = {
    "spacing": _once(" ", lambda _, rng: rng.choice(("  ", "\n", "\u00a0", " \r\n"))),
    "hyphenation": _once("[a-z]{7,}", lambda word, _: f"{word[:3]}-\n{word[3:]}"),
    "hyphens as spaces": _everywhere("(?<=[a-z])-(?=[a-z])", " "),
    "dashes": _swap("-–—", "‐--"),
    "spaced dashes": _everywhere(" ?[–—] ?", " - "),
    "quote marks": _swap("\"'“”‘’", "”’''''"),
    "ligatures": _everywhere("fi", "ﬁ"),
    "case": lambda text, rng: rng.choice((text.lower(), text.upper(), text[0].swapcase() + text[1:])),
    "Unicode forms": lambda text, _: unicodedata.normalize("NFD", text),
    "full-width punctuation": _swap(",;:?!()", "，；：？！（）"),
    "emphasis": _once(r"\b[A-Za-z]{4,}\b", lambda word, _: f"**{word}**"),
    "a comma left out": _once("(?<=[a-z]), ", lambda *_: " "),
    "trailing punctuation": lambda text, rng: text.rstrip(".!?") + rng.choice(("", ",")),
    "footnote marks left out": _everywhere(r"\[\d{1,3}\]", ""),
    "[b]racketed case": lambda text, _: re.sub("^[A-Za-z]", lambda first: f"[{first[0].swapcase()}]", text),
}


def _other_digit(digit: str, rng: random.Random) -> str:
    return rng.choice("123456789".replace(digit, ""))


def _other_name(name: str, rng: random.Random) -> str:
    return rng.choice([other for other in _NAMES if other != name])


_NUMBER = r"(?<![\w.,-])\d+(?!\w|[.,]\d)"
_NAME = r"(?<= )[A-Z][a-z]{3,}\b"
FALSIFICATIONS: dict[str, Change] = {
    "a digit changed": _once("[0-9]", _other_digit),
    "a digit added": _once("[0-9]", lambda digit, _: f"{digit}0"),
    "a digit left out": _once(r"(?<=\d)\d|\d(?=\d)", lambda *_: ""),
    "a separator changed": _once(r"(?<=\d)[.,](?=\d)", lambda mark, rng: rng.choice(["", ".,".strip(mark)])),
    "a point added": _once(r"(?<=\d)(?=\d)", lambda *_: "."),
    "a minus added": _once(rf"(?<=[a-z] ){_NUMBER}", lambda number, _: f"-{number}"),
    "% added or left out": _once(rf"{_NUMBER}%?", lambda it, _: it[:-1] if it[-1] == "%" else f"{it}%"),
    "ends inside a number": _once(r"(?<=\d)[.,]?\d.*", lambda *_: ""),
    "ends before 'million'": _once(r"(?<=\d) [mb]illion.*", lambda *_: ""),
    "a name replaced": _once(_NAME, _other_name),
    "a name shortened": _once(_NAME, lambda name, _: name[:-1]),
    "a negation left out": _once(r"(?i)\b(?:not|never|no) |n['’]t\b", lambda *_: ""),
    "a negation added": _once(r"\b(?:is|was|are|were|will|has|had) (?!not)", lambda verb, _: f"{verb}not "),
    "a negation in brackets": _once(r"\b(?:is|was|are|were) (?!not)", lambda verb, _: f"{verb}[not] "),
    "a negation under an ellipsis": _once(r"(?<= )(?:not|never|no)(?= )", lambda *_: "..."),
    "begins after a negation": _once(r"^.*\b(?:not |never |un(?=[a-z]{5}))", lambda *_: ""),
}


def _retyped(text: str, rng: random.Random) -> str:
    for name in rng.sample(list(RETYPINGS), 3):
        text = RETYPINGS[name](text, rng)
    return text


def _true_quotations(sentence: str, rng: random.Random) -> Iterator[tuple[str, str]]:
    for name, change in RETYPINGS.items():
        quotation = change(sentence, rng)
        if quotation != sentence:
            yield name, quotation
    yield "three of those at once", _retyped(sentence, rng)
    yield "an excerpt between any two words, retyped", _retyped(_excerpt(sentence, rng), rng)
    quotation = _elide(sentence, rng)
    if quotation != sentence:
        yield "an ellipsis between any two words", quotation


def _false_quotations(sentence: str, page: str, rng: random.Random) -> Iterator[tuple[str, str]]:
    """A change may happen to give words that stand elsewhere on the page, and those are not false."""
    others = page.replace(sentence, "")
    for name, change in FALSIFICATIONS.items():
        quotation = change(sentence, rng)
        if quotation != sentence and len(quotation.split()) >= 4 and quotation not in others:
            yield name, quotation


def _sampled(sentences: Sequence[str], rng: random.Random) -> list[str]:
    fitting = [text for text in dict.fromkeys(sentences) if _LEAST_WORDS <= len(text.split()) <= _MOST_WORDS]
    return rng.sample(fitting, min(len(fitting), _SENTENCES_PER_PAGE))


class Tally:
    """How many quotations of each kind were accepted."""

    def __init__(self, are_true: bool, shows_mistakes: bool) -> None:
        self._are_true = are_true
        self._shows_mistakes = shows_mistakes
        self._tried: Counter[str] = Counter()
        self._accepted: Counter[str] = Counter()

    def add(self, kind: str, quotation: str, sentence: str, found: str | None) -> None:
        self._tried[kind] += 1
        self._accepted[kind] += found is not None
        if self._shows_mistakes and (found is not None) != self._are_true:
            print(f"{kind}: {quotation!r}\n  from {sentence!r}\n  gave {found!r}")

    def show(self) -> None:
        print(f"\n| {'True' if self._are_true else 'False'} quotations | Tried | Accepted | Share |")
        rows = [(kind, tried, self._accepted[kind]) for kind, tried in sorted(self._tried.items())]
        for kind, tried, accepted in [*rows, ("All", self._tried.total(), self._accepted.total())]:
            print(f"| {kind} | {tried:,} | {accepted:,} | {accepted / tried:.2%} |")


def _print_speed(text: str, rng: random.Random) -> None:
    began = time.process_time()
    source = Quotable(text)
    prepared_s = time.process_time() - began
    times = []
    for sentence in _sampled(text.splitlines(), rng):
        began = time.process_time()
        source.find(sentence)
        times.append(time.process_time() - began)
    print(f"\n100 KB: prepared in {prepared_s * 1000:.0f} ms, median search {median(times) * 1000:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quotes", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds wice/")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mistakes", action="store_true", help="print each one")
    given = parser.parse_args()
    rng = random.Random(given.seed)
    true = Tally(are_true=True, shows_mistakes=given.mistakes)
    false = Tally(are_true=False, shows_mistakes=given.mistakes)
    pages = list(dict.fromkeys("\n".join(claim.sentences) for claim in load_wice(given.data)))
    for page in pages:
        source = Quotable(page)
        for sentence in _sampled(page.split("\n"), rng):
            for kind, quotation in _true_quotations(sentence, rng):
                true.add(kind, quotation, sentence, source.find(quotation))
            for kind, quotation in _false_quotations(sentence, page, rng):
                false.add(kind, quotation, sentence, source.find(quotation))
    true.show()
    false.show()
    _print_speed("\n".join(pages)[:_SPEED_CHARS], rng)


if __name__ == "__main__":
    main()
