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
from innerpond_serving.api.file_parts import files_in, is_file_part
from innerpond_serving.api.limits import MOST_SCHEMA_BYTES, SETTINGS, check_shape, is_too_large
from innerpond_serving.api.sampling import Sampling, sampling_of
from innerpond_serving.api.tools import tools_of
from innerpond_serving.errors import RequestError
from innerpond_serving.request import ONLY_FILES, FilePart, Options
from innerpond_serving.store.usage import storable

MOST_MESSAGES = 1000
_MOST_TOOL_CALLS = 10_000  # in all the messages together
_SYSTEM_ROLES = ("system", "developer")
# Some clients send an earlier answer back with its reasoning in front.
_REPLAYED_REASONING = re.compile(
    r'\s*(<think>.*?</think>|<details type="reasoning".*?</details>)\s*', re.DOTALL
)


class Lenient(BaseModel):
    """Ignores fields that it does not know, and takes null as absent."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


Body = TypeVar("Body", bound=Lenient)


class _Function(Lenient):
    """The function that a tool call names, and its arguments as JSON."""

    name: str
    arguments: str = "{}"


class _ToolCall(Lenient):
    """A tool call in an earlier assistant message."""

    id: str
    function: _Function


class _Message(Lenient):
    """One message of the conversation."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str = ""
    tool_calls: list[_ToolCall] = Field([], fail_fast=True)
    tool_call_id: str = ""

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return content
        text = "\n".join(_text_of(part) for part in content if not is_file_part(part))
        if not text.strip() and any(map(is_file_part, content)):
            return ONLY_FILES
        return text


class _StreamOptions(Lenient):
    """Options for a streamed answer."""

    include_usage: bool = False


