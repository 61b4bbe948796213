"""What one attempt asks of its endpoint, before it is put into any protocol's words.

It is built from an allow-list: nothing of the client's request is passed through unread.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from innerpond.model import Message, Tools
from innerpond_router.providers import options
from innerpond_router.providers.attempt import Attempt, ToolContext

_JSON_OBJECT = {"type": "json_object"}
_ANY_OBJECT = {"type": "json_schema", "json_schema": {"name": "reply", "schema": {"type": "object"}}}
_UNSUPPORTED_BOUNDS = {"maxItems", "minLength", "maxLength", "minimum", "maximum", "multipleOf"}
_SHORT_ID_CHARS = 9  # Mistral's templates take no other length


@dataclass(frozen=True, slots=True)
class Prompt:
    """The messages, tools and format of a call, fitted to what its endpoint takes."""

    messages: list[Message]
    tool_contexts: list[ToolContext]  # one for each message
    tools: Tools | None
    response_format: Mapping[str, Any] | None


def prompt_of(attempt: Attempt, has_json_mode: bool = True) -> Prompt:
    tools, about_tools = _tools(attempt)
    response_format, about_format = _response_format(attempt, has_json_mode)
    messages: list[Message] = []
    contexts: list[ToolContext] = []
    for index, message in enumerate(_with_written_calls(_with_system_message(attempt), attempt)):
        follows_tool = bool(messages) and messages[-1].role == "tool"
        if message.role == "user" and follows_tool and not attempt.options.use("user_after_tool"):
            messages.append(Message("assistant", ("OK.",)))
            contexts.append({})
        if message.parts:
            messages.append(_with_tool_ids(message, attempt))
            contexts.append(attempt.earlier_tool_contexts.get(index, {}))

    if about_tools or about_format:
        index = max(index for index, message in enumerate(messages) if message.role == "user")
        *shared, task = messages[index].parts
        messages[index] = Message("user", (*shared, task + about_tools + about_format))
    return Prompt(messages, contexts, tools, response_format)


def sampling_of(attempt: Attempt, unsupported: frozenset[str] = frozenset()) -> dict[str, Any]:
    """The sampling fields to send. Those of the caller's that cannot go are listed in `attempt.unapplied`."""
    endpoint = attempt.endpoint
    call = attempt.call
    preset = endpoint.preset
    omits = preset.omits | endpoint.omit | unsupported
    never_thinks = endpoint.reasoning_tokens == 0
    if never_thinks:  # then it is an older model, and those take a temperature
        omits = (omits - {"temperature"}) | endpoint.omit
    may_think = attempt.thinking.tokens > 0 or (preset.thinks == "yes" and attempt.thinking.effort != "none")
    if may_think:
        omits |= preset.omits_while_thinking

    fields = {}
    for name, value in call.sampling.items():
        if name not in omits and name not in endpoint.extra_body and attempt.options.use(name):
            fields[name] = value
        else:
            attempt.unapplied.append(name)
    if call.temperature is None or "temperature" in call.sampling or "temperature" in omits:
        return fields
    # A role's temperature is not worth the risk of a refusal.
    is_safe = never_thinks or "temperature" not in preset.omits_while_thinking
    if is_safe and attempt.options.use("role_temperature"):
        fields["temperature"] = call.temperature
    return fields


def thinking_fields(attempt: Attempt) -> Mapping[str, Any]:
    mode = attempt.thinking.mode
    if mode is None:
        return {}
    attempt.options.use(options.of_thinking_mode(mode.name))
    return mode.fields


def token_limit(attempt: Attempt) -> int:
    """The limit to send. Room for thinking is noted as an option, since an endpoint may refuse so much."""
    if attempt.thinking.tokens:
        attempt.options.use("thinking_room")
    return attempt.token_limit


def cache_marks(attempt: Attempt) -> frozenset[int] | None:
    if attempt.cache_marks is None or not attempt.options.use("cache_marks"):
        return None
    return attempt.cache_marks


def finished(fields: Mapping[str, Any], attempt: Attempt) -> dict[str, Any]:
    """Pins the price tier, and gives the endpoint's own `omit` and `extra_body` the last word."""
    endpoint = attempt.endpoint
    tiers = endpoint.preset.price_tiers
    if tiers:
        fields = {**fields, tiers.field: tiers.standard}
    kept = {name: value for name, value in fields.items() if value is not None and name not in endpoint.omit}
    return merged(kept, endpoint.extra_body)


