"""What a panel file may say."""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, ValidationInfo, field_validator, model_validator

from innerpond.model import TIERS, Tier
from innerpond.validation import Document, suggest

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=64)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]
Duty = Literal["brief", "argue", "connect", "observe", "report"]

Speech = Literal["brief", "opening", "map", "rebuttal", "review", "evidence", "integration", "closing"]

MOST_ROUNDS = 20
_DEVIL = {
    "identity": "the devil's advocate",
    "mission": "Attack whatever the others are starting to agree on, as hard as the facts allow.",
    "avoid": "agreeing",
    "lead_in": "Everyone is missing that",
}
_COMPACT_TOKENS: dict[Duty, int] = {"brief": 90, "argue": 110, "connect": 110, "observe": 110, "report": 600}


class Role(Document):
    duty: Duty = "argue"
    identity: Line = ""
    mission: Annotated[Line, StringConstraints(min_length=1)]
    format: Line = ""
    avoid: Line = ""
    notes: Line = ""
    lead_in: Annotated[str, StringConstraints(pattern=r"^[ -~]*$", max_length=80)] = ""
    hears: tuple[Name, ...] | None = Field(None, max_length=16)  # unset: everyone
    tier: Tier = "medium"
    least_tier: Tier = "small"
    temperature: float = Field(0.7, ge=0, le=2)
    max_tokens: int = Field(300, ge=16, le=32_000)

    @model_validator(mode="after")
    def _tiers_in_order(self) -> Self:
        if TIERS.index(self.least_tier) > TIERS.index(self.tier):
            raise ValueError(f"least_tier ({self.least_tier}) is above tier ({self.tier})")
        return self

    @model_validator(mode="before")
    @classmethod
    def _report_defaults(cls, data: object) -> object:
        if isinstance(data, dict) and str(data.get("duty")).strip().lower() == "report":
            return {"tier": "large", "temperature": 0.3, "max_tokens": 1200} | data
        return data


class Playbook(Document):
    theme: Line
    when: tuple[Line, ...] = Field((), max_length=20)
    checklist: tuple[Line, ...] = Field(min_length=1, max_length=20)


class Moderation(Document):
    blind_openings: bool = True
    anonymous: bool = True
    challenges: bool = True
    agenda: bool = True
    rule_out: bool = True
    stop_early: bool = True
    carry_dissent: bool = True
    check_citations: bool = True


class Panel(Document):
    name: Name
    description: Line = ""
    rounds: int = Field(3, ge=1, le=MOST_ROUNDS)
    optional_turns: bool = True
    compact: bool = False
    kind: Literal["debate", "review"] = "debate"
    order: Literal["rotating", "fixed", "coordinator"] = "rotating"
    speakers: tuple[Name, ...] = Field((), max_length=16)  # a round's turns; unset: each role that argues
    devils_advocate: bool = False
    on_deadlock: Literal["keep_both", "adopt", "escalate"] = "keep_both"
    adopt: Name | None = None
    moderation: Moderation = Moderation()
    tasks: dict[Speech, Line] = Field(default_factory=dict)
    playbooks: tuple[Playbook, ...] = Field((), max_length=20)
    roles: dict[Name, Role] = Field(max_length=16)

    @field_validator("roles")
    @classmethod
    def _add_the_devil(cls, roles: dict[str, Role], info: ValidationInfo) -> dict[str, Role]:
        if info.data.get("devils_advocate") and "devil" not in roles:
            if len(roles) == 16:
                raise ValueError("there is no room for a devil's advocate among 16 roles")
            return roles | {"devil": Role.model_validate(_DEVIL)}
        return roles

    @model_validator(mode="after")
    def _names_are_roles(self) -> Self:
        if (self.on_deadlock == "adopt") != (self.adopt is not None):
            raise ValueError("`on_deadlock: adopt` and `adopt: ROLE` go together")
        named = [("speakers", name, self.with_duty("argue")) for name in self.speakers]
        named += (
            [("adopt", self.adopt, self.with_duty("argue") + self.with_duty("connect"))] if self.adopt else []
        )
        for owner, role in self.roles.items():
            named += [(f"roles.{owner}.hears", name, list(self.roles)) for name in role.hears or ()]
        for key, name, choices in named:
            if name not in choices:
                raise ValueError(f"`{key}` cannot name `{name}`. {suggest(name, choices)}")
        return self

    @model_validator(mode="after")
    def _duties_are_covered(self) -> Self:
        if not self.with_duty("argue"):
            raise ValueError("a panel needs at least one role with `duty: argue`")
        if not self.with_duty("report"):
            raise ValueError("a panel needs a role with `duty: report`")
        for duty in ("brief", "connect", "observe", "report"):
            if len(names := self.with_duty(duty)) > 1:
                raise ValueError(f"only one role may have `duty: {duty}`, but {' and '.join(names)} do")
        return self

    def with_duty(self, duty: str) -> list[str]:
        return [name for name, role in self.roles.items() if role.duty == duty]

    @property
    def reporter(self) -> tuple[str, Role]:
        [name] = self.with_duty("report")
        return name, self.roles[name]

    @property
    def version(self) -> str:
        """Changes whenever anything that shapes a debate does."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    def compacted(self) -> "Panel":
        """The same panel at a length that a model on a CPU finishes in minutes."""
        caps = _COMPACT_TOKENS.copy()
        caps["argue"] += 60 * (self.kind == "review")  # findings are JSON
        roles = {
            name: role.model_copy(update={"max_tokens": min(role.max_tokens, caps[role.duty])})
            for name, role in self.roles.items()
        }
        changes = {"roles": roles, "rounds": min(self.rounds, 2), "optional_turns": False, "compact": True}
        return self.model_copy(update=changes)
