"""A debate at one moment, as those who build prompts and plans see it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from innerpond.events import RoundJudged, Turn, TurnFinished
from innerpond.model import TIERS, Model, Prefer, Tier
from innerpond.request import Request
from innerpond.sources import Evidence
from innerpond.transcript import Transcript


@dataclass(frozen=True, slots=True)
class DebateView:
    """An immutable snapshot. Turns that finish later, even during a parallel call, cannot change it."""

    request: Request
    spoken: tuple[TurnFinished, ...]  # the public debate
    summary: TurnFinished | None  # the latest, which stands in for the earliest turns
    judgements: tuple[RoundJudged, ...]
    started: tuple[Turn, ...]
    speaking: frozenset[Turn]
    step: int  # the last one begun
    context_windows: Mapping[Tier, int]
    models: Mapping[str, Tier]  # the best first
    prefer: Prefer
    evidence: Evidence = field(default_factory=Evidence)
    is_forecast: bool = False  # its prompts are only priced, so passages yet to be found are filler

    @classmethod
    def of(cls, request: Request, transcript: Transcript, model: Model) -> "DebateView":
        return cls(
            request=request,
            spoken=tuple(transcript.spoken),
            summary=transcript.summary,
            judgements=tuple(transcript.judgements),
            started=tuple(transcript.started),
            speaking=frozenset(transcript.speaking),
            step=transcript.step,
            context_windows=MappingProxyType({tier: model.context_window(tier) for tier in TIERS}),
            models=model.models,
            prefer=model.prefer,
            evidence=transcript.evidence,
        )

    @property
    def rounds(self) -> int:
        return max((finished.turn.round for finished in self.spoken), default=0)

    @property
    def largest_window(self) -> int:
        return max(self.context_windows.values())

    def before(self, step: int) -> "DebateView":
        """The view that the speakers of this step had."""
        return replace(self, spoken=tuple(finished for finished in self.spoken if finished.turn.step < step))

    def without_documents(self) -> "DebateView":
        """The view for those who read only the turns: the moderator and the recorder."""
        if not self.request.documents:
            return self
        return replace(self, request=replace(self.request, documents=""))

    def supposing(self, turns: Iterable[TurnFinished]) -> "DebateView":
        """The view as it will be if these turns stand."""
        by_id = {finished.turn.id: finished for finished in (*self.spoken, *turns)}
        return replace(self, spoken=tuple(by_id[turn.id] for turn in self.started if turn.id in by_id))
