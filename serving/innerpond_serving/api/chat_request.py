"""Reads a chat completion request as real clients send it."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationError,
    field_validator,
    model_validator,
)

from innerpond.model import ToolCall, Tools
from innerpond.request import Earlier, Request
from innerpond.text.json_validation import schema_fault
from innerpond.validation import ConfigError, validate
from innerpond_serving.api.tools import tools_of
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Options

MOST_MESSAGES = 1000
_REPLAYED_REASONING = re.compile(
    r'\s*(<think>.*?</think>|<details type="reasoning".*?</details>)\s*', re.DOTALL
)


class Lenient(BaseModel):
    """Ignores fields that it does not know, and takes null as absent."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


L = TypeVar("L", bound=Lenient)


class _Function(Lenient):
    name: str
    arguments: str = "{}"


class _ToolCall(Lenient):
    id: str
    function: _Function


class _Message(Lenient):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str = ""
    tool_calls: list[_ToolCall] = []
    tool_call_id: str = ""

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        return "\n".join(map(_text_of, content)) if isinstance(content, list) else content


class _StreamOptions(Lenient):
    include_usage: bool = False


class _Format(Lenient):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _has_its_schema(self) -> "_Format":
        if self.type == "json_schema" and not isinstance((self.json_schema or {}).get("schema"), dict):
            raise ValueError("`json_schema.schema` must be an object")
        if self.type == "json_schema" and (fault := schema_fault((self.json_schema or {})["schema"])):
            raise ValueError(f"this is not a valid JSON schema: {fault}")
        self.json_schema = self.json_schema if self.type == "json_schema" else None
        return self


class ChatBody(Lenient):
    model: str
    messages: list[_Message] = Field(min_length=1, max_length=MOST_MESSAGES)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    n: int = 1
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    stop: list[Annotated[str, Field(max_length=200)]] = Field([], max_length=4)
    response_format: _Format = _Format(type="text")
    tools: list[dict[str, Any]] = Field([], max_length=128)
    parallel_tool_calls: bool = True
    tool_choice: Any = "auto"
    innerpond: Annotated[Options, SkipValidation] = Options()  # validated apart, for errors that suggest

    @field_validator("stop", mode="before")
    @classmethod
    def _as_list(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @field_validator("n")
    @classmethod
    def _is_one(cls, n: int) -> int:
        if n != 1:
            raise ValueError("only one choice can be given, so n must be 1")
        return n


@dataclass(frozen=True, slots=True)
class Chat:
    model: str
    request: Request
    options: Options
    stream: bool
    include_usage: bool
    notes: tuple[str, ...]

    @property
    def is_housekeeping(self) -> bool:
        """Whether this is Open WebUI asking for a title, tags or follow-ups."""
        question = self.request.question
        return question.lstrip().startswith("### Task:") and 0 <= question.find(
            "<chat_history>"
        ) < question.rfind("</chat_history>")


def parse(kind: type[L], data: Any) -> L:
    try:
        return kind.model_validate(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        param = ".".join(map(str, error["loc"]))
        cause = (
            "expected an object"
            if error["type"] == "model_type"
            else error["msg"].removeprefix("Value error, ")
        )
        raise RequestError(400, "invalid_value", f"`{param or 'body'}`: {cause}.", param or None) from None


def parse_chat(data: Any) -> Chat:
    body = parse(ChatBody, data)
    try:
        options = validate(Options, body.innerpond, within=["innerpond"])
    except ConfigError as error:
        raise RequestError(400, "invalid_value", str(error), "innerpond") from None
    tools = tools_of(body.model, body.tools, body.tool_choice, body.parallel_tool_calls)
    is_unused = body.tools and not tools and body.tool_choice != "none"
    notes = ("The tools on offer were not used.",) if is_unused else ()
    return Chat(
        body.model, _request(body, tools), options, body.stream, body.stream_options.include_usage, notes
    )


def _request(body: ChatBody, tools: Tools | None) -> Request:
    system = [m.content for m in body.messages if m.role in ("system", "developer") and m.content]
    turns = [_earlier(m) for m in body.messages if m.role not in ("system", "developer")]
    last = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=None)
    if last is None or turns[-1].role == "assistant" or not turns[last].text.strip():
        message = "`messages` must end with a user message that has some text, or with a tool's result."
        raise RequestError(400, "invalid_value", message, "messages")
    form = body.response_format
    return Request(
        question=turns[last].text,
        system="\n\n".join(system),
        history=tuple(turn for turn in turns[:last] if turn.as_prose or turn.role == "tool"),
        since=tuple(turns[last + 1 :]),
        tools=tools,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop=tuple(filter(None, body.stop)),
        response_format=None if form.type == "text" else form.model_dump(exclude_none=True),
        temperature=body.temperature,
    )


def _earlier(message: _Message) -> Earlier:
    if message.role == "assistant":
        calls = tuple(
            ToolCall(call.id, call.function.name, call.function.arguments) for call in message.tool_calls
        )
        return Earlier("assistant", _without_reasoning(message.content), calls)
    if message.role == "tool" and message.tool_call_id:
        return Earlier("tool", message.content, (), message.tool_call_id)
    return Earlier("user", message.content)


def _without_reasoning(content: str) -> str:
    found = _REPLAYED_REASONING.match(content)
    return content[found.end() :] if found else content


def _text_of(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("reasoning", "thinking", "refusal"):
        return ""
    if kind not in ("text", "input_text", "output_text"):
        raise ValueError(
            f"only text parts are supported, not images, audio or files (got `{str(kind)[:40]}`)"
        )
    if not isinstance(text := part.get("text"), str):
        raise ValueError("a text part needs a string in `text`")
    return text
