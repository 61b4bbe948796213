"""Whether vLLM can run a model on some cards, and what would run there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from innerpond_serving.engines.gpus import GIB, Card


@dataclass(frozen=True)
class ModelSize:
    """A model's weights, and the cache that each token of context takes. Zero stands for unknown."""

    weight_bytes: int = 0
    token_bytes: int = 0
    model_type: str = ""


# Best first.
GPU_MODELS = {
    "Qwen/Qwen2.5-7B-Instruct": ModelSize(15_240_000_000, token_bytes=57_344),
    "Qwen/Qwen2.5-7B-Instruct-AWQ": ModelSize(5_580_000_000, token_bytes=57_344),
    "Qwen/Qwen2.5-1.5B-Instruct": ModelSize(3_090_000_000, token_bytes=28_672),
}
USUAL_SHARE = 0.92  # of a card's whole memory; vLLM does not start unless its share is free
OVERFLOW_IN_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "glm4")

_OLDEST_DRIVER = {12: 525, 13: 580}  # for each version of CUDA
_OLDEST_CAPABILITY = {12: 7.0, 13: 7.5}
_CONTEXT_BYTES = GIB * 3 // 4  # what CUDA takes on each card before vLLM measures the free memory
_WORKING_BYTES = GIB * 3 // 2  # activations and graphs, on each card


def why_too_old(cards: Sequence[Card], cuda: int | None, has_compatibility: bool) -> str | None:
    """`cuda` is the version that vLLM was built for. NVIDIA's compatibility libraries excuse a driver."""
    if cuda is None or cuda not in _OLDEST_DRIVER:
        return None
    for card in cards:
        if card.capability is not None and card.capability < _OLDEST_CAPABILITY[cuda]:
            return (
                f"the {card.name} has compute capability {card.capability}, and this vLLM needs "
                f"{_OLDEST_CAPABILITY[cuda]} or more. Use a newer card"
            )
        branch = card.driver.partition(".")[0]
        if branch.isdigit() and int(branch) < _OLDEST_DRIVER[cuda] and not has_compatibility:
            return (
                f"the NVIDIA driver is {card.driver}, and this vLLM was built for CUDA {cuda}, which needs "
                f"{_OLDEST_DRIVER[cuda]} or newer. Update the driver"
            )
    return None


def free_share(cards: Sequence[Card]) -> float:
    """The most that vLLM can be told to take of each card."""
    shares = [
        (card.free_bytes - _CONTEXT_BYTES) / card.total_bytes
        for card in cards
        if card.total_bytes and card.free_bytes is not None
    ]
    return max(0, math.floor(min(shares, default=1) * 100) / 100)


def usual_share(cards: Sequence[Card]) -> float:
    return min(USUAL_SHARE, free_share(cards))


def best_default(cards: Sequence[Card], context_window: int, share: float) -> str | None:
    for model, size in GPU_MODELS.items():
        if _needed_bytes(size, context_window, cards) <= _room_bytes(cards, share):
            return model
    return None


def why_too_big(size: ModelSize, context_window: int, cards: Sequence[Card], share: float) -> str | None:
    needed = _needed_bytes(size, context_window, cards)
    room = _room_bytes(cards, share)
    if needed <= room:
        return None
    remedies = []
    if size.token_bytes:
        tokens = int(room - _needed_bytes(size, 0, cards)) // size.token_bytes // 1024 * 1024
        if tokens >= 2048:
            remedies.append(f"`context_window: {tokens}`")
    smaller = best_default(cards, context_window, share)
    if smaller:
        remedies.append(f"`model: {smaller}`")
    remedy = "Free some of its memory, or use `engine: llamacpp`"
    if remedies:
        remedy = f"This would fit: {', or '.join(remedies)}. More cards (`tensor_parallel`) also make room"
    return (
        f"with {context_window:,} tokens of context it needs about {needed / GIB:.1f} GiB, and vLLM can have "
        f"{room / GIB:.1f} GiB of the {' and the '.join(map(str, cards))}. {remedy}"
    )


def _needed_bytes(size: ModelSize, context_window: int, cards: Sequence[Card]) -> int:
    return size.weight_bytes + size.token_bytes * context_window + _WORKING_BYTES * len(cards)


def _room_bytes(cards: Sequence[Card], share: float) -> float:
    """Each card holds an equal part of the model, so the smallest decides."""
    smallest = min((card.total_bytes for card in cards if card.total_bytes), default=None)
    if smallest is None:
        return math.inf
    return smallest * share * len(cards)
