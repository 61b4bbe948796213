"""OpenRouter, which drops the parameters that a model lacks and passes on its maker's refusals."""

import json
import re

from tests.routing.vendors import anthropic, caching, openai, responses
from tests.routing.vendors.base import Refusal, require
from tests.routing.vendors.chat import ChatMock, calls_this_turn, check_tool_pairs
from tests.routing.vendors.gemini import MISSING_SIGNATURE

_MUST_REASON = (
    r"anthropic/claude-(sonnet|opus)-5\.[56]|google/gemini-3\.[5-9]|openai/gpt-6(\.\d-sol|.*-astra)"
)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def _claude(ask):
    maker, _, model = ask.model.partition("/")
    return maker == "anthropic" and anthropic.claude(model.replace(".", "-"))


def _has_breakpoints(model):
    return openai.has_breakpoints(model.removeprefix("openai/"))


class OpenRouter(ChatMock):
    preset = "openrouter"
    models = ("openai/gpt-6-luna", "anthropic/claude-sonnet-5.5")
    base_path = "/api/v1"
    reasoning_field = "reasoning"
    bills_cancelled = True

    def error_body(self, refusal):
        more = {"metadata": refusal.fields["metadata"]} if "metadata" in refusal.fields else {}
        return {"error": {"message": refusal.message, "code": refusal.status} | more}

    def mark(self, model, part):
        return part.get("prompt_cache_breakpoint" if _has_breakpoints(model) else "cache_control")

    def check(self, ask):
        require("/" in ask.model, f"{ask.model} is not a valid model ID")
        reasoning, claude = ask.body.get("reasoning") or {}, _claude(ask)
        default = claude.default_effort if claude else "none" if "/gpt-4" in ask.model else "medium"
        ask.effort = reasoning.get("effort") or ask.body.get("reasoning_effort") or default
        require(ask.effort in _EFFORTS, "reasoning.effort: Invalid option")
        if reasoning.get("enabled") is False:
            ask.effort = "none"
        ask.thinking_budget = reasoning.get("max_tokens") or ask.thinking_budget
        mandatory = "Reasoning is mandatory for this endpoint and cannot be disabled."
        require(ask.effort != "none" or not re.match(_MUST_REASON, ask.model), mandatory)
        try:
            check_tool_pairs(ask)
            if claude:
                anthropic.check_as_claude(ask, claude)
            if ask.model.startswith("google/gemini-3"):
                require(
                    all(each.get("reasoning_details") for each in calls_this_turn(ask)), MISSING_SIGNATURE
                )
        except Refusal as refusal:
            # The maker's reason is only in the metadata.
            raw = json.dumps({"error": {"type": "invalid_request_error", "message": refusal.message}})
            metadata = {"raw": raw, "provider_name": ask.model.partition("/")[0]}
            raise Refusal("Provider returned error", metadata=metadata) from refusal

    def use_cache(self, ask, bill):
        if claude := _claude(ask):
            return caching.cache_control(self.cache, ask, bill, claude.cache_minimum)
        rule = caching.breakpoints if _has_breakpoints(ask.model) else caching.automatic
        return rule(self.cache, ask, bill)

    def shows_thinking(self, ask):
        return not ask.model.startswith(("openai/", "anthropic/", "google/"))

    def usage(self, bill):
        details = responses.cache_details(bill)
        return super().usage(bill) | {"prompt_tokens_details": details, "cost": bill.dollars}

    def _details(self, reply):
        detail = {
            "type": "reasoning.encrypted",
            "data": f"sealed-{reply.id}",
            "id": reply.call_id,
            "index": 0,
        }
        return {"reasoning_details": [detail]} if reply.thoughts else {}

    def events(self, ask, reply):
        yield ": OPENROUTER PROCESSING"
        yield from super().events(ask, reply)

    def ending(self, ask, reply):
        yield self.chunk(ask, reply, self.finish(reply), content="", **self._details(reply))
        yield self.chunk(ask, reply, content="") | {"usage": self.usage(reply.bill)}

    def whole(self, ask, reply):
        answer = super().whole(ask, reply)
        answer["choices"][0]["message"] |= self._details(reply)
        return answer
