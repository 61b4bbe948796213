"""OpenAI, on chat completions and Responses."""

import re

from tests.routing.vendors import caching, responses
from tests.routing.vendors.base import given, message_blocks, require
from tests.routing.vendors.chat import ChatMock, check_json_is_named, check_tool_pairs
from tests.routing.vendors.responses import check_known
from tests.routing.vendors.schemas import check_strict

_FIELDS = """audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
max_tokens messages metadata modalities model moderation n parallel_tool_calls prediction presence_penalty
prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort response_format
safety_identifier seed service_tier stop store stream stream_options temperature tool_choice tools
top_logprobs top_p user verbosity web_search_options"""
_SAMPLING = ("top_p", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs")
_MARK = "prompt_cache_breakpoint"
_TIERS = ("auto", "default", "flex", "priority", "fast")

# The first pattern that matches gives a model's default effort, and all that it takes.
_EFFORTS = {
    r".*-pro": ("high", "medium high xhigh"),
    r"gpt-6.*-astra|gpt-6\.\d-sol": ("medium", "low medium high xhigh max"),
    r"gpt-6|gpt-5\.6": ("medium", "none low medium high xhigh max"),
    r"gpt-5\.5": ("medium", "none low medium high xhigh"),
    r"gpt-5\.": ("none", "none low medium high xhigh"),
    r"gpt-5": ("medium", "minimal low medium high"),
    r"o\d": ("medium", "low medium high"),
    r"gpt-4": ("none", ""),
}
_RESPONSES_ONLY = r"-(pro|codex|cyber|deep-research)"
_TOOLS_NEED_NO_EFFORT = r"gpt-6|gpt-5\.[46]"
_INSTRUCTIONS_COME_LAST = r"gpt-6\.[2-9]"


def efforts(model):
    found = next((entry for pattern, entry in _EFFORTS.items() if re.match(pattern, model)), None)
    missing = f"The model `{model}` does not exist or you do not have access to it."
    require(found, missing, 404, code="model_not_found")
    return found[0], found[1].split()


def has_breakpoints(model):
    return re.match(r"gpt-6|gpt-5\.6", model)


def _refuse(body, names, advice=""):
    for name in given(body, names):
        problem = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
        require(False, problem, param=name, code="unsupported_parameter")


class OpenAI(ChatMock):
    preset = "openai"
    models = ("gpt-6-luna", "gpt-6.2-sol")
    paths = ("/chat/completions", "/responses")
    multipliers = (("priority", 2), ("flex", 0.5))
    project_tier = "default"

    def best_input_dollars(self):
        return caching.best_input_dollars(self.ledger)

    def real_model(self, name):
        return name

    def mark(self, model, part):
        return part.get(_MARK)

    def read(self, path, body, headers):
        if path != "/responses":
            return super().read(path, body, headers)
        ask = responses.read(body)
        model = self.real_model(ask.model)
        if (instructions := body.get("instructions")) and re.match(_INSTRUCTIONS_COME_LAST, model):
            ask.uncached_tail = instructions
        elif instructions:
            ask.blocks[:0] = message_blocks("system", [(instructions, None)])
        self._check_either(ask, model, "reasoning.effort", (body.get("reasoning") or {}).get("effort"))
        return ask

    def check(self, ask):
        body, model = ask.body, self.real_model(ask.model)
        elsewhere = "This model is only supported in v1/responses and not in v1/chat/completions."
        require(not re.search(_RESPONSES_ONLY, model), elsewhere, 404, param="model")
        check_known(body, _FIELDS)
        for at, message in enumerate(body["messages"]):
            for part in message["content"] if isinstance(message.get("content"), list) else ():
                mark = "" if message["role"] == "assistant" else _MARK
                check_known(part, f"type text {mark}", f"messages[{at}].content[0].")
        for name, needed in (("stream_options", "stream"), ("tool_choice", "tools")):
            problem = f"The '{name}' parameter is only allowed when '{needed}' is enabled."
            require(not body.get(name) or body.get(needed), problem, param=name)
        if efforts(model)[1]:
            _refuse(body, ["max_tokens"], " Use 'max_completion_tokens' instead.")
            _refuse(body, ["stop", "n"])
        elif body.get("reasoning_effort"):
            require(False, "Unrecognized request argument supplied: reasoning_effort")
        self._check_either(ask, model, "reasoning_effort", body.get("reasoning_effort"))
        require(
            not (ask.tools and ask.effort != "none" and re.match(_TOOLS_NEED_NO_EFFORT, model)),
            f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            param="reasoning_effort",
        )
        check_tool_pairs(ask)
        if form := (body.get("response_format") or {}).get("json_schema"):
            require("name" in form, "Missing required parameter: 'response_format.json_schema.name'.")
            if form.get("strict"):
                check_strict(ask.schema, f"response_format '{form['name']}'", "response_format")

    def _check_either(self, ask, model, effort_field, effort):
        body, (default, allowed) = ask.body, efforts(model)
        if not allowed:
            _refuse({effort_field: effort}, [effort_field])
        require(
            effort in (None, *allowed),
            f"Unsupported value: '{effort_field}' does not support '{effort}' with this model. "
            f"Supported values are: {', '.join(map(repr, allowed))}.",
            param=effort_field,
            code="unsupported_value",
        )
        ask.effort = effort or default
        if ask.effort != "none":
            _refuse(body, _SAMPLING)
            require(
                body.get("temperature") in (None, 1),
                f"Unsupported value: 'temperature' does not support {body.get('temperature')} with this "
                "model. Only the default (1) value is supported.",
                param="temperature",
                code="unsupported_value",
            )
        tier = body.get("service_tier") or "auto"
        require(tier in _TIERS, f"Invalid value: '{tier}'.", param="service_tier", code="invalid_value")
        ask.tier = {"auto": self.project_tier, "fast": "priority"}.get(tier, tier)
        self._check_caching(ask, model)
        check_json_is_named(ask)

    def _check_caching(self, ask, model):
        marks = [block.mark for block in ask.blocks if block.mark is not None]
        options = ask.body.get("prompt_cache_options")
        for name, used in (("prompt_cache_options", options), (_MARK, marks)):
            problem = f"{name} is not supported on this model"
            require(not used or has_breakpoints(model), problem, param=name, code="invalid_parameter")
        for mark in marks:
            valid = isinstance(mark, dict) and mark.get("mode") == "explicit"
            require(valid, "Invalid value. Supported values are: 'explicit'.", param=_MARK)
        key = ask.body.get("prompt_cache_key") or ""
        require(len(key) <= 64, "Invalid 'prompt_cache_key': string too long.", param="prompt_cache_key")

    def use_cache(self, ask, bill):
        rule = caching.breakpoints if has_breakpoints(self.real_model(ask.model)) else caching.automatic
        return rule(self.cache, ask, bill)

    def envelope(self, ask, reply):
        return super().envelope(ask, reply) | {"service_tier": ask.tier}

    def usage(self, bill):
        return super().usage(bill) | {"prompt_tokens_details": responses.cache_details(bill)}

    def events(self, ask, reply):
        return super().events(ask, reply) if ask.protocol == "chat" else responses.events(self, ask, reply)

    def whole(self, ask, reply):
        return super().whole(ask, reply) if ask.protocol == "chat" else responses.whole(ask, reply)
