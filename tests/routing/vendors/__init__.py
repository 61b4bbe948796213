"""Strict mocks, one for each preset, written from the vendors' rules and not from our client.

    mock = await MOCKS["anthropic"](thinking_tokens=900, project_tier="us").start(stack.exits)
    await stack.serve({"claude": mock.endpoint("claude-sonnet-5-5")})

Any class attribute of a mock is a setting. A rule marked "unconfirmed" has no source behind it yet.
"""

from tests.routing.vendors.anthropic import Anthropic
from tests.routing.vendors.azure import Azure
from tests.routing.vendors.base import Price
from tests.routing.vendors.compatible import Compatible
from tests.routing.vendors.dashscope import DashScope
from tests.routing.vendors.deepseek import DeepSeek
from tests.routing.vendors.gemini import Gemini
from tests.routing.vendors.llamacpp import LlamaCpp
from tests.routing.vendors.ollama import Ollama
from tests.routing.vendors.openai import OpenAI
from tests.routing.vendors.openrouter import OpenRouter
from tests.routing.vendors.vllm import Vllm

__all__ = ["MOCKS", "Price"]

_HOSTED = (OpenAI, Azure, Anthropic, DeepSeek, Gemini, OpenRouter, DashScope)
MOCKS = {mock.preset: mock for mock in (*_HOSTED, Compatible, Vllm, LlamaCpp, Ollama)}
