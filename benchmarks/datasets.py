"""Reads the public data sets that several benchmarks use: ArgKP, XQuAD and WiCE."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

Span = tuple[int, int]  # where a stretch of a text starts and ends


@dataclass(frozen=True)
class Claim:
    """A claim from Wikipedia, with the web page that it cites."""

    text: str
    sentences: list[str]  # of the page
    supports: list[list[int]]  # each is a set of sentences that an annotator found enough


def load_xquad(data: Path, language: str) -> tuple[str, list[tuple[str, Span]]]:
    """All the paragraphs as one file, and each question with its answer's span in that."""
    articles = json.loads((data / "xquad" / f"xquad.{language}.json").read_bytes())["data"]
    text = ""
    questions = []
    for article in articles:
        for paragraph in article["paragraphs"]:
            for asked in paragraph["qas"]:
                answer = asked["answers"][0]
                start = len(text) + answer["answer_start"]
                questions.append((asked["question"], (start, start + len(answer["text"]))))
            text += paragraph["context"] + "\n\n"
    return text, questions


def xquad_languages(data: Path) -> list[str]:
    return sorted(path.name.split(".")[1] for path in (data / "xquad").glob("xquad.*.json"))


def load_wice(data: Path) -> list[Claim]:
    claims = []
    for line in (data / "wice" / "dev.jsonl").read_bytes().splitlines():
        row = json.loads(line)
        supports = [support for support in row["supporting_sentences"] if support]
        claims.append(Claim(row["claim"], row["evidence"], supports))
    return claims


def load_argkp(folder: Path, name: str) -> list[dict[str, str]]:
    """The rows of one of its tables, such as `arguments_dev`."""
    with (folder / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
