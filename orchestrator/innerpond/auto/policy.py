"""The policy file that `innerpond tune` writes and `auto` follows."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from innerpond.auto.rule import Rule
from innerpond.events import Agreement
from innerpond.panels.schema import Name
from innerpond.validation import Document, load_yaml, read_text


class Member(Document):
    """An endpoint of the configuration, and the model that it served in tuning."""

    endpoint: Name
    model: str = Field(min_length=1)


class Record(Document):
    """How the answers with one level of agreement fared in tuning."""

    agreed: int = Field(ge=1)
    asked: int = Field(ge=1)
    right: int = Field(ge=0)
    of: int = Field(ge=1)

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.agreed > self.asked:
            raise ValueError("`agreed` cannot be more than `asked`")
        if self.right > self.of:
            raise ValueError("`right` cannot be more than `of`")
        return self


class Policy(Document):
    """Whom to ask and when to stop, and how often that was right."""

    version: Literal[1] = 1
    ask: tuple[Member, ...] = Field(min_length=1)
    lead: int = Field(ge=1)
    decider: Member | None = None
    record: tuple[Record, ...] = ()

    @field_validator("ask")
    @classmethod
    def _each_votes_once(cls, members: tuple[Member, ...]) -> tuple[Member, ...]:
        names = [member.endpoint for member in members]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"`{name}` is listed twice")
        return members

    @field_validator("lead")
    @classmethod
    def _can_be_reached(cls, lead: int, info: ValidationInfo) -> int:
        voters = info.data.get("ask")
        if voters and lead > len(voters):
            raise ValueError(f"no answer can lead by {lead}, since `ask` lists only {len(voters)}")
        return lead

    @field_validator("decider")
    @classmethod
    def _does_not_vote(cls, decider: Member | None, info: ValidationInfo) -> Member | None:
        if decider and decider.endpoint in [member.endpoint for member in info.data.get("ask", ())]:
            raise ValueError(f"`{decider.endpoint}` is also in `ask`")
        return decider

    @property
    def rule(self) -> Rule:
        decider = self.decider.endpoint if self.decider else None
        return Rule(tuple(member.endpoint for member in self.ask), self.lead, decider)

    @property
    def models(self) -> dict[str, str]:
        """The model that each endpoint served in tuning, by the endpoint's name."""
        return {member.endpoint: member.model for member in (*self.ask, self.decider) if member}

    def confidence(self, agreement: Agreement) -> float | None:
        """How often this level of agreement was right in tuning, or None if it never came up.

        Two made-up answers are added, so that a rare outcome is neither certain nor hopeless.
        """
        for record in self.record:
            if Agreement(record.agreed, record.asked) == agreement:
                accuracy = sum(each.right for each in self.record) / sum(each.of for each in self.record)
                made_up_right = accuracy + 0.5  # one is like the rest, and one is the toss of a coin
                return min(round((record.right + made_up_right) / (record.of + 2), 3), 0.999)
        return None


def load_policy(path: Path) -> Policy:
    return load_yaml(Policy, read_text(path), str(path))
