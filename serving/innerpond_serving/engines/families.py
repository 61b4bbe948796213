"""Which of vLLM's parsers read a model's tool calls and thinking."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from innerpond_serving.engines.model_size import read_json


@dataclass(frozen=True)
class Family:
    """Models that write alike. Fine-tunes share a `model_type`, so the chat template tells them apart."""

    model_type: str  # how it begins in config.json
    template_has: tuple[str, ...]
    tool_parser: str
    reasoning_parser: str | None = None


_QWEN_XML_TOOLS = "<function="
_MAY_THINK = "enable_thinking"
_ALWAYS_THINKS = "assistant\\n<think>\\n'"  # the reply is begun inside a thought

# vLLM refuses every request with tools unless it has a parser, and this is the commonest format.
OTHERS = Family("", (), "hermes")

# The first that matches is used. A reasoning parser on a model that does not think would hide its answers.
FAMILIES = (
    Family("qwen3", (_QWEN_XML_TOOLS, _MAY_THINK), "qwen3_xml", "qwen3"),
    Family("qwen3", (_QWEN_XML_TOOLS,), "qwen3_xml"),
    Family("qwen", (_MAY_THINK,), "hermes", "qwen3"),
    Family("qwen", (_ALWAYS_THINKS,), "hermes", "deepseek_r1"),
    Family("smollm3", (_MAY_THINK,), "hermes", "qwen3"),
    Family("gpt_oss", (), "openai", "openai_gptoss"),
    Family("glm4_moe", (), "glm45", "glm45"),
    Family("gemma4", (), "gemma4", "gemma4"),
    Family("llama4", (), "llama4_pythonic"),
    Family("llama", ("<|start_header_id|>", "ipython"), "llama3_json"),
    Family("granite", ("<|tool_call|>",), "granite"),
    Family("", ("[TOOL_CALLS]",), "mistral"),
    Family("", ("<｜Assistant｜><think>\\n",), "hermes", "deepseek_r1"),  # DeepSeek-R1's distillations
)


def family_of(folder: Path) -> Family:
    model_type = str(read_json(folder / "config.json").get("model_type", ""))
    template = _chat_template(folder)
    for family in FAMILIES:
        if model_type.startswith(family.model_type) and all(mark in template for mark in family.template_has):
            return family
    return OTHERS


def _chat_template(folder: Path) -> str:
    with suppress(OSError):
        return (folder / "chat_template.jinja").read_text(encoding="utf-8", errors="replace")
    template = read_json(folder / "tokenizer_config.json").get("chat_template", "")
    if isinstance(template, str):
        return template
    return json.dumps(template)  # a list of named templates
