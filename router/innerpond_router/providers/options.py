"""The parts of a request that can be left out, or put another way, for an endpoint that refuses them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "logit_bias",
)
ANY_THINKING_MODE = "thinking"  # one mode is `thinking=NAME`


class Blame(IntEnum):
    """Where a refusal mentions several options, those that come first here are taken for its cause."""

    ROUTE = 0
    REQUEST = 1  # it may be this request's value that is refused, and not the option
    FIELD = 2
    STREAM = 3


@dataclass(frozen=True, slots=True)
class Option:
    """How to know one option in a refusal, and what becomes of a request without it."""

    mention: str  # a pattern that matches a refusal of it
    blame: Blame
    without_it: str  # for `innerpond check`
    # We added it, and the caller did not ask for it. So it is dropped when a refusal mentions no option.
    is_ours: bool = False


_UNKNOWN = "(unsupported|unknown|unrecognized) (param|field|name|request arg)"
_LIMIT = "max_(completion_|output_)?tokens"
_FORMAT = r"response_format|\bschema|json_|json mode|output_config\.format|text\.format|structured output"

OPTIONS: dict[str, Option] = {
    "chat": Option(r"v1/responses|responses api|not a chat model", Blame.ROUTE, "Responses is spoken"),
    # Many servers ignore the newer name, and would have no limit. So it must be the name that is refused.
    "max_tokens": Option(
        f"{_UNKNOWN}[^.]{{0,30}}max_tokens|use .?max_completion_tokens",
        Blame.ROUTE,
        "the limit is sent as `max_completion_tokens`",
    ),
    "max_completion_tokens": Option(
        f"{_UNKNOWN}[^.]{{0,30}}max_completion_tokens"
        "|max_completion_tokens.{0,30}(not permitted|unsupported)",
        Blame.ROUTE,
        "the limit is sent as `max_tokens`",
    ),
    **{
        name: Option(rf"\b{name}\b", Blame.REQUEST, f"a caller's `{name}` is not applied")
        for name in SAMPLING
    },
    "role_temperature": Option(r"\btemperature\b", Blame.REQUEST, "roles have no temperature", is_ours=True),
    "stop": Option(r"\bstop\b", Blame.REQUEST, "InnerPond applies `stop` itself", is_ours=True),
    "thinking_room": Option(_LIMIT, Blame.REQUEST, "thinking shares the reply's token limit"),
    "own_schema": Option(_FORMAT, Blame.REQUEST, "schemas go in the prompt", is_ours=True),
    "own_json_object": Option(_FORMAT, Blame.REQUEST, "JSON is asked for in words", is_ours=True),
    "grammar": Option("grammar|dry_", Blame.REQUEST, "compact turns have no grammar", is_ours=True),
    "json_object": Option(_FORMAT, Blame.REQUEST, "`json_object` is sent as a schema", is_ours=True),
    # A schema that is itself at fault is for the caller to mend.
    "json_schema": Option(
        "^(?!.*invalid (json )?schema).*(response_format|json_schema)",
        Blame.REQUEST,
        "a caller's schema goes in the prompt, and InnerPond checks the answer",
    ),
    "named_tool": Option("tool.choice", Blame.REQUEST, "a named tool is offered alone"),
    "required_tool": Option("tool.choice", Blame.REQUEST, "a required tool is asked for in words"),
    "parallel_tool_calls": Option("parallel_tool", Blame.REQUEST, "only the first of several calls is kept"),
    "tool_ids": Option(r"tool.(call|use).id|call_id", Blame.REQUEST, "tool calls get short ids"),
    "user_after_tool": Option(
        "after role 'tool'|must alternate", Blame.REQUEST, "a reply is put after each tool's result"
    ),
    "bare_tool_calls": Option(
        "reasoning_content|thought.signature", Blame.REQUEST, "tool calls go back with their reasoning"
    ),
    "thinking_blocks": Option("signature", Blame.REQUEST, "tool calls go back without their thinking"),
    "thinking_after_tool": Option(
        "expected `thinking`", Blame.REQUEST, "thinking is off where a tool call's own is not at hand"
    ),
    "system_role": Option(
        "system (role|message|prompt)s? (is |are )?not (supported|allowed)"
        "|developer instruction|must alternate",
        Blame.FIELD,
        "the system message joins the user's",
    ),
    "stream_options": Option(
        "stream_options|include_usage", Blame.FIELD, "usage may have to be estimated", is_ours=True
    ),
    "priority": Option("priority", Blame.FIELD, "calls are served in order of arrival", is_ours=True),
    "cache_marks": Option(
        "cache_control|prompt_cache", Blame.FIELD, "its own caching applies, if any", is_ours=True
    ),
    "chat_template_kwargs": Option(
        "chat_template|enable_thinking",
        Blame.FIELD,
        "its template is not told whether to think",
        is_ours=True,
    ),
    "thinking_budget": Option("thinking_budget", Blame.FIELD, "thinking is turned off", is_ours=True),
    ANY_THINKING_MODE: Option(
        "think|reasoning|effort", Blame.FIELD, "the nearest effort that it takes is used", is_ours=True
    ),
    "stream": Option(r"\bstream(ing)?\b", Blame.STREAM, "replies come whole, not streamed"),
}
OURS = frozenset(name for name, option in OPTIONS.items() if option.is_ours)
EFFORT = frozenset({ANY_THINKING_MODE, "chat_template_kwargs"})  # not ours where somebody set an effort

_UNKNOWN_FIELD = re.compile(f"{_UNKNOWN}|extra.(inputs|forbidden)|not permitted|is unsupported")
_LIST_OF_KNOWN_FIELDS = re.compile(r"expected one of.*|\b(allowed|supported) (fields|param).*")


class Options:
    """Which options one attempt may use, and which it did."""

    def __init__(self, waived: Collection[str] = ()) -> None:
        self.waived = waived
        self.used: list[str] = []

    def use(self, name: str) -> bool:
        """Notes that the request has this option, or returns False if it must do without it."""
        if name in self.waived:
            return False
        self.used.append(name)
        return True

    def blamed_by(self, refusal: str) -> frozenset[str]:
        """The options that were used and that the provider's message points at."""
        text = _LIST_OF_KNOWN_FIELDS.sub("", refusal.lower())
        mentioned = [name for name in self.used if re.search(option(name).mention, text)]
        if not mentioned:
            return frozenset()
        first = min(option(name).blame for name in mentioned)
        blamed = {name for name in mentioned if option(name).blame == first}
        has_thinking_mode = any(name.startswith(f"{ANY_THINKING_MODE}=") for name in blamed)
        if has_thinking_mode and _UNKNOWN_FIELD.search(text):  # then no other value of it would do
            blamed.add(ANY_THINKING_MODE)
        return frozenset(blamed)


def option(name: str) -> Option:
    return OPTIONS[base_name(name)]


def base_name(name: str) -> str:
    """The option's key in `OPTIONS`: `thinking` for `thinking=low`."""
    return name.partition("=")[0]


def of_thinking_mode(mode_name: str) -> str:
    return f"{ANY_THINKING_MODE}={mode_name}"