def merged(fields: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """A deep merge, in which `more` wins."""
    result = dict(fields)
    for name, value in more.items():
        if isinstance(value, Mapping) and isinstance(result.get(name), Mapping):
            result[name] = merged(result[name], value)
        else:
            result[name] = value
    return result


def _with_system_message(attempt: Attempt) -> tuple[Message, ...]:
    """Joins the system message to the next one, for an endpoint that refuses the system role.

    A message with no parts is left in its place, so that the others keep their indexes.
    """
    messages = attempt.call.messages
    if messages[0].role != "system" or attempt.options.use("system_role"):
        return messages
    system, first, *rest = messages
    parts = (f"{system.text}\n\n{first.parts[0]}", *first.parts[1:])
    return (Message("system", ()), replace(first, parts=parts), *rest)


def _with_written_calls(messages: tuple[Message, ...], attempt: Attempt) -> list[Message]:
    """Tool calls that the model wrote as text go back as text, and so do their results.

    A server that cannot parse such calls may not show them to the model either, which would then call again.
    """
    result: list[Message] = []
    first_result = None  # the index of the message that gathers the results of written calls
    for index, message in enumerate(messages):
        written = attempt.earlier_tool_contexts.get(index, {}).get("as_written")
        if written:
            result.append(Message("assistant", (message.text + written,)))
            first_result = index + 1
        elif message.role == "tool" and first_result:
            result.append(Message("user", ()))
            response = f"<tool_response>\n{message.text}\n</tool_response>\n"
            result[first_result] = Message("user", (result[first_result].text + response,))
        else:
            result.append(message)
            first_result = None
    return result


def _with_tool_ids(message: Message, attempt: Attempt) -> Message:
    """Ids that one provider made may be too long or too odd for another."""
    if not (message.tool_calls or message.tool_call_id) or attempt.options.use("tool_ids"):
        return message

    def short(call_id: str) -> str:
        return hashlib.sha256(call_id.encode()).hexdigest()[:_SHORT_ID_CHARS]

    if message.tool_call_id:
        return replace(message, tool_call_id=short(message.tool_call_id))
    calls = tuple(replace(call, id=short(call.id)) for call in message.tool_calls)
    return replace(message, tool_calls=calls)


def _tools(attempt: Attempt) -> tuple[Tools | None, str]:
    """The tools to offer, and what the prompt must say in place of a `tool_choice`."""
    tools = attempt.call.tools
    if tools is None or tools.choice != "required":
        return tools, ""
    forces = attempt.endpoint.preset.forces_tools
    if tools.name:
        if forces == "by_name" and attempt.options.use("named_tool"):
            return tools, ""
        named = tuple(function for function in tools.functions if function["name"] == tools.name)
        tools = replace(tools, functions=named, name="")
    if forces != "never" and attempt.options.use("required_tool"):
        return tools, ""
    return replace(tools, choice="auto"), "\nReply by calling a tool."


def _response_format(attempt: Attempt, has_json_mode: bool) -> tuple[Mapping[str, Any] | None, str]:
    """The format to ask for, and what the prompt must say for whatever that does not enforce."""
    call = attempt.call
    wanted = call.response_format
    if wanted is None:
        return None, ""
    endpoint = attempt.endpoint
    preset = endpoint.preset
    use = attempt.options.use
    can_send = "response_format" not in endpoint.omit and not attempt.schema_in_prompt
    takes_json_mode = can_send and has_json_mode
    takes_schemas = can_send and preset.schemas != "json_object"

    if wanted["type"] == "json_object":
        words = "\nReply with one JSON object and nothing else."
        if not takes_json_mode:
            return None, words
        if takes_schemas and not use("json_object"):
            return _ANY_OBJECT, words
        return wanted, words  # several providers refuse JSON mode unless the prompt asks for JSON

    schema = wanted["json_schema"]["schema"]
    if preset.refuses_bounds and _has_open_object(schema):
        takes_schemas = False
    if takes_schemas and use("json_schema" if call.is_callers_format else "own_schema"):
        if preset.refuses_bounds:
            json_schema = {**wanted["json_schema"], "schema": _without_bounds(schema)}
            return {**wanted, "json_schema": json_schema}, ""
        return wanted, ""
    words = f"\nReply only with JSON that follows this schema: {json.dumps(schema, ensure_ascii=False)}"
    if takes_json_mode and (call.is_callers_format or use("own_json_object")):
        return _JSON_OBJECT, words
    return None, words


def _has_open_object(schema: Any) -> bool:
    """Whether it has a map or a free object, which could only be empty once closed."""
    if isinstance(schema, list):
        return any(map(_has_open_object, schema))
    if not isinstance(schema, dict):
        return False
    more = schema.get("additionalProperties")
    if schema.get("type") == "object" and (more or (more is None and not schema.get("properties"))):
        return True
    return any(map(_has_open_object, schema.values()))


def _without_bounds(schema: Any) -> Any:
    """The schema as Claude takes it: with closed objects, and without the bounds that it refuses."""
    if isinstance(schema, list):
        return [_without_bounds(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: _without_bounds(value) for key, value in schema.items() if not _is_bound(key, value)}
    if schema.get("type") == "object":
        kept["additionalProperties"] = False
    return kept


def _is_bound(key: str, value: Any) -> bool:
    if not isinstance(value, int | float):  # a property may be named `maximum` too
        return False
    return key in _UNSUPPORTED_BOUNDS or (key == "minItems" and value > 1)
