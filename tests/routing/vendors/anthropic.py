"""Anthropic's Messages API."""

import hashlib
import json
import re
from dataclasses import dataclass

from tests.routing.vendors import caching
from tests.routing.vendors.base import Ask, Block, Mock, given, message_blocks, require, shown
from tests.routing.vendors.schemas import check_for_claude

_FIELDS = """cache_control container inference_geo max_tokens messages metadata model output_config
service_tier speed stop_sequences stream system temperature thinking tool_choice tools top_k top_p"""
_BLOCK_FIELDS = {
    "text": "text citations cache_control",
    "tool_use": "id name input caller cache_control",
    "tool_result": "tool_use_id content is_error cache_control",
    "thinking": "thinking signature",
}
_USE_ADAPTIVE = 'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'


@dataclass(frozen=True)
class Claude:
    thinking_types: tuple
    default_effort: str
    cache_minimum: int = 512
    takes_forced_tools: bool = True
    old: bool = False  # takes prefill and sampling, but not `effort` or `inference_geo`


_ALWAYS_THINKS = Claude(("adaptive",), "medium", takes_forced_tools=False)
_MODELS = {
    "claude-haiku-4-5": Claude(("enabled", "disabled"), "none", 4096, old=True),
    "claude-sonnet-4-5": Claude(("enabled", "disabled"), "none", 1024, old=True),
    "claude-haiku-5-5": Claude(("adaptive", "disabled"), "medium"),
    "claude-sonnet-5-5": Claude(("adaptive", "between_tools"), "high", takes_forced_tools=False),
    "claude-opus-5-5": _ALWAYS_THINKS,
    "claude-opus-5-6": _ALWAYS_THINKS,
    "claude-sonnet-5-6": _ALWAYS_THINKS,
}


def claude(model):
    found = _MODELS.get(re.sub(r"-\d{8}$", "", model))
    require(found, f"model: {model}", 404, type="not_found_error")
    return found


def check_as_claude(ask, model):
    """The rules that hold through a reseller too."""
    unforced = 'tool_choice: type "tool" and "any" are not supported for this model.'
    require(model.takes_forced_tools or not ask.forced, unforced)
    require(
        model.old or ask.blocks[-1].role != "assistant",
        "This model does not support assistant message prefill. "
        "The conversation must end with a user message.",
    )
    marks = sum(bool(block.mark) for block in ask.blocks) + len(given(ask.body, ["cache_control"]))
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
    check_for_claude(ask.schema)


def _check_known(fields, known, where=""):
    for name in fields:
        require(name in known.split(), f"{where}{name}: Extra inputs are not permitted")


def _listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _blocks(role, content, where):
    blocks = []
    require(content, f"{where}: all messages must have non-empty content")
    for at, part in enumerate(_listed(content)):
        kind, mark = part.get("type"), part.get("cache_control")
        require(kind in _BLOCK_FIELDS, f"{where}.{at}: Input tag '{kind}' does not match any expected tag")
        _check_known(part, f"type {_BLOCK_FIELDS[kind]}", f"{where}.{at}.{kind}.")
        if kind == "text":
            require(part["text"].strip(), "messages: text content blocks must contain non-whitespace text")
            blocks.append(Block(role, part["text"], mark))
        elif kind == "tool_use":
            pattern = "^[a-zA-Z0-9_-]+$"
            require(re.match(pattern, part["id"]), f"{where}.{at}.tool_use.id: should match '{pattern}'")
            require(isinstance(part["input"], dict), f"{where}.{at}.tool_use.input: should be a dictionary")
            blocks.append(Block(role, json.dumps([part["name"], part["input"]]), mark))
        elif kind == "tool_result":
            blocks.append(
                Block("tool", "".join(each["text"] for each in _listed(part.get("content", ""))), mark)
            )
    for block in blocks[-1:]:
        block.ends_message = True
    return blocks or message_blocks(role, [])


def _signature(tools, blocks):
    """A thinking block is bound to the tools and all the words that came before it."""
    before = json.dumps([tools, [(block.role, block.text) for block in blocks]], sort_keys=True)
    return hashlib.sha256(before.encode()).hexdigest()


