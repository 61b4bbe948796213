"""vLLM's server, with a model whose chat template thinks by default. It ignores unknown fields."""

from tests.routing.vendors.base import require
from tests.routing.vendors.chat import ChatMock


class Vllm(ChatMock):
    preset = "vllm"
    models = ("Qwen/Qwen3-8B", "Qwen/Qwen3-32B")
    reasoning_field = "reasoning"
    parses_tools = True  # started with a tool parser

    def error_body(self, refusal):
        kind = "NotFoundError" if refusal.status == 404 else "BadRequestError"
        return {"error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.status}}

    def check(self, ask):
        require(ask.model in self.models, f"The model `{ask.model}` does not exist.", 404)
        require(ask.tools or not ask.forced, "When using `tool_choice`, `tools` must be set.")
        unparsed = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
        require(self.parses_tools or not ask.tools or ask.choice != "auto", unparsed)
        # The template has only a switch, so a low effort thinks as long as a high one.
        switches = {"enable_thinking": ask.body.get("reasoning_effort") != "none"}
        switches |= ask.body.get("chat_template_kwargs") or {}
        ask.effort = "medium" if switches["enable_thinking"] else "none"
