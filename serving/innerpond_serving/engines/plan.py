"""Decides which engine, model and cards each local endpoint gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from innerpond_serving.config import Config, home
from innerpond_serving.engines import fit, vllm_install
from innerpond_serving.engines.gpus import Card, cards_if_any
from innerpond_serving.upstreams import EndpointConfig

EngineKind = Literal["vllm", "llamacpp"]

_DEFAULT_CONTEXT_WINDOW = {"vllm": 16_384, "llamacpp": 4096}
_DEFAULT_CONCURRENCY = {"vllm": 64, "llamacpp": 2}


@dataclass(frozen=True)
class EnginePlan:
    """All that is needed to start one local engine."""

    name: str
    kind: EngineKind
    model: str
    entry: EndpointConfig
    socket: str = ""  # in a folder that only our user can enter, so the engine needs no key
    devices: str | None = None  # its cards; None for those that its owner may use
    is_required: bool = False  # nothing hosted could serve instead, so a failed first start is final
    command: tuple[str, ...] = ()  # known once its weights are fetched
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def context_window(self) -> int:
        return self.entry.context_window or _DEFAULT_CONTEXT_WINDOW[self.kind]

    @property
    def max_concurrency(self) -> int:
        return self.entry.max_concurrency or _DEFAULT_CONCURRENCY[self.kind]

    @property
    def gpus(self) -> int:
        if self.kind != "vllm":
            return 0
        if self.entry.gpus is None:
            return self.entry.tensor_parallel
        return self.entry.gpus

    @property
    def log(self) -> Path:
        return home() / "logs" / f"engine-{self.name}.log"


def engine_kind(entry: EndpointConfig) -> EngineKind:
    """Resolves `auto`. Free memory plays no part, since every replica must reach the same answer."""
    if entry.engine == "vllm":
        return "vllm"
    if entry.engine == "auto" and vllm_install.program():
        cards = cards_if_any()
        if cards and not vllm_install.why_unusable(cards):
            return "vllm"
    return "llamacpp"


def why_auto_avoids_the_gpu() -> str | None:
    """Why `engine: auto` runs on the CPU of a machine with a GPU. None if it does not."""
    cards = cards_if_any()
    if cards and not vllm_install.program():
        return "vLLM is not installed. In InnerPond's folder, run `make setup-gpu`"
    return vllm_install.why_unusable(cards)


def plan_engines(config: Config, sockets: Path) -> dict[str, EnginePlan]:
    """Plans for this machine. With no hosted endpoint, it blocks to download the default CPU model."""
    entries = {name: entry for name, entry in config.enabled_endpoints.items() if entry.engine}
    is_required = len(entries) == len(config.enabled_endpoints)
    spare = cards_if_any() if entries else []
    has_cards = bool(spare)
    plans = {}
    for number, (name, entry) in enumerate(entries.items()):
        socket = str(sockets / f"{number}.sock")
        plan = EnginePlan(name, engine_kind(entry), entry.model, entry, socket, is_required=is_required)
        cards = _freest(spare, plan.gpus)
        spare = [card for card in spare if card not in cards]
        if has_cards and plan.gpus:
            plan = replace(plan, devices=",".join(card.device for card in cards))
        plans[name] = replace(plan, model=entry.model or _default_model(plan, cards))
    return plans


def plan_engine(name: str, entry: EndpointConfig) -> EnginePlan:
    """A plan for a cluster, whose cards cannot be seen from here."""
    best_default = next(iter(fit.GPU_MODELS))
    return EnginePlan(name, engine_kind(entry), entry.model or best_default, entry)


def _freest(cards: Sequence[Card], count: int) -> list[Card]:
    # In whole gigabytes, so that idle cards keep their order.
    return sorted(cards, key=lambda card: -((card.free_bytes or 0) >> 30))[:count]


def _default_model(plan: EnginePlan, cards: Sequence[Card]) -> str:
    from innerpond_serving.engines import weights

    if plan.kind == "vllm":
        smallest = list(fit.GPU_MODELS)[-1]
        return fit.best_default(cards, plan.context_window, fit.usual_share(cards)) or smallest
    if plan.is_required:
        return weights.default_gguf()[0]
    return weights.reachable_default()
