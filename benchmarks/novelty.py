"""How well the similarity behind the novelty score finds "this point was already made", on ArgKP."""

import argparse
import statistics
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.datasets import load_argkp
from innerpond.text.points import SAME_POINT, Points
from innerpond.text.similarity import NgramIndex

TARGET_PRECISION = 0.8


def score_pairs(folder: Path, split: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each topic is scored knowing only its own texts, as a debate is."""
    all_arguments = _by_topic(load_argkp(folder, f"arguments_{split}"), "arg_id", "argument")
    all_key_points = _by_topic(load_argkp(folder, f"key_points_{split}"), "key_point_id", "key_point")
    scores: dict[tuple[str, str], float] = {}
    for topic, arguments in all_arguments.items():
        key_points = all_key_points[topic]
        index = NgramIndex(topic)
        index.add(list(arguments.values()))
        compared = index.compare(list(key_points.values()))
        for key_point_id, similarities in zip(key_points, compared, strict=True):
            for argument_id, similarity in zip(arguments, similarities, strict=True):
                scores[argument_id, key_point_id] = similarity
    labels = load_argkp(folder, f"labels_{split}")
    found = [scores[row["arg_id"], row["key_point_id"]] for row in labels]
    matches = [row["label"] == "1" for row in labels]
    return np.array(found), np.array(matches)


def _by_topic(rows: list[dict[str, str]], id_column: str, text_column: str) -> dict[str, dict[str, str]]:
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        texts[row["topic"]][row[id_column]] = row[text_column]
    return texts


def auc(scores: NDArray[np.float64], matches: NDArray[np.bool_]) -> float:
    others = np.sort(scores[~matches])
    below = np.searchsorted(others, scores[matches], "left")
    below_or_tied = np.searchsorted(others, scores[matches], "right")
    beaten = (below + below_or_tied) / 2  # a tie counts as half
    return float(beaten.mean() / len(others))


def lowest_precise_threshold(scores: NDArray[np.float64], matches: NDArray[np.bool_]) -> float:
    thresholds = [percent / 100 for percent in range(1, 100)]
    return next(least for least in thresholds if matches[scores >= least].mean() >= TARGET_PRECISION)


def turn_ms(folder: Path) -> float:
    """Scoring and recording the twentieth turn of about 150 words."""
    rows = load_argkp(folder, "arguments_dev")
    arguments = [row["argument"] for row in rows]
    turns = [". ".join(arguments[at : at + 8]) for at in range(0, 160, 8)]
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
    threshold = lowest_precise_threshold(scores, matches)
    print(f"On train, precision reaches {TARGET_PRECISION} at {threshold}; {SAME_POINT} is shipped.")
    for split in ("train", "dev"):
        scores, matches = score_pairs(folder, split)
        flagged = scores >= SAME_POINT
        precision = matches[flagged].mean()
        recall = flagged[matches].mean()
        print(f"{split}: AUC {auc(scores, matches):.3f}, precision {precision:.2f}, recall {recall:.2f}")
    print(f"One turn: {turn_ms(folder):.2f} ms (median)")


if __name__ == "__main__":
    main()
