"""What the launcher tells whoever started it."""

import sys

from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan, why_auto_avoids_the_gpu

DRAINING = "Finishing running debates (Ctrl-C again to cut them)"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def can_open_early(config: Config) -> bool:
    """Whether there are engines to load, and hosted endpoints that can serve meanwhile."""
    has_engines = any(entry.engine is not None for entry in config.enabled_endpoints.values())
    has_hosted = any(entry.engine is None for entry in config.enabled_endpoints.values())
    return has_engines and has_hosted


def loading(plan: EnginePlan) -> None:
    if plan.entry.engine == "auto" and plan.kind == "llamacpp":
        reason = why_auto_avoids_the_gpu()
        if reason:
            say(f"The GPU is not used: {reason}.")
    say(f"Loading {plan.model} on {plan.kind}")


def engine_is_down(plan: EnginePlan) -> None:
    say(f"Engine `{plan.name}` is down, and will be tried again. The other endpoints serve meanwhile.")


def opened_early(url: str) -> None:
    say(f"Hosted tiers answer at {url} while the local engines load")


def opened(url: str) -> None:
    say(f"InnerPond is serving at {url} (Ctrl-C stops it)")
