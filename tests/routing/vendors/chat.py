"""Chat completions, with a hook wherever vendors differ."""

import json

from tests.routing.vendor import DONE
from tests.routing.vendors.base import Ask, Mock, message_blocks, require, shown


class ChatMock(Mock):
    limit_fields = ("max_completion_tokens", "max_tokens")
    reasoning_field = None  # None where thinking is hidden

    def check(self, ask):
        """Refuses what the vendor refuses, and sets the request's effort and tier."""

    def mark(self, model, part):
        """The cache breakpoint of a content part."""

    def shows_thinking(self, ask):
        return self.reasoning_field is not None

    def read(self, path, body, headers):
        require(body.get("model"), "you must provide a model parameter")
        require(body.get("messages"), "Missing required parameter: 'messages'.", param="messages")
        ask = Ask(body, "chat", body["model"], [])
        for message in body["messages"]:
            role = "system" if message["role"] == "developer" else message["role"]
            ask.blocks += message_blocks(role, self._parts(ask.model, message))
        ask.limit = next((body[name] for name in self.limit_fields if body.get(name)), None)
        for tool in body.get("tools") or ():
            require("function" in tool, "Missing required parameter: 'tools[0].function'.", param="tools")
            ask.tools[tool["function"]["name"]] = tool["function"].get("parameters")
        choice = body.get("tool_choice") or "auto"
        ask.choice = choice if isinstance(choice, str) else choice["function"]["name"]
        form = body.get("response_format") or {}
        ask.schema, ask.json_mode = (
            form.get("json_schema", {}).get("schema"),
            form.get("type") == "json_object",
        )
        self.check(ask)
        return ask

    def _parts(self, model, message):
        content = message.get("content") or []
        parts = [{"text": content}] if isinstance(content, str) else content
        calls = [(json.dumps(call["function"]), None) for call in message.get("tool_calls") or ()]
        return [(part.get("text", ""), self.mark(model, part)) for part in parts] + calls

    def envelope(self, ask, reply):
        return {"id": f"chatcmpl-{reply.id}", "created": 1, "model": ask.model}

    def chunk(self, ask, reply, finish=None, **delta):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return self.envelope(ask, reply) | {"object": "chat.completion.chunk", "choices": choices}

    def usage(self, bill):
        return {
            "prompt_tokens": bill.input_tokens,
            "completion_tokens": bill.output_tokens,
            "total_tokens": bill.input_tokens + bill.output_tokens,
            "prompt_tokens_details": {"cached_tokens": bill.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": bill.thinking_tokens},
        }

    def call(self, reply):
        function = {"name": reply.tool, "arguments": reply.text}
        return {"id": reply.call_id, "type": "function", "function": function}

    def finish(self, reply):
        return "length" if reply.cut else "tool_calls" if reply.tool else "stop"

    def events(self, ask, reply):
        def chunk(**delta):
            return self.chunk(ask, reply, **delta)

        def arguments(piece):
            return chunk(tool_calls=[{"index": 0, "function": {"arguments": piece}}])

        if self.shows_thinking(ask):
            yield chunk(role="assistant", content="")
            yield from shown(self.thinking(reply), lambda text: chunk(**{self.reasoning_field: text}))
        else:
            yield from shown(self.thinking(reply))
            yield chunk(role="assistant", content="")
        if reply.tool:
            opening = {"index": 0, "function": {"name": reply.tool, "arguments": ""}}
            yield chunk(tool_calls=[self.call(reply) | opening])
        yield from shown(self.speaking(reply), arguments if reply.tool else lambda text: chunk(content=text))
        yield from self.ending(ask, reply)
        yield DONE

    def ending(self, ask, reply):
        yield self.chunk(ask, reply, self.finish(reply))
        if wants_usage(ask):
            yield self.chunk(ask, reply) | {"choices": [], "usage": self.usage(reply.bill)}

    def whole(self, ask, reply):
        message = {"role": "assistant", "content": reply.text}
        if reply.tool:
            message |= {"content": None, "tool_calls": [self.call(reply)]}
        if self.shows_thinking(ask) and reply.thoughts:
            message[self.reasoning_field] = reply.thought
        choices = [{"index": 0, "message": message, "finish_reason": self.finish(reply)}]
        answer = {"object": "chat.completion", "choices": choices, "usage": self.usage(reply.bill)}
        return self.envelope(ask, reply) | answer


def wants_usage(ask):
    return (ask.body.get("stream_options") or {}).get("include_usage")


def calls_this_turn(ask):
    """The assistant messages with tool calls since the user last spoke."""
    messages = ask.body["messages"]
    start = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
    return [message for message in messages[start:] if message.get("tool_calls")]


def check_tool_pairs(ask):
    """Every call is answered at once, and every result answers a call."""
    waiting = set()
    for message in [*ask.body["messages"], {"role": "user"}]:
        if message["role"] == "tool":
            orphan = "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'"
            require(message.get("tool_call_id") in waiting, orphan)
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "An assistant message with 'tool_calls' must be followed by tool messages.")
            waiting = {call["id"] for call in message.get("tool_calls") or ()}


def check_json_is_named(ask):
    named = not ask.json_mode or "json" in ask.prompt.lower()
    problem = "'messages' must contain the word 'json' in some form, to use 'response_format' of type"
    require(named, f"{problem} 'json_object'.", param="messages")


def check_no_developer(ask, message):
    require(all(each["role"] != "developer" for each in ask.body["messages"]), message)
