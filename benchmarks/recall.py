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

from benchmarks.novelty import read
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
    return [
        v for at in range(0, len(texts), 32) for v in await embedder.embed(texts[at : at + 32], None, 3600)
    ]


async def scorer(folder: Path, split: str, embedder: Embedder, topics: int | None = None) -> Score:
    """The split's arguments are one scope. Gives recall at 5 for a weight, plain and out of at most 5."""
    arguments, points = read(folder, f"arguments_{split}"), read(folder, f"key_points_{split}")
    kept = list(dict.fromkeys(row["topic"] for row in arguments))[:topics]
    arguments, points = ([row for row in rows if row["topic"] in kept] for rows in (arguments, points))
    targets = defaultdict(set)
    for row in read(folder, f"labels_{split}"):
        if row["label"] == "1":
            targets[row["key_point_id"]].add(row["arg_id"])
    index, vectors = MemoryIndex(), await embed(embedder, [row["argument"] for row in arguments])
    index.put(
        [
            IndexedMemory(a["arg_id"], terms_of(a["argument"]), v)
            for a, v in zip(arguments, vectors, strict=True)
        ]
    )
    asked = list(zip(points, await embed(embedder, [row["key_point"] for row in points]), strict=True))

    def score(words_weight: float | None) -> tuple[float, float]:
        plain, capped = [], []
        for point, vector in asked:
            if wanted := targets[point["key_point_id"]]:
                query = Query(point["key_point"], 0, None if words_weight is None else vector)
                best = np.argsort(-index.relevance(query, words_weight or 0), kind="stable")[:TOP]
                hits = sum(arguments[at]["arg_id"] in wanted for at in best)
                plain.append(hits / len(wanted))
                capped.append(hits / min(TOP, len(wanted)))
        return mean(plain), mean(capped)

    return score


async def quality(folder: Path) -> None:
    embedder = Embedder(EmbedderConfig())
    train = await scorer(folder, "train", embedder, topics=8)
    print(
        "On train:",
        {weight / 10: round(train(weight / 10)[0], 3) for weight in range(11)},
        f"{WORDS_WEIGHT} is shipped",
    )
    dev = await scorer(folder, "dev", embedder)
    for name, weight in (("Lexical", None), ("Embedding", 0), ("Mixed", WORDS_WEIGHT)):
        print("| {} | {:.3f} | {:.3f} |".format(name, *dev(weight)))


async def speed(folder: Path, url: str) -> None:
    """Real sentences with random vectors. Each search follows a write, as it does between debates."""
    texts, rng = [row["argument"] for row in read(folder, "arguments_train")], np.random.default_rng(0)

    def vector() -> Vector:
        return np.array(rng.standard_normal(384) / 384**0.5, np.float32)

    with Store.open(url) as store:
        retriever = MemoryRetriever(MemoryConfig(), store, FULL)
        assert retriever.embedder is not None
        for size in (10_000, 100_000):
            scope_id = store.write_now(scopes.written_to, "", name := f"benchmark {time.time()}", None)
            for start in range(0, size, 1000):
                batch = [Memory("observation", texts[n % len(texts)]) for n in range(start, start + 1000)]
                store.write_now(memories.add, scope_id, batch)
                changes = {
                    m.id: {"embedder": retriever.embedder.name, "vector": vector().tobytes()} for m in batch
                }
                store.write_now(memories.update, scope_id, changes)
            times = []
            for text in texts[:21]:
                store.write_now(memories.add, scope_id, [Memory("observation", text)])
                began = time.perf_counter()
                scope = await store.read(scopes.find, "", name)
                assert scope and await retriever.find(scope, Query(text, time.time(), vector()), 12)
                times.append((time.perf_counter() - began) * 1000)
            print(
                f"| {store.engine.name} | {size:,} | {median(times[1:]):.0f} ms | {times[0]:,.0f} ms |",
                flush=True,
            )
            store.write_now(scopes.delete, scope_id)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.recall", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds argkp/")
    parser.add_argument(
        "--speed", nargs="?", const="", metavar="STORE", help="time it instead; on SQLite by default"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, url = given.data / "argkp", given.speed or f"sqlite:///{folder}/debates.db"
        asyncio.run(quality(data) if given.speed is None else speed(data, url))


if __name__ == "__main__":
    main()
