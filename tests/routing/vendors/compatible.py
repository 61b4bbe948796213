"""A server of no known make: it takes only the oldest fields, and its template wants turns to alternate."""

from itertools import pairwise

from tests.routing.vendors.base import require
from tests.routing.vendors.chat import ChatMock, check_no_developer, check_tool_pairs

_FIELDS = """frequency_penalty logit_bias max_tokens messages model n parallel_tool_calls presence_penalty
response_format seed stop stream stream_options temperature tool_choice tools top_p user"""


class Compatible(ChatMock):
    preset = "openai-compatible"
    models = ("house-medium", "house-large")
    reasoning_field = "reasoning_content"
    thinks = False  # if it does, no field turns that off

    def check(self, ask):
        for name in ask.body:
            require(name in _FIELDS.split(), f"property '{name}' is unsupported")
        check_no_developer(ask, "Unknown role: developer")
        check_tool_pairs(ask)
        roles = [message["role"] for message in ask.body["messages"]]
        alternate = "system" not in roles[1:] and all(a != b or a == "tool" for a, b in pairwise(roles))
        require(alternate, "Conversation roles must alternate user/assistant/user/assistant/...")
        ask.effort = "medium" if self.thinks else "none"
