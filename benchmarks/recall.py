"""How well memory retrieval finds a key point's arguments on ArgKP, and how long it takes."""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median

import numpy as np

from benchmarks.datasets import load_argkp
from innerpond.memory.ranking import WORDS_WEIGHT, IndexedMemory, MemoryIndex, Query, Vector, terms_of
from innerpond.memory.records import Memory
from innerpond.profiles import FULL
from innerpond_serving.config import EmbedderConfig, MemoryConfig
from innerpond_serving.recall.embedder import Embedder
from innerpond_serving.recall.retriever import MemoryRetriever
from innerpond_serving.store import memories, scopes
from innerpond_serving.store.database import Store

TOP = 5
Score = Callable[[float | None], tuple[float, float]]


async def embed(embedder: Embedder, texts: list[str]) -> list[Vector]:
    vectors = []
    for start in range(0, len(texts), 32):
        vectors += await embedder.embed(texts[start : start + 32], None, 3600)
    return vectors


async def scorer(folder: Path, split: str, embedder: Embedder, topics: int | None = None) -> Score:
    """The split's arguments are one scope. Gives recall at 5 for a weight, plain and out of at most 5."""
    arguments = load_argkp(folder, f"arguments_{split}")
    points = load_argkp(folder, f"key_points_{split}")
    all_topics = list(dict.fromkeys(row["topic"] for row in arguments))
    kept = all_topics[:topics]
    arguments = [row for row in arguments if row["topic"] in kept]
    points = [row for row in points if row["topic"] in kept]
    targets = defaultdict(set)
    for row in load_argkp(folder, f"labels_{split}"):
        if row["label"] == "1":
            targets[row["key_point_id"]].add(row["arg_id"])
    index = await _index_of(arguments, embedder)
    point_vectors = await embed(embedder, [row["key_point"] for row in points])

    def score(words_weight: float | None) -> tuple[float, float]:
        plain = []
        capped = []
        for point, vector in zip(points, point_vectors, strict=True):
            wanted = targets[point["key_point_id"]]
            if not wanted:
                continue
            query = Query(point["key_point"], 0, None if words_weight is None else vector)
            relevance = index.relevance(query, words_weight or 0)
            best = np.argsort(-relevance, kind="stable")[:TOP]
            hits = sum(arguments[at]["arg_id"] in wanted for at in best)
            plain.append(hits / len(wanted))
            capped.append(hits / min(TOP, len(wanted)))
        return mean(plain), mean(capped)

    return score


async def _index_of(arguments: list[dict[str, str]], embedder: Embedder) -> MemoryIndex:
    vectors = await embed(embedder, [row["argument"] for row in arguments])
    indexed = []
    for row, vector in zip(arguments, vectors, strict=True):
        indexed.append(IndexedMemory(row["arg_id"], terms_of(row["argument"]), vector))
    index = MemoryIndex()
    index.put(indexed)
    return index


async def quality(folder: Path) -> None:
    embedder = Embedder(EmbedderConfig())
    train = await scorer(folder, "train", embedder, topics=8)
    recall_by_weight = {}
    for tenths in range(11):
        weight = tenths / 10
        plain, _ = train(weight)
        recall_by_weight[weight] = round(plain, 3)
    print("On train:", recall_by_weight, f"{WORDS_WEIGHT} is shipped")
    dev = await scorer(folder, "dev", embedder)
    for name, words_weight in (("Lexical", None), ("Embedding", 0), ("Mixed", WORDS_WEIGHT)):
        plain, capped = dev(words_weight)
        print(f"| {name} | {plain:.3f} | {capped:.3f} |")


async def speed(folder: Path, url: str) -> None:
    """Real sentences with random vectors. Each search follows a write, as it does between debates."""
    texts = [row["argument"] for row in load_argkp(folder, "arguments_train")]
    rng = np.random.default_rng(0)

    def vector() -> Vector:
        return np.array(rng.standard_normal(384) / 384**0.5, np.float32)

    with Store.open(url) as store:
        retriever = MemoryRetriever(MemoryConfig(), store, FULL)
        assert retriever.embedder is not None
        for size in (10_000, 100_000):
            name = f"benchmark {time.time()}"
            scope_id = store.write_now(scopes.written_to, "", name, None)
            for start in range(0, size, 1000):
                batch = [Memory("observation", texts[n % len(texts)]) for n in range(start, start + 1000)]
                store.write_now(memories.add, scope_id, batch)
                changes = {}
                for memory in batch:
                    changes[memory.id] = {"embedder": retriever.embedder.name, "vector": vector().tobytes()}
                store.write_now(memories.update, scope_id, changes)
            times = []
            for text in texts[:21]:
                store.write_now(memories.add, scope_id, [Memory("observation", text)])
                began = time.perf_counter()
                scope = await store.read(scopes.find, "", name)
                assert scope
                found = await retriever.find(scope, Query(text, time.time(), vector()), 12)
                assert found
                times.append((time.perf_counter() - began) * 1000)
            first_ms = times[0]
            later_ms = median(times[1:])
            print(f"| {store.engine.name} | {size:,} | {later_ms:.0f} ms | {first_ms:,.0f} ms |", flush=True)
            store.write_now(scopes.delete, scope_id)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.recall", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds argkp/")
    parser.add_argument(
        "--speed", nargs="?", const="", metavar="STORE", help="time it instead; on SQLite by default"
    )
    given = parser.parse_args()
    data = given.data / "argkp"
    if given.speed is None:
        asyncio.run(quality(data))
        return
    with tempfile.TemporaryDirectory() as folder:
        url = given.speed or f"sqlite:///{folder}/debates.db"
        asyncio.run(speed(data, url))


if __name__ == "__main__":
    main()
