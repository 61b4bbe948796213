"""Alibaba's DashScope. All but the rule on forced tools is unconfirmed."""

from tests.routing.vendors.base import require
from tests.routing.vendors.chat import ChatMock, check_json_is_named, check_no_developer, check_tool_pairs


class DashScope(ChatMock):
    preset = "dashscope"
    models = ("qwen-flash", "qwen-plus")
    base_path = "/compatible-mode/v1"
    reasoning_field = "reasoning_content"
    limit_fields = ("max_tokens",)
    thinking_is_in_limit = False  # `thinking_budget` caps it instead

    def error_body(self, refusal):
        message = f"<{refusal.status}> InternalError.Algo.InvalidParameter: {refusal.message}"
        fields = {"message": message, "code": "invalid_parameter_error"}
        return {"error": super().error_body(refusal)["error"] | fields}

    def check(self, ask):
        check_no_developer(ask, "developer is not one of ['system', 'assistant', 'user', 'tool', 'function']")
        check_json_is_named(ask)
        check_tool_pairs(ask)
        thinks = ask.body.get("enable_thinking", ask.model.startswith("qwen3"))
        restricted = "The value of the enable_thinking parameter is restricted to True."
        require(thinks or "-thinking" not in ask.model, restricted)
        if not thinks:
            return
        ask.effort, ask.thinking_budget = "medium", ask.body.get("thinking_budget", ask.thinking_budget)
        require(ask.thinking_budget > 0, "The thinking_budget parameter must be a positive integer.")
        require(
            ask.body.get("stream"), "parameter.enable_thinking must be set to false for non-streaming calls"
        )
        require(not ask.json_mode, "Json mode response is not supported when enable_thinking is true")
        forced = "The tool_choice parameter does not support being set to required or object in thinking mode"
        require(not ask.forced, forced)
