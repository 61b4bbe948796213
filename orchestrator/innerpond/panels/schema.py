"""What a panel file may say."""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from innerpond.model import TIERS, Effort, Tier
from innerpond.profiles import COMPACT, FULL, Profile
from innerpond.protocols.library import PROTOCOLS, stage_names
from innerpond.protocols.spec import MOST_ROUNDS, Duty, ProtocolSpec
from innerpond.report_schema import FailOn
from innerpond.validation import Document, suggest

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=64)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]


def _known_kind(kind: object) -> str:
    name = str(kind).strip().lower()
    if name not in PROTOCOLS:
        raise ValueError(f"there is no such kind. {suggest(name, list(PROTOCOLS))}")
    return name


def _known_stage(name: str) -> str:
    if name not in stage_names():
        raise ValueError(f"there is no such stage. {suggest(name, stage_names())}")
    return name


ProtocolName = Annotated[
    str, BeforeValidator(_known_kind), WithJsonSchema({"type": "string", "enum": list(PROTOCOLS)})
]
StageName = Annotated[
    str, AfterValidator(_known_stage), WithJsonSchema({"type": "string", "enum": stage_names()})
]
Style = Literal["answer", "report"]

MOST_SERVERS = 32
_MOST_ROLES = 16
_DEVIL = {
    "identity": "the devil's advocate",
    "mission": "Attack whatever the others are starting to agree on, as hard as the facts allow.",
    "avoid": "agreeing",
    "lead_in": "Everyone is missing that",
}
_COMPACT_TOKENS: dict[Duty, int] = {
    "brief": 90,
    "argue": 110,
    "challenge": 110,
    "connect": 110,
    "observe": 110,
    "report": 600,
}
_FINDINGS_TOKENS = 60  # more for each turn, since findings are JSON


class Role(Document):
    """One member of a panel: what it is for, and which models may play it."""

    duty: Duty = "argue"
    identity: Line = ""
    mission: Annotated[Line, StringConstraints(min_length=1)]
    format: Line = ""
    avoid: Line = ""
    notes: Line = ""
    lead_in: Annotated[str, StringConstraints(pattern=r"^[ -~]*$", max_length=80)] = ""
    hears: tuple[Name, ...] | None = Field(None, max_length=_MOST_ROLES)  # unset: everyone
    tier: Tier = "medium"
    least_tier: Tier = "small"
    temperature: float = Field(0.7, ge=0, le=2)
    max_tokens: int = Field(300, ge=16, le=32_000)
    # Left out of dumps while unset, so that the versions of panels without it stay as they are stored.
    reasoning_effort: Effort | None = Field(None, exclude_if=lambda effort: effort is None)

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
    """A checklist that speakers get when the subject matches."""

    theme: Line
    when: tuple[Line, ...] = Field((), max_length=20)
    checklist: tuple[Line, ...] = Field(min_length=1, max_length=20)


class Moderation(Document):
    """Switches for the mechanisms that keep a debate honest."""

    blind_openings: bool = True
    anonymous: bool = True
    challenges: bool = True
    agenda: bool = True
    rule_out: bool = True
    stop_early: bool = True
    carry_dissent: bool = True
    check_citations: bool = True


class Panel(Document):
    """Who debates, under which protocol and rules."""

    name: Name
    description: Line = ""
    rounds: int = Field(3, ge=1, le=MOST_ROUNDS)
    optional_turns: bool = True
    compact: bool = False
    kind: ProtocolName = "debate"
    # Left out of dumps at its default, so that the versions of panels without it stay as they are stored.
    style: Style = Field("report", exclude_if=lambda style: style == "report")
    fail_on: FailOn = Field("high", exclude_if=lambda severity: severity == "high")  # likewise; for a review
    order: Literal["rotating", "fixed", "coordinator"] = "rotating"
    speakers: tuple[Name, ...] = Field(
        (), max_length=_MOST_ROLES
    )  # a round's turns; unset: each role that argues
    devils_advocate: bool = False
    on_deadlock: Literal["keep_both", "adopt", "escalate"] = "keep_both"
    adopt: Name | None = None
    moderation: Moderation = Moderation()
    tasks: dict[StageName, Line] = Field(default_factory=dict)
    playbooks: tuple[Playbook, ...] = Field((), max_length=20)
    # The operator's servers. Left out of dumps while unset, as `style` is.
    tools: tuple[Name, ...] | None = Field(
        None, max_length=MOST_SERVERS, exclude_if=lambda names: names is None
    )
    roles: dict[Name, Role] = Field(max_length=_MOST_ROLES)

    @field_validator("roles")
    @classmethod
    def _add_the_devil(cls, roles: dict[str, Role], info: ValidationInfo) -> dict[str, Role]:
        if info.data.get("devils_advocate") and "devil" not in roles:
            if len(roles) == _MOST_ROLES:
                raise ValueError(f"there is no room for a devil's advocate among {_MOST_ROLES} roles")
            return roles | {"devil": Role.model_validate(_DEVIL)}
        return roles

    @model_validator(mode="after")
    def _names_are_roles(self) -> Self:
        if (self.on_deadlock == "adopt") != (self.adopt is not None):
            raise ValueError("`on_deadlock: adopt` and `adopt: ROLE` go together")
        named = [("speakers", name, self.with_duty("argue")) for name in self.speakers]
        if self.adopt:
            has_many_sides = any(
                stage.speaking in ("per_option", "per_model") for stage in self.protocol.stages
            )
            if has_many_sides and self.adopt in self.with_duty("argue"):
                raise ValueError(f"`adopt` cannot name `{self.adopt}`, which speaks for several sides")
            named.append(("adopt", self.adopt, self.with_duty("argue") + self.with_duty("connect")))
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
        if self.with_duty("challenge") and all(stage.duty != "challenge" for stage in self.protocol.stages):
            raise ValueError(f"`kind: {self.kind}` has no turn for `duty: challenge`")
        for duty in ("brief", "challenge", "connect", "observe", "report"):
            names = self.with_duty(duty)
            if len(names) > 1:
                raise ValueError(f"only one role may have `duty: {duty}`, but {' and '.join(names)} do")
        return self

    def with_duty(self, duty: str) -> list[str]:
        return [name for name, role in self.roles.items() if role.duty == duty]

    @property
    def protocol(self) -> ProtocolSpec:
        return PROTOCOLS[self.kind]

    @property
    def profile(self) -> Profile:
        return COMPACT if self.compact else FULL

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
        if self.protocol.reviews_code:
            caps["argue"] += _FINDINGS_TOKENS
        if any((stage.duty, stage.reply_format) == ("argue", "answer") for stage in self.protocol.stages):
            caps["argue"] = caps["report"]
        roles = {
            name: role.model_copy(update={"max_tokens": min(role.max_tokens, caps[role.duty])})
            for name, role in self.roles.items()
        }
        changes = {
            "roles": roles,
            "rounds": min(self.rounds, self.protocol.compact_rounds),
            "optional_turns": False,
            "compact": True,
        }
        return self.model_copy(update=changes)
