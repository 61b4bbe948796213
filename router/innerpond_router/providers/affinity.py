"""One debate, as an endpoint needs to know it."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(eq=False)
class SessionAffinity:
    """Ties a debate's calls together, so that a transport can send them to the same prefix cache."""

    cache_salt: str = ""  # keeps tenants out of each other's prefix cache
    on_end: list[Callable[[], object]] = field(default_factory=list)

    def end(self) -> None:
        while self.on_end:
            callback = self.on_end.pop()
            callback()
