"""How long a user waits for the first word of the answer, with `decide` against `pond`."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from openai import OpenAI

from benchmarks.load import rig
from benchmarks.load.results import Result, at_most


def measure(folder: Path, repeats: int) -> Iterator[Result]:
    with rig.provider(folder) as upstream, rig.gateway(folder, upstream) as gateway:
        decide_s = median(seconds_to_answer(gateway.url, "innerpond/decide") for _ in range(repeats))
        pond_s = median(seconds_to_answer(gateway.url, "innerpond/pond") for _ in range(repeats))
    detail = f"{decide_s:.1f} s against {pond_s:.1f}"
    yield at_most("First word of the answer, `decide` against `pond`", decide_s / pond_s, 0.4, detail)


def seconds_to_answer(url: str, model: str) -> float:
    client = OpenAI(base_url=f"{url}/v1", api_key=rig.KEY)
    began = time.perf_counter()
    with client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": rig.QUESTION}], stream=True
    ) as chunks:
        for chunk in chunks:
            if chunk.choices and chunk.choices[0].delta.content:
                return time.perf_counter() - began
    raise RuntimeError(f"{model} gave no answer")
