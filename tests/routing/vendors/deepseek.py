"""DeepSeek, which thinks unless told not to, and ignores fields that it does not know."""

from tests.routing.vendors.base import require
from tests.routing.vendors.chat import (
    ChatMock,
    calls_this_turn,
    check_json_is_named,
    check_no_developer,
    check_tool_pairs,
)

_EFFORTS = {"minimal": "low", "low": "low", "medium": "high", "high": "high", "xhigh": "high", "max": "max"}
_UNREADABLE = "Failed to deserialize the JSON body into the target type"


class DeepSeek(ChatMock):
    preset = "deepseek"
    models = ("deepseek-flash", "deepseek-v4-pro")
    limit_fields = ("max_tokens",)
    reasoning_field = "reasoning_content"

    def error_body(self, refusal):
        return {
            "error": super().error_body(refusal)["error"] | {"param": None, "code": "invalid_request_error"}
        }

    def check(self, ask):
        check_no_developer(ask, f"{_UNREADABLE}: messages[0].role: unknown variant `developer`")
        require(not ask.schema, "This response_format type is unavailable now")
        check_json_is_named(ask)
        check_tool_pairs(ask)
        # `none` is documented only for its Responses format; that chat refuses it is unconfirmed.
        effort = ask.body.get("reasoning_effort") or "high"
        require(effort in _EFFORTS, f"{_UNREADABLE}: reasoning_effort: unknown variant `{effort}`")
        if (ask.body.get("thinking") or {}).get("type") == "disabled":
            return
        ask.effort = _EFFORTS[effort]
        require(not ask.forced, "Thinking mode does not support this tool_choice")
        for message in calls_this_turn(ask):
            lost = "The `reasoning_content` in the thinking mode must be passed back to the API."
            require(message.get("reasoning_content") is not None, lost)

    def usage(self, bill):
        missed = bill.input_tokens - bill.cached_tokens
        cache = {"prompt_cache_hit_tokens": bill.cached_tokens, "prompt_cache_miss_tokens": missed}
        return super().usage(bill) | cache

    def ending(self, ask, reply):
        yield self.chunk(ask, reply, self.finish(reply), content="") | {"usage": self.usage(reply.bill)}