class _Format(Lenient):
    """The format that the answer must have."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _has_its_schema(self) -> "_Format":
        if self.type != "json_schema":
            self.json_schema = None
            return self
        schema = (self.json_schema or {}).get("schema")
        if not isinstance(schema, dict):
            raise ValueError("`json_schema.schema` must be an object")
        if is_too_large(schema):
            raise ValueError(f"a schema may have at most {MOST_SCHEMA_BYTES} bytes")
        return self


class ChatBody(Lenient):
    """The body of a chat completion request."""

    model: str
    messages: list[_Message] = Field(min_length=1, max_length=MOST_MESSAGES, fail_fast=True)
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
    user: Any = None
    # `parse_chat` validates this, so that an error can suggest the key that was meant.
    innerpond: Annotated[Options, SkipValidation] = Options()

    @field_validator("messages", mode="before")
    @classmethod
    def _have_few_enough_calls(cls, messages: Any) -> Any:
        if not isinstance(messages, list):
            return messages
        calls = [message.get("tool_calls") for message in messages if isinstance(message, dict)]
        if sum(len(listed) for listed in calls if isinstance(listed, list)) > _MOST_TOOL_CALLS:
            raise ValueError(f"they may have at most {_MOST_TOOL_CALLS} tool calls")
        return messages

    @field_validator("stop", mode="before")
    @classmethod
    def _as_list(cls, stop: Any) -> Any:
        if isinstance(stop, str):
            return [stop]
        return stop

    @field_validator("n")
    @classmethod
    def _is_one(cls, n: int) -> int:
        if n != 1:
            raise ValueError("only one choice can be given, so n must be 1")
        return n


@dataclass(frozen=True, slots=True)
class Chat:
    """A validated chat request: what to run, and how to send the answer."""

    model: str
    request: Request
    options: Options
    stream: bool
    include_usage: bool
    notes: tuple[str, ...]
    files: tuple[FilePart, ...] = ()
    user: str = ""

    @property
    def is_housekeeping(self) -> bool:
        """Whether this is Open WebUI asking for a title, tags or follow-ups."""
        question = self.request.question
        if not question.lstrip().startswith("### Task:"):
            return False
        _, _, after_opening_tag = question.partition("<chat_history>")
        return "</chat_history>" in after_opening_tag


def parse(kind: type[Body], data: Any) -> Body:
    """Validates a body, and raises its first fault as a `RequestError`."""
    try:
        return kind.model_validate(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        param = ".".join(str(part) for part in error["loc"])
        if error["type"] == "model_type":
            cause = "expected an object"
        else:
            cause = error["msg"].removeprefix("Value error, ")
        raise RequestError(400, "invalid_value", f"`{param or 'body'}`: {cause}.", param or None) from None


def parse_chat(data: Any) -> Chat:
    body = parse(ChatBody, data)
    check_shape(body.innerpond, SETTINGS, "innerpond")
    try:
        options = validate(Options, body.innerpond, within=["innerpond"])
    except ConfigError as error:
        raise RequestError(400, "invalid_value", str(error), "innerpond") from None

    tools = tools_of(body.model, body.tools, body.tool_choice, body.parallel_tool_calls)
    sampling = sampling_of(data)
    notes = sampling.notes
    if body.tools and not tools and body.tool_choice != "none":
        notes += ("The tools on offer were not used.",)

    return Chat(
        model=body.model,
        request=_request(body, tools, sampling),
        options=options,
        stream=body.stream,
        include_usage=body.stream_options.include_usage,
        notes=notes,
        files=files_in(data["messages"]),
        user=_user(body.user),
    )


async def check_schema(chat: Chat, param: str = "response_format") -> None:
    """Refuses a schema that no answer could be checked against, before an answer is paid for."""
    form = chat.request.response_format or {}
    if "json_schema" not in form:
        return
    fault = await schema_fault(form["json_schema"]["schema"])
    if fault:
        raise RequestError(
            400, "invalid_value", f"`{param}`: this is not a valid JSON schema: {fault}.", param
        )


def _user(given: Any) -> str:
    """It only labels usage, so no value is worth a refusal. Some clients send a number."""
    return storable(str(given)) if type(given) in (str, int) else ""


def _request(body: ChatBody, tools: Tools | None, sampling: Sampling) -> Request:
    system_prompts = []
    conversation = []
    for message in body.messages:
        if message.role not in _SYSTEM_ROLES:
            conversation.append(_as_earlier(message))
        elif message.content:
            system_prompts.append(message.content)

    while conversation and conversation[-1].role == "assistant" and not conversation[-1].as_prose:
        conversation.pop()  # a chat app's placeholder for the reply

    question_index = _question_index(conversation)
    before = conversation[:question_index]
    after = conversation[question_index + 1 :]

    response_format = None
    if body.response_format.type != "text":
        response_format = body.response_format.model_dump(exclude_none=True)

    return Request(
        question=conversation[question_index].text,
        system="\n\n".join(system_prompts),
        history=tuple(message for message in before if message.as_prose or message.role == "tool"),
        since=tuple(after),
        tools=tools,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop=tuple(text for text in body.stop if text),
        response_format=response_format,
        temperature=body.temperature,
        sampling=sampling.parameters,
        effort=sampling.effort,
    )


def _question_index(conversation: list[Earlier]) -> int:
    """The question is the last user message."""
    user_indexes = [index for index, message in enumerate(conversation) if message.role == "user"]
    has_question = user_indexes and conversation[user_indexes[-1]].text.strip()
    if not has_question or conversation[-1].tool_calls:
        problem = "`messages` needs a user message that has some text, and a result after each tool call."
        raise RequestError(400, "invalid_value", problem, "messages")
    return user_indexes[-1]


def _as_earlier(message: _Message) -> Earlier:
    if message.role == "assistant":
        calls = tuple(
            ToolCall(id=call.id, name=call.function.name, arguments=call.function.arguments)
            for call in message.tool_calls
        )
        return Earlier("assistant", _without_reasoning(message.content), tool_calls=calls)
    if message.role == "tool" and message.tool_call_id:
        return Earlier("tool", message.content, tool_call_id=message.tool_call_id)
    return Earlier("user", message.content)


def _without_reasoning(content: str) -> str:
    reasoning = _REPLAYED_REASONING.match(content)
    if reasoning:
        return content[reasoning.end() :]
    return content


def _text_of(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("reasoning", "thinking", "refusal"):
        return ""
    if kind not in ("text", "input_text", "output_text"):
        raise ValueError(
            f"only text and file parts are supported, not images or audio (got `{str(kind)[:40]}`)"
        )
    text = part.get("text")
    if not isinstance(text, str):
        raise ValueError("a text part needs a string in `text`")
    return text
