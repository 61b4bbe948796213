"""The seam between a debate and the operator's tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol


@dataclass(frozen=True, slots=True)
class Tool:
    """One tool that speakers may call."""

    name: str  # as models see it: unique in its toolbox, and at most 64 of a-z, A-Z, 0-9, _ and -
    server: str  # its name in the configuration
    description: str
    parameters: Mapping[str, Any]  # a JSON schema of the type `object`
    price_usd: Decimal = Decimal(0)  # for each call


class ToolError(Exception):
    """A tool gave no result. The message says why, and holds no secret."""

    def __init__(self, message: str, status: str, was_sent: bool = True) -> None:
        super().__init__(message)
        self.status = status  # for the receipt: "tool_error", "timeout", "too_large" or "unreachable"
        self.was_sent = was_sent  # False only if the server cannot have seen the call, which is then free


@dataclass(frozen=True, slots=True)
class Offer:
    """The tools that answered, and a sentence for each server or allowed tool that did not."""

    tools: tuple[Tool, ...]
    faults: tuple[str, ...] = ()


class Toolbox(Protocol):
    """The configured servers, as one debate may use them."""

    async def offer(self, servers: Sequence[str], seconds: float) -> Offer:
        """Never raises, and returns within the time."""

    async def run(self, tool: Tool, arguments: Mapping[str, Any], seconds: float) -> str:
        """Raises `ToolError`. It returns within the time, and never sends a call twice."""
