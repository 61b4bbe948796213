"""Each tool's arguments. A class's docstring is what an agent reads of its tool, so every word costs."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from innerpond.report_schema import FailOn
from innerpond.validation import Document

LONGEST_WAIT_S = 45  # clients give up after about a minute

_Name = Annotated[str, StringConstraints(pattern=r"^[^\x00]+$")]
_Cap = Annotated[float | None, Field(ge=0, description="The most to spend.")]
_Wait = Annotated[float, Field(ge=0, le=LONGEST_WAIT_S, description="Seconds to wait for the answer.")]


class Ask(Document):
    """Have a panel of models debate a hard question or decision, and get their answer, with any dissent.
    It costs money. If `status` is `running`, call `fetch` with the `id`; do not ask again."""

    question: Annotated[str, StringConstraints(strip_whitespace=True)] = Field(
        min_length=1, description="With all the context: the panel sees nothing else."
    )
    panel: str | None = Field(None, description="Such as decide, tech-choice or brainstorm.")
    max_cost_usd: _Cap = None
    wait_s: _Wait = LONGEST_WAIT_S


class _ReviewTerms(Document):
    """What a review takes, wherever its code comes from."""

    rules: str = Field("", description="The team's guidance for reviewers, as text.")
    fail_on: FailOn = Field("high", description="The least severity that fails.")
    max_cost_usd: _Cap = None
    wait_s: _Wait = LONGEST_WAIT_S


class Review(_ReviewTerms):
    """Have a panel review a code change. Gives findings and a `verdict`: pass, fail or incomplete.
    It costs money. If `status` is `running`, call `fetch` with the `id`."""

    diff: str = Field(description="The text of a unified diff.")


class LocalReview(_ReviewTerms):
    """Have a panel review a code change. Gives findings and a `verdict`: pass, fail or incomplete.
    It costs money. If `status` is `running`, call `fetch` with the `id`."""

    diff: str | None = Field(None, description="The text of a unified diff, in place of base and paths.")
    base: _Name | None = Field(
        None, description="Review the changes since this git ref, such as main, and new files."
    )
    paths: list[_Name] = Field([], description="Files to review whole. With base, the paths to compare.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        names_files = bool(self.base or self.paths)
        if self.diff is None and not names_files:
            raise ValueError("Give `diff`, `base` or `paths`")
        if self.diff is not None and names_files:
            raise ValueError("`diff` does not go with `base` or `paths`")
        return self


class Fetch(Document):
    """Get the result of an earlier `ask` or `review`, at no cost. Call again while `status` is `running`."""

    id: str = Field(min_length=1, max_length=64)
    wait_s: _Wait = LONGEST_WAIT_S


ToolRequest = Ask | Review | Fetch  # the server has turned any `LocalReview` into a `Review`
ToolResult = dict[str, Any]
ReportProgress = Callable[[str], Awaitable[None]]  # sends a line of progress
Backend = Callable[[ToolRequest, ReportProgress], Awaitable[ToolResult]]


def schema_of(kind: type[Document]) -> dict[str, Any]:
    """Without pydantic's titles and nulls, which cost tokens and which some models cannot read."""
    schema = kind.model_json_schema()
    del schema["title"], schema["description"]
    for field in schema["properties"].values():
        del field["title"]
        if "anyOf" in field:
            field.update(field.pop("anyOf")[0])
        if not field.get("default"):
            field.pop("default", None)
        field.get("items", field).pop("pattern", None)
    return schema
