"""llama.cpp's server, with a model whose chat template thinks by default. It ignores unknown fields."""

from tests.routing.vendors import filler
from tests.routing.vendors.base import require
from tests.routing.vendors.chat import ChatMock


class LlamaCpp(ChatMock):
    preset = "llamacpp"
    models = ("SmolLM3-3B", "Qwen3-8B")
    reasoning_field = "reasoning_content"

    def error_body(self, refusal):
        return {
            "error": {"code": refusal.status, "message": refusal.message, "type": "invalid_request_error"}
        }

    def check(self, ask):
        grammar = ask.body.get("grammar")
        require(not (grammar and ask.schema), "Cannot use both json_schema and grammar")
        require(not (grammar and ask.tools), "Cannot use custom grammar constraints with tools.")
        if isinstance(ask.body.get("tool_choice"), dict):
            ask.choice = "auto"  # it reads only a string here
        thinks = (ask.body.get("chat_template_kwargs") or {}).get("enable_thinking", True)
        require(isinstance(thinks, bool), 'invalid type for "enable_thinking" (expected boolean)')
        prefilled = ask.blocks[-1].role == "assistant"
        require(
            not (thinks and prefilled), "Assistant response prefill is incompatible with enable_thinking."
        )
        # A grammar binds from the first token, which leaves no room to think.
        ask.effort = "medium" if thinks and not grammar else "none"

    def compose(self, ask):
        grammar = ask.body.get("grammar")
        return filler.from_grammar(self.rng, grammar) if grammar else super().compose(ask)

    def usage(self, bill):
        return {name: count for name, count in super().usage(bill).items() if name.endswith("_tokens")}

    def ending(self, ask, reply):
        *chunks, last = super().ending(ask, reply)
        yield from chunks
        yield last | {"timings": {"cache_n": reply.bill.cached_tokens}}
