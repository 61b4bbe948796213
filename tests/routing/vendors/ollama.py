"""Ollama's OpenAI-compatible layer, which ignores `think`, `chat_template_kwargs` and `tool_choice`."""

from tests.routing.vendor import DONE
from tests.routing.vendors.base import require, shown
from tests.routing.vendors.chat import ChatMock


class Ollama(ChatMock):
    preset = "ollama"
    models = ("qwen3:8b", "qwen3:32b")
    limit_fields = ("max_tokens",)
    reasoning_field = "reasoning"

    def check(self, ask):
        ask.choice = "auto"
        effort = (ask.body.get("reasoning") or {}).get("effort") or ask.body.get("reasoning_effort")
        require(effort in (None, "none", "low", "medium", "high"), f"invalid reasoning value: '{effort}'")
        if ask.model.startswith(("qwen3", "deepseek-r1")):
            ask.effort = "none" if effort == "none" else "medium"
        else:
            require(effort in (None, "none"), f'"{ask.model}" does not support thinking')

    def usage(self, bill):
        return {name: count for name, count in super().usage(bill).items() if name.endswith("_tokens")}

    def use_cache(self, ask, bill):
        return []  # it reports none

    def events(self, ask, reply):
        def chunk(content="", **delta):
            return self.chunk(ask, reply, role="assistant", content=content, **delta)

        yield from shown(self.thinking(reply), lambda text: chunk(reasoning=text))
        yield from shown(self.speaking(reply), None if reply.tool else chunk)
        if reply.tool and not reply.cut:
            yield chunk(tool_calls=[self.call(reply) | {"index": 0}])  # a call comes whole
        yield from self.ending(ask, reply)
        yield DONE
