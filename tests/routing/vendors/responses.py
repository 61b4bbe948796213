"""OpenAI's Responses protocol."""

import json

from tests.routing.vendors.base import Ask, message_blocks, require, shown
from tests.routing.vendors.schemas import check_strict

_FIELDS = """background context_management conversation include input instructions max_output_tokens
max_tool_calls metadata model moderation parallel_tool_calls previous_response_id prompt prompt_cache_key
prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier store stream
stream_options temperature text tool_choice tools top_logprobs top_p truncation user"""
_ITEM_FIELDS = {
    "message": "role content phase",
    "function_call": "call_id name arguments",
    "function_call_output": "call_id output",
    "reasoning": "summary content encrypted_content",
}


def check_known(fields, known, where=""):
    for name in fields or ():
        path = where + name
        require(name in known.split(), f"Unknown parameter: '{path}'.", param=path, code="unknown_parameter")


def _check_present(fields, name, where):
    path, code = where + name, "missing_required_parameter"
    require(name in fields, f"Missing required parameter: '{path}'.", param=path, code=code)


def read(body):
    check_known(body, _FIELDS)
    check_known(body.get("stream_options"), "include_obfuscation", "stream_options.")
    ask = Ask(body, "responses", body["model"], [], body.get("max_output_tokens"))
    too_low = "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
    require(ask.limit is None or ask.limit >= 16, too_low, param="max_output_tokens")
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    for at, item in enumerate(items):
        ask.blocks += _blocks(item, f"input[{at}].")
    _check_pairs(items)
    for at, tool in enumerate(body.get("tools") or ()):
        _check_present(tool, "name", f"tools[{at}].")
        ask.tools[tool["name"]] = tool.get("parameters")
        if tool.get("strict"):
            check_strict(tool.get("parameters"), f"function '{tool['name']}'", f"tools[{at}].parameters")
    if not isinstance(choice := body.get("tool_choice") or "auto", str):
        _check_present(choice, "name", "tool_choice.")
    ask.choice = choice if isinstance(choice, str) else choice["name"]
    form = (body.get("text") or {}).get("format") or {}
    if form.get("type") == "json_schema":
        _check_present(form, "name", "text.format.")
    ask.schema, ask.json_mode = form.get("schema"), form.get("type") == "json_object"
    if form.get("strict"):
        check_strict(ask.schema, f"response_format '{form['name']}'", "text.format.schema")
    return ask


def _blocks(item, where):
    kind = item.get("type", "message")
    require(kind in _ITEM_FIELDS, f"Invalid value: '{kind}'.", param=f"{where}type", code="invalid_value")
    check_known(item, f"type id status {_ITEM_FIELDS[kind]}", where)
    if kind == "reasoning":
        return []
    if kind == "function_call":
        return message_blocks("assistant", [(json.dumps([item["name"], item["arguments"]]), None)])
    if kind == "function_call_output":
        role, content = "tool", item["output"]
    else:
        role, content = item["role"].replace("developer", "system"), item["content"]
        require(role != "tool", "Invalid value: 'tool'.", param=f"{where}role", code="invalid_value")
    if isinstance(content, str):
        return message_blocks(role, [(content, None)])
    # The model's own output cannot carry a breakpoint.
    wanted, more = ("output_text", "annotations logprobs")
    if role != "assistant":
        wanted, more = ("input_text", "prompt_cache_breakpoint")
    for part in content:
        problem = f"Invalid value: '{part.get('type')}'. Supported values are: '{wanted}'."
        require(part.get("type") == wanted, problem, param=f"{where}content", code="invalid_value")
        check_known(part, f"type text {more}", f"{where}content[0].")
    return message_blocks(role, [(part["text"], part.get("prompt_cache_breakpoint")) for part in content])


def _check_pairs(items):
    calls = {item["call_id"] for item in items if item.get("type") == "function_call"}
    outputs = {item["call_id"] for item in items if item.get("type") == "function_call_output"}
    for call in calls ^ outputs:
        require(call in outputs, f"No tool output found for function call {call}.", param="input")
        require(call in calls, f"No tool call found for function call output with call_id {call}.")


def _reasoning(reply):
    item = {"id": f"rs_{reply.id}", "type": "reasoning", "summary": []}
    return item | {"encrypted_content": f"sealed-{reply.id}"}


def _spoken(reply):
    status = "incomplete" if reply.cut else "completed"
    if reply.tool:
        call = {"call_id": reply.call_id, "name": reply.tool, "arguments": reply.text}
        return {"id": f"fc_{reply.id}", "type": "function_call", "status": status} | call
    message = {
        "role": "assistant",
        "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
    }
    return {"id": f"msg_{reply.id}", "type": "message", "status": status} | message


def whole(ask, reply):
    bill = reply.bill
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": 1,
        "model": ask.model,
        "status": "incomplete" if reply.cut else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut else None,
        "output": [_reasoning(reply)] * bool(reply.thoughts) + [_spoken(reply)] * bool(reply.pieces),
        "parallel_tool_calls": True,
        "tool_choice": ask.body.get("tool_choice", "auto"),
        "tools": ask.body.get("tools", []),
        "service_tier": ask.tier,
        "usage": {
            "input_tokens": bill.input_tokens,
            "input_tokens_details": cache_details(bill),
            "output_tokens": bill.output_tokens,
            "output_tokens_details": {"reasoning_tokens": bill.thinking_tokens},
            "total_tokens": bill.input_tokens + bill.output_tokens,
        },
    }


def cache_details(bill):
    return {"cached_tokens": bill.cached_tokens, "cache_write_tokens": bill.written_tokens}


def events(mock, ask, reply):
    """There is no `[DONE]`: the stream ends with the whole response."""
    number = -1
    for item in _unnumbered(mock, ask, reply):
        yield item if isinstance(item, float) else item | {"sequence_number": (number := number + 1)}


def _unnumbered(mock, ask, reply):
    def event(name, **fields):
        return {"type": f"response.{name}", **fields}

    # Only the last event says which tier was used.
    begun = whole(ask, reply) | {"status": "in_progress", "output": [], "usage": None}
    begun |= {"incomplete_details": None, "service_tier": ask.body.get("service_tier") or "auto"}
    yield event("created", response=begun)
    yield event("in_progress", response=begun)
    if reply.thoughts:
        yield event("output_item.added", output_index=0, item=_reasoning(reply))
        yield from shown(mock.thinking(reply))
        yield event("output_item.done", output_index=0, item=_reasoning(reply))
    item, index = _spoken(reply), int(bool(reply.thoughts))
    at = {"item_id": item["id"], "output_index": index}
    if not reply.pieces:
        yield from mock.speaking(reply)
    elif reply.tool:
        yield event("output_item.added", output_index=index, item=item | {"arguments": ""})
        name = "function_call_arguments"
        yield from shown(mock.speaking(reply), lambda text: event(f"{name}.delta", delta=text, **at))
        yield event(f"{name}.done", arguments=reply.text, **at)
    else:
        part, at = item["content"][0], at | {"content_index": 0}
        yield event("output_item.added", output_index=index, item=item | {"content": []})
        yield event("content_part.added", part=part | {"text": ""}, **at)
        delta = event("output_text.delta", logprobs=[], **at)
        yield from shown(mock.speaking(reply), lambda text: delta | {"delta": text})
        yield event("output_text.done", text=reply.text, logprobs=[], **at)
        yield event("content_part.done", part=part, **at)
    if reply.pieces:
        yield event("output_item.done", output_index=index, item=item)
    yield event("incomplete" if reply.cut else "completed", response=whole(ask, reply))
