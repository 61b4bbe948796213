"""Gemini's OpenAI-compatible layer."""

import re

from aiohttp import web

from tests.routing.vendor import DONE
from tests.routing.vendors.base import Refusal, require, shown
from tests.routing.vendors.chat import ChatMock, calls_this_turn, wants_usage

_FIELDS = """extra_body max_completion_tokens max_tokens messages model n parallel_tool_calls presence_penalty
reasoning_effort response_format service_tier stop stream stream_options temperature tool_choice tools top_p
user"""
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
_DUMMY_SIGNATURES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
_NO_MINIMAL = r"gemini-(3\.[7-9]|4|.*-pro)"
MISSING_SIGNATURE = "Function call is missing a thought_signature in functionCall parts."


class Gemini(ChatMock):
    preset = "gemini"
    models = ("gemini-3.5-flash-lite", "gemini-3.8-flash")
    base_path = "/v1beta/openai"
    multipliers = (("priority", 1.8), ("flex", 0.5))

    def __init__(self, **settings):
        super().__init__(**settings)
        self.signatures = set(_DUMMY_SIGNATURES)

    def throttle(self, seconds):
        """The next request gets a 429 whose wait is only in the body."""
        wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"}
        message = "You exceeded your current quota, please check your plan and billing details."
        body = self.error_body(Refusal(message, 429))
        body[0]["error"]["details"] = [wait]
        self.faults.append(web.json_response(body, status=429))

    def error_body(self, refusal):
        status = _STATUSES[refusal.status]
        return [{"error": {"code": refusal.status, "message": refusal.message, "status": status}}]

    def check(self, ask):
        for name in ask.body:
            unknown = f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
            require(name in _FIELDS.split(), unknown)
        ask.tier, ask.effort = ask.body.get("service_tier"), ask.body.get("reasoning_effort") or "medium"
        known = ask.effort in ("none", "minimal", "low", "medium", "high")
        require(known, f"Invalid reasoning_effort: {ask.effort}.")
        if ask.model.startswith("gemini-2.5-flash"):
            return
        # Only 2.5 is documented to stop thinking; that later models refuse `none` is unconfirmed.
        too_low = ask.effort == "none" or (ask.effort == "minimal" and re.match(_NO_MINIMAL, ask.model))
        require(not too_low, f"Thinking level {ask.effort.upper()} is not supported for this model.")
        require(ask.blocks[-1].role != "assistant", "Requests ending with a model turn are not supported.")
        for message in calls_this_turn(ask):
            # Of parallel calls, only the first is signed.
            extra = message["tool_calls"][0].get("extra_content") or {}
            signature = extra.get("google", {}).get("thought_signature")
            require(signature, MISSING_SIGNATURE)
            require(signature in self.signatures, "Corrupted thought signature.")

    def usage(self, bill):
        """Thinking is billed, but shows only in the total."""
        counts = super().usage(bill) | {"completion_tokens": bill.reply_tokens}
        del counts["completion_tokens_details"]
        return counts

    def call(self, reply):
        self.signatures.add(signature := f"Et{reply.id}+/==")
        return super().call(reply) | {"extra_content": {"google": {"thought_signature": signature}}}

    def events(self, ask, reply):
        def chunk(finish=None, **delta):
            counts = {"usage": self.usage(reply.bill)} if wants_usage(ask) else {}
            return self.chunk(ask, reply, finish, role="assistant", **delta) | counts

        yield from shown(self.thinking(reply))
        yield from shown(self.speaking(reply), None if reply.tool else lambda text: chunk(content=text))
        # Unconfirmed for current models: a call comes whole, with no index, and ends in `stop`.
        if reply.tool and not reply.cut:
            yield chunk(tool_calls=[self.call(reply)])
        yield chunk("length" if reply.cut else "stop")
        yield DONE
