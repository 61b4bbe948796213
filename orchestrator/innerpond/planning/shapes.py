"""The order in which a debate gives things up when money or time is short."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from innerpond.events import Turn
from innerpond.model import Tier
from innerpond.planning.schedule import Step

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
    is_bare: bool = False  # only the stages that are given up last
    turn_share: float = 1.0  # of each role's token cap
    report_share: float = 1.0

    @property
    def turn_tier(self) -> Tier:
        return _CEILINGS[self.tier_drop][0]

    @property
    def report_tier(self) -> Tier:
        return _CEILINGS[self.tier_drop][1]

    def kept(self, steps: Sequence[Step], begun: Iterable[Turn]) -> list[Step]:
        """Of the steps to come. One goes too if the stage that it responds to is given up."""
        stages = {turn.stage for turn in begun}
        kept = []
        for step in steps:
            if self._has_room_for(step) and (not step.stage.needs or step.stage.needs in stages):
                kept.append(step)
                stages.add(step.stage.name)
        return kept

    def _has_room_for(self, step: Step) -> bool:
        if not self.rounds or (step.optional and not self.has_optional_steps):
            return False
        if step.stage.give_up == "last":
            return True
        return not self.is_bare and (step.is_closing or step.round <= self.rounds)


def ladder(best: Shape, is_over_budget: bool, rounds_spoken: int) -> Iterator[Shape]:
    """Optional turns go first, then length, then rounds, then tiers, and last the debate itself."""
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
