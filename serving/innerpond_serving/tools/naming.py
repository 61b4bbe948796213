"""The names by which models know the allowed tools."""

import re
from collections import Counter
from collections.abc import Mapping

from innerpond_serving.upstreams import CALCULATOR, ToolServerConfig

_MOST_CHARS = 64


def shown_names(servers: Mapping[str, ToolServerConfig]) -> dict[str, dict[str, str]]:
    """By server and tool. They follow from the configuration alone, so every replica agrees on them."""
    uses = Counter(_valid(tool) for entry in servers.values() for tool in entry.allow)
    uses[CALCULATOR] += 1
    taken = {CALCULATOR}
    names: dict[str, dict[str, str]] = {server: {} for server in servers}
    for server, entry in servers.items():
        for tool in entry.allow:
            wanted = _valid(tool)
            if uses[wanted] > 1:
                wanted = _valid(f"{server}_{tool}")
            names[server][tool] = _unused(wanted, taken)
            taken.add(names[server][tool])
    return names


def _valid(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", name):  # Gemini's rule
        name = f"_{name}"
    return name[:_MOST_CHARS]


def _unused(wanted: str, taken: set[str]) -> str:
    name = wanted
    number = 1
    while name in taken:
        number += 1
        suffix = f"_{number}"
        name = wanted[: _MOST_CHARS - len(suffix)] + suffix
    return name