class Anthropic(Mock):
    preset = "anthropic"
    models = ("claude-haiku-5-5", "claude-sonnet-5-5")
    paths = ("/messages",)
    key_header = "x-api-key"
    multipliers = (("us", 1.1),)
    project_tier = "global"  # the workspace's `default_inference_geo`
    # The docs ask for thinking blocks back with a tool result, but adaptive thinking is not known to insist.
    insists_on_thinking = False

    def __init__(self, **settings):
        super().__init__(**settings)
        self.thought_out_calls = set()

    def error_body(self, refusal):
        kind = {401: "authentication_error", 404: "not_found_error"}.get(
            refusal.status, "invalid_request_error"
        )
        return {"type": "error", "error": {"type": kind, "message": refusal.message}, "request_id": "req_1"}

    def read(self, path, body, headers):
        require("anthropic-version" in headers, "anthropic-version: header is required")
        _check_known(body, _FIELDS)
        for name in ("model", "max_tokens", "messages"):
            require(body.get(name), f"{name}: Field required")
        model, config = claude(body["model"]), body.get("output_config") or {}
        _check_known(config, "effort format", "output_config.")
        _check_known(config.get("format") or {}, "type schema", "output_config.format.")
        ask = Ask(body, "messages", body["model"], [], body["max_tokens"])
        ask.schema = (config.get("format") or {}).get("schema")
        self._read_tools(ask)
        self._read_thinking(ask, model, config.get("effort"))
        self._read_messages(ask)
        self._read_tier(ask, model)
        check_as_claude(ask, model)
        sampling = given(body, ["temperature", "top_p", "top_k"])
        for name in sampling:
            thinks = ask.effort != "none"
            require(body[name] == 1 or model.old, f"`{name}` is deprecated for this model.")
            require(body[name] == 1 or not thinks, f"`{name}` may only be set to 1 when thinking is enabled.")
        both = "`temperature` and `top_p` cannot both be specified for this model. Please use only one."
        require(sampling[:2] != ["temperature", "top_p"], both)
        require((body.get("temperature") or 0) <= 1, "temperature: range: 0..1")
        require(isinstance(body.get("stop_sequences", []), list), "stop_sequences: should be a valid list")
        return ask

    def _read_tools(self, ask):
        for at, tool in enumerate(ask.body.get("tools") or ()):
            _check_known(
                tool, "type name description input_schema strict cache_control", f"tools.{at}.custom."
            )
            require("input_schema" in tool, f"tools.{at}.custom.input_schema: Field required")
            ask.tools[tool["name"]] = tool["input_schema"]
        choice = ask.body.get("tool_choice") or {"type": "auto"}
        require(isinstance(choice, dict), "tool_choice: Input should be a valid dictionary")
        choices = {"auto": "auto", "none": "none", "any": "required", "tool": choice.get("name")}
        require(choices.get(choice["type"]), f"tool_choice: Input tag '{choice['type']}' is not expected")
        ask.choice = choices[choice["type"]]

    def _read_thinking(self, ask, model, effort):
        thinking = ask.body.get("thinking") or {}
        kind = thinking.get("type")
        if kind and kind not in model.thinking_types:
            require(kind != "adaptive", "adaptive thinking is not supported on this model")
            require(kind != "between_tools", '"thinking.type.between_tools" is not supported for this model.')
            require(
                kind != "disabled" or "between_tools" not in model.thinking_types,
                'To turn thinking off on this model, send "thinking": {"type": "between_tools"} '
                'instead of {"type": "disabled"}.',
            )
            require(False, f'"thinking.type.{kind}" is not supported for this model. {_USE_ADAPTIVE}')
        require(not (effort and model.old), "This model does not support the effort parameter.")
        require(
            effort in (None, "low", "medium", "high", "xhigh", "max"),
            "output_config.effort: Input should be 'low', 'medium', 'high', 'xhigh' or 'max'",
        )
        ask.effort = effort or model.default_effort
        if kind in ("disabled", "between_tools"):
            _check_known(thinking, "type", f"thinking.{kind}.")
            too_high = f"output_config.effort '{effort}' is not supported when thinking is disabled."
            require(effort not in ("xhigh", "max"), too_high)
            ask.effort = "none"
        elif kind == "enabled":
            ask.effort, ask.thinking_budget = "high", thinking.get("budget_tokens", 0)
            too_low = "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
            require(ask.thinking_budget >= 1024, too_low)
            require(
                ask.thinking_budget < ask.limit, "`max_tokens` must be greater than `thinking.budget_tokens`."
            )
            require(not ask.forced, "Thinking may not be enabled when tool_choice forces tool use.")

    def _read_messages(self, ask):
        if system := ask.body.get("system"):
            ask.blocks += _blocks("system", system, "system")
        manual = (ask.body.get("thinking") or {}).get("type") == "enabled"
        insists = ask.effort != "none" and (manual or self.insists_on_thinking)
        messages, waiting = ask.body["messages"], set()
        for at, message in enumerate(messages):
            where = f"messages.{at}.content"
            _check_known(message, "role content", f"messages.{at}.")
            require(
                message["role"] in ("user", "assistant"), f'messages: Unexpected role "{message["role"]}".'
            )
            blocks, parts = _blocks(message["role"], message["content"], where), _listed(message["content"])
            results = {part["tool_use_id"] for part in parts if part["type"] == "tool_result"}
            require(results <= waiting, f"{where}: unexpected `tool_use_id` found in `tool_result` blocks")
            require(waiting <= results, f"messages.{at - 1}: `tool_use` ids were found without `tool_result`")
            waiting = {part["id"] for part in parts if part["type"] == "tool_use"}
            if parts[0]["type"] == "thinking":
                require(
                    parts[0].get("signature") == _signature(ask.tools, ask.blocks),
                    f"{where}.0: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation.",
                )
            elif insists and at == len(messages) - 2:
                lost = f"{where}.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`."
                require(not waiting & self.thought_out_calls, lost)
            ask.blocks += blocks

    def _read_tier(self, ask, model):
        geo = ask.body.get("inference_geo")
        require(not (geo and model.old), f"'{ask.model}' does not support inference_geo.")
        require(geo in (None, "global", "us"), "inference_geo: Input should be 'global' or 'us'")
        known = ask.body.get("service_tier") in (None, "auto", "standard_only")
        require(known, "service_tier: Input should be 'auto' or 'standard_only'")
        ask.tier = "not_available" if model.old else geo or self.project_tier

    def use_cache(self, ask, bill):
        return caching.cache_control(self.cache, ask, bill, claude(ask.model).cache_minimum)

    def whole(self, ask, reply):
        bill = reply.bill
        return {
            "id": f"msg_{reply.id}",
            "type": "message",
            "role": "assistant",
            "model": ask.model,
            "content": [self._thought(ask, reply)] * bool(reply.thoughts)
            + [_spoken(reply)] * bool(reply.pieces),
            "stop_reason": "max_tokens" if reply.cut else "tool_use" if reply.tool else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": bill.input_tokens - bill.cached_tokens - bill.written_tokens,
                "cache_read_input_tokens": bill.cached_tokens,
                "cache_creation_input_tokens": bill.written_tokens,
                "output_tokens": max(1, bill.output_tokens),
                "output_tokens_details": {"thinking_tokens": bill.thinking_tokens},
                "service_tier": "standard",
                "inference_geo": ask.tier,
            },
        }

    def _thought(self, ask, reply):
        default = "summarized" if claude(ask.model).old else "omitted"
        hidden = ((ask.body.get("thinking") or {}).get("display") or default) == "omitted"
        text = "" if hidden else reply.thought
        return {"type": "thinking", "thinking": text, "signature": _signature(ask.tools, ask.blocks)}

    def events(self, ask, reply):
        index = 0

        def start(block):
            return {"type": "content_block_start", "index": index, "content_block": block}

        def delta(kind, name):
            return lambda text: {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, name: text},
            }

        yield {
            "type": "message_start",
            "message": self.whole(ask, reply) | {"content": [], "stop_reason": None},
        }
        if reply.thoughts:
            self.thought_out_calls.add(_call_id(reply))
            thought = self._thought(ask, reply)
            yield start(thought | {"thinking": "", "signature": ""})
            yield {"type": "ping"}
            wrap = delta("thinking_delta", "thinking") if thought["thinking"] else None
            yield from shown(self.thinking(reply), wrap)
            yield delta("signature_delta", "signature")(thought["signature"])
            yield {"type": "content_block_stop", "index": index}
            index += 1
        if reply.pieces:
            yield start(_spoken(reply) | ({"input": {}} if reply.tool else {"text": ""}))
        wrap = delta("input_json_delta", "partial_json") if reply.tool else delta("text_delta", "text")
        yield from shown(self.speaking(reply), wrap)
        if reply.pieces:
            yield {"type": "content_block_stop", "index": index}
        # The counts are cumulative, and the tier is told only at the start.
        message = self.whole(ask, reply)
        counts = {name: count for name, count in message["usage"].items() if "tokens" in name}
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": counts}
        yield {"type": "message_stop"}


def _call_id(reply):
    return f"toolu_{reply.id}"


def _spoken(reply):
    if not reply.tool:
        return {"type": "text", "text": reply.text}
    arguments = {} if reply.cut else json.loads(reply.text)
    return {"type": "tool_use", "id": _call_id(reply), "name": reply.tool, "input": arguments}
