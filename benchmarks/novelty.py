"""How well the similarity behind the novelty score finds "this point was already made", on ArgKP."""

import argparse
import csv
import statistics
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from innerpond.text.points import SAME_POINT, Points
from innerpond.text.similarity import NgramIndex

TARGET_PRECISION = 0.8


def read(folder: Path, name: str) -> list[dict[str, str]]:
    with (folder / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def score_pairs(folder: Path, split: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each topic is scored knowing only its own texts, as a debate is."""
    topics: dict[str, tuple[dict[str, str], dict[str, str]]] = defaultdict(lambda: ({}, {}))
    for row in read(folder, f"arguments_{split}"):
        topics[row["topic"]][0][row["arg_id"]] = row["argument"]
    for row in read(folder, f"key_points_{split}"):
        topics[row["topic"]][1][row["key_point_id"]] = row["key_point"]
    scores: dict[tuple[str, str], float] = {}
    for topic, (arguments, key_points) in topics.items():
        index = NgramIndex(topic)
        index.add(list(arguments.values()))
        for key_point, similarities in zip(key_points, index.compare(list(key_points.values())), strict=True):
            scores |= {(a, key_point): s for a, s in zip(arguments, similarities, strict=True)}
    labels = read(folder, f"labels_{split}")
    found = [scores[row["arg_id"], row["key_point_id"]] for row in labels]
    return np.array(found), np.array([row["label"] == "1" for row in labels])


def auc(scores: NDArray[np.float64], matches: NDArray[np.bool_]) -> float:
    others = np.sort(scores[~matches])
    below = np.searchsorted(others, scores[matches], "left") + np.searchsorted(
        others, scores[matches], "right"
    )
    return float(below.mean() / 2 / len(others))


def turn_ms(folder: Path) -> float:
    """Scoring and recording the twentieth turn of about 150 words."""
    rows = read(folder, "arguments_dev")
    turns = [". ".join(row["argument"] for row in rows[at : at + 8]) for at in range(0, 160, 8)]
    times = []
    for _ in range(50):
        points = Points(rows[0]["topic"])
        for number, text in enumerate(turns):
            began = time.perf_counter()
            points.add(f"T{number}", "speaker", 1, text)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.novelty", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds argkp/")
    folder = parser.parse_args().data / "argkp"
    scores, matches = score_pairs(folder, "train")
    threshold = next(t / 100 for t in range(1, 100) if matches[scores >= t / 100].mean() >= TARGET_PRECISION)
    print(f"On train, precision reaches {TARGET_PRECISION} at {threshold}; {SAME_POINT} is shipped.")
    for split in ("train", "dev"):
        scores, matches = score_pairs(folder, split)
        flagged = scores >= SAME_POINT
        precision, recall = matches[flagged].mean(), flagged[matches].mean()
        print(f"{split}: AUC {auc(scores, matches):.3f}, precision {precision:.2f}, recall {recall:.2f}")
    print(f"One turn: {turn_ms(folder):.2f} ms (median)")


if __name__ == "__main__":
    main()
