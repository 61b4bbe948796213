"""How much is asked of the models: in full, or in the compact form that suits a small model on a CPU."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Profile:
    """Everything that `compact` changes, beyond a panel's own rounds and token caps."""

    short_sentences: bool  # a turn is two, and a JSON string one; a grammar enforces it where there is one
    runs_side_calls: bool  # speculation, verdicts and memory jobs may run beside the turns
    deadline_s: float  # unless the request or the configuration names one

    most_options: int
    most_models: int  # in a council
    has_agenda: bool
    trusts_moderator: bool  # to rule on challenges and to list what is settled
    most_disputes: int
    verdict_tokens: int

    # The fewest and the most. Left free, a small model writes nothing or never stops.
    findings: tuple[int, int]
    section_items: tuple[int, int]

    reading_share: float  # of the usual tokens of files and tool results in a prompt
    has_librarian: bool  # a model says what to search files for

    recall_tokens: int
    memory_prompt_tokens: int
    memories_scored_at_once: int
    most_insights: int
    most_substeps: int
    plans_owners: bool  # and places, for a plan's steps

    @property
    def json_lead_ins(self) -> tuple[str, ...]:
        """For a call that asks for JSON: each string is one sentence, which may begin in any way."""
        return ("",) if self.short_sentences else ()


FULL = Profile(
    short_sentences=False,
    runs_side_calls=True,
    deadline_s=300,
    most_options=4,
    most_models=4,
    has_agenda=True,
    trusts_moderator=True,
    most_disputes=3,
    verdict_tokens=300,
    findings=(0, 12),
    section_items=(0, 5),
    reading_share=1,
    has_librarian=True,
    recall_tokens=800,
    memory_prompt_tokens=4000,
    memories_scored_at_once=8,
    most_insights=5,
    most_substeps=16,
    plans_owners=True,
)
COMPACT = Profile(
    short_sentences=True,
    runs_side_calls=False,
    deadline_s=1800,
    most_options=2,
    most_models=2,
    has_agenda=False,
    trusts_moderator=False,
    most_disputes=1,
    verdict_tokens=120,
    findings=(1, 1),
    section_items=(1, 1),
    reading_share=0.35,
    has_librarian=False,
    recall_tokens=250,
    memory_prompt_tokens=500,
    memories_scored_at_once=1,
    most_insights=1,
    most_substeps=6,
    plans_owners=False,
)
