"""The order in which a debate gives things up when money or time is short."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from innerpond.model import Tier, tiers_up_to
from innerpond.planning.schedule import Step
from innerpond.prompting.speakers import Speaker
from innerpond.runtime.view import DebateView

# The highest tier for turns and for the report, as money runs shorter.
_CEILINGS: tuple[tuple[Tier, Tier], ...] = (
    ("large", "large"),
    ("medium", "large"),
    ("medium", "medium"),
    ("small", "small"),
)


@dataclass(frozen=True, slots=True)
class Shape:
    """How much of the debate is run: one rung of the ladder down from the full one."""

    rounds: int  # 0: no more turns
    tier_drop: int = 0  # how many steps down the tiers have gone
    thrifty: bool = False  # the cheapest endpoint of each tier, whatever the request prefers
    has_optional_steps: bool = True
    is_bare: bool = False  # only the speakers who are given up last
    turn_share: float = 1.0  # of each role's token cap
    report_share: float = 1.0

    @property
    def turn_tier(self) -> Tier:
        return _CEILINGS[self.tier_drop][0]

    @property
    def report_tier(self) -> Tier:
        return _CEILINGS[self.tier_drop][1]

    def kept(self, steps: Sequence[Step], view: DebateView) -> list[Step]:
        """The steps to come, less the speakers that are given up."""
        stages = {turn.stage for turn in view.started}
        allowed = tiers_up_to(self.turn_tier)
        kept = []
        for step in steps:
            speakers = [speaker for speaker in step.speakers if self._has_room_for(speaker, step, stages)]
            # A model above the tier is left out, since its stand-in would only repeat another speaker.
            on_tier = [speaker for speaker in speakers if view.models.get(speaker.model, "small") in allowed]
            if speakers:
                kept.append(step.only(on_tier or speakers[:1]))
                stages.update(speaker.stage.name for speaker in speakers)
        return kept

    def _has_room_for(self, speaker: Speaker, step: Step, stages_so_far: Set[str]) -> bool:
        if not self.rounds or (speaker.is_optional and not self.has_optional_steps):
            return False
        if speaker.stage.needs and speaker.stage.needs not in stages_so_far:
            return False
        if speaker.is_essential:
            return True
        is_in_a_kept_round = step.is_closing or step.round <= self.rounds or speaker.stage.give_up == "last"
        return is_in_a_kept_round and not self.is_bare


def ladder(best: Shape, is_over_budget: bool, rounds_spoken: int) -> Iterator[Shape]:
    """Shapes from the fullest down.

    Optional turns go first, then length, then rounds, then tiers, and last the debate itself.
    """
    yield best
    tier_drops = range(best.tier_drop, len(_CEILINGS))
    on_each_tier = [replace(best, tier_drop=tier_drop, thrifty=is_over_budget) for tier_drop in tier_drops]
    for whole in on_each_tier:
        yield whole
        yield replace(whole, has_optional_steps=False)
        for rounds in range(best.rounds, max(rounds_spoken, 1) - 1, -1):
            yield replace(whole, has_optional_steps=False, turn_share=0.5, rounds=rounds)
        # Money buys a whole debate on a lower tier, which beats bare openings. Time seldom does.
        if rounds_spoken or not is_over_budget:
            yield _bare(whole, report_share=1)
            yield _bare(whole, report_share=0.5)
    for whole in on_each_tier:
        yield _bare(whole, report_share=0)
    for whole in on_each_tier:
        for report_share in (1, 0.5, 0):
            yield replace(whole, rounds=0, report_share=report_share)


def _bare(shape: Shape, report_share: float) -> Shape:
    return replace(
        shape, rounds=1, has_optional_steps=False, is_bare=True, turn_share=0.5, report_share=report_share
    )
