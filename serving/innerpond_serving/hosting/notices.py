"""What the launcher tells whoever started it."""

import sys

from innerpond_serving.config import Config

DRAINING = "Finishing running debates (Ctrl-C again to cut them)"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def can_open_early(config: Config) -> bool:
    """Whether there are engines to load, and hosted endpoints that can serve meanwhile."""
    has_engines = any(entry.engine is not None for entry in config.endpoints.values())
    has_hosted = any(entry.engine is None for entry in config.endpoints.values())
    return has_engines and has_hosted


def opened_early(url: str) -> None:
    say(f"Hosted tiers answer at {url} while the local engines load")


def opened(url: str) -> None:
    say(f"InnerPond is serving at {url} (Ctrl-C stops it)")
