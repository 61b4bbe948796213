"""How often a search of a file finds the passages that are needed, on XQuAD and WiCE."""

import argparse
import math
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import mean, median

from benchmarks.datasets import Claim, Span, load_wice, load_xquad, xquad_languages
from innerpond.evidence.passages import split
from innerpond.evidence.search import IndexedFile, PassageIndex
from innerpond.library import FileText, Page
from innerpond.model import estimate_tokens

BUDGETS = (700, 1400, 3000)
_MOST_RESULTS = 200
_SPEED_BYTES = 1_600_000

Ranker = Callable[[str], list[int]]


class Bm25:
    """The baseline: Okapi BM25 with k1 = 1.2 and b = 0.75, on lower-case words and on pairs of Han."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._postings = defaultdict(list)
        self._lengths = []
        for row, text in enumerate(texts):
            words = self._words(text)
            self._lengths.append(len(words))
            for word, count in Counter(words).items():
                self._postings[word].append((row, count))
        self._mean_length = mean(self._lengths)

    def rank(self, query: str) -> list[int]:
        scores: dict[int, float] = defaultdict(float)
        for word in self._words(query):
            postings = self._postings[word]
            idf = math.log(1 + (len(self._lengths) - len(postings) + 0.5) / (len(postings) + 0.5))
            for row, count in postings:
                length_norm = 0.25 + 0.75 * self._lengths[row] / self._mean_length
                scores[row] += idf * count * 2.2 / (count + 1.2 * length_norm)
        return sorted(scores, key=lambda row: (-scores[row], row))[:_MOST_RESULTS]

    @staticmethod
    def _words(text: str) -> list[str]:
        words = re.findall(r"[^\W\u3400-\u9fff]+", text.lower())
        for run in re.findall("[\u3400-\u9fff]+", text):
            words += [first + second for first, second in pairwise(run)] or [run]
        return words


class SearchableFile:
    """One file's passages, with both ways of ranking them."""

    def __init__(self, text: str) -> None:
        passages = split([Page(None, text)])
        self._tokens = [estimate_tokens(passage.text) for passage in passages]
        self._spans = list(pairwise(accumulate((len(passage.text) for passage in passages), initial=0)))
        self._index = PassageIndex([IndexedFile.of(FileText("file.txt", passages))])
        baseline = Bm25([f"{passage.heading} {passage.text}" for passage in passages])
        self.rankers: dict[str, Ranker] = {"InnerPond": self._rank, "BM25": baseline.rank}

    def read(self, ranked: Sequence[int], budget: int) -> list[Span]:
        """The results up to the first that does not fit. Those that touch are joined."""
        totals = accumulate(self._tokens[row] for row in ranked)
        rows = [row for row, total in zip(ranked, totals, strict=True) if total <= budget]
        spans: list[Span] = []
        for start, end in sorted(self._spans[row] for row in rows):
            if spans and spans[-1][1] == start:
                start, _ = spans.pop()
            spans.append((start, end))
        return spans

    def _rank(self, query: str) -> list[int]:
        return [place.passage for place in self._index.search(query, _MOST_RESULTS)]


def _holds(read: Sequence[Span], wanted: Span) -> bool:
    return any(start <= wanted[0] and wanted[1] <= end for start, end in read)


def xquad_recall(data: Path, language: str) -> dict[str, list[float]]:
    """For each ranker and budget, the share of questions whose whole answer is read."""
    text, questions = load_xquad(data, language)
    file = SearchableFile(text)
    recalls = {}
    for name, rank in file.rankers.items():
        results = [(rank(question), answer) for question, answer in questions]
        recalls[name] = [
            mean(_holds(file.read(ranked, budget), answer) for ranked, answer in results)
            for budget in BUDGETS
        ]
    return recalls


def wice_recall(claims: Sequence[Claim], as_one_file: bool) -> dict[str, list[float]]:
    """For each ranker and budget, the mean share that is read of a claim's best-covered supporting set."""
    pages = ["\n".join(claim.sentences) + "\n\n" for claim in claims]
    everything = SearchableFile("".join(pages)) if as_one_file else None
    offsets = accumulate(map(len, pages), initial=0)
    shares: dict[str, list[list[float]]] = defaultdict(list)
    for claim, page, offset in zip(claims, pages, offsets, strict=False):
        if not claim.supports:
            continue
        file = everything or SearchableFile(page)
        lengths = (len(sentence) + 1 for sentence in claim.sentences)
        starts = accumulate(lengths, initial=offset if as_one_file else 0)
        sentences = [(start, end - 1) for start, end in pairwise(starts)]
        for name, rank in file.rankers.items():
            ranked = rank(claim.text)
            reads = [file.read(ranked, budget) for budget in BUDGETS]
            shares[name].append([_best_share(read, claim, sentences) for read in reads])
    return {name: [mean(column) for column in zip(*rows, strict=True)] for name, rows in shares.items()}


def _best_share(read: Sequence[Span], claim: Claim, sentences: Sequence[Span]) -> float:
    return max(mean(_holds(read, sentences[at]) for at in support) for support in claim.supports)


def _print_speed(name: str, text: str, queries: Sequence[str], seed: int) -> None:
    """Processor time. A text that is too short is repeated."""
    data = text.encode()
    text = (data * (1 + _SPEED_BYTES // len(data)))[:_SPEED_BYTES].decode(errors="ignore")
    began = time.process_time()
    passages = split([Page(None, text)])
    was_split = time.process_time()
    index = PassageIndex([IndexedFile.of(FileText("file.txt", passages))])
    was_indexed = time.process_time()
    times = []
    for query in random.Random(seed).sample(queries, 100):
        asked = time.process_time()
        index.search(query, 20)
        times.append(time.process_time() - asked)
    print(
        f"| {name} | {len(passages):,} | {was_split - began:.2f} s | {was_indexed - was_split:.2f} s "
        f"| {median(times) * 1000:.1f} ms |"
    )


def _print_recalls(title: str, recalls: dict[str, list[float]]) -> None:
    for name, shares in recalls.items():
        print(f"| {title} | {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.retrieval", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds xquad/ and wice/")
    parser.add_argument("--seed", type=int, default=0, help="picks the queries that are timed")
    given = parser.parse_args()
    languages = xquad_languages(given.data)
    claims = load_wice(given.data)

    print(f"Recall within {BUDGETS} tokens")
    for language in languages:
        _print_recalls(f"XQuAD, {language}", xquad_recall(given.data, language))
    _print_recalls("WiCE, the claim's own page", wice_recall(claims, as_one_file=False))
    _print_recalls("WiCE, all pages as one file", wice_recall(claims, as_one_file=True))

    print("\nOn 1.6 MB: passages, splitting, indexing, and the median search")
    for language in languages:
        text, questions = load_xquad(given.data, language)
        _print_speed(f"XQuAD, {language}", text, [question for question, _ in questions], given.seed)
    pages = "\n\n".join("\n".join(claim.sentences) for claim in claims)
    _print_speed("WiCE", pages, [claim.text for claim in claims], given.seed)


if __name__ == "__main__":
    main()
