"""Names the endpoints and panels that an evaluation ran on, so that it resumes only on the same ones."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from innerpond.panels.library import load_panel, load_panels
from innerpond.panels.schema import Panel
from innerpond_serving.catalog import Catalog, policy_of
from innerpond_serving.config import Config
from innerpond_serving.request import Options

# The shipped panels at the time that `pond` was the default, in the order in which they were hashed.
_FIRST_PANELS = ("brainstorm", "code-review", "editorial", "journal", "pond", "software", "tech-choice")
_FIRST_REVIEWERS: dict[str, dict[str, object]] = {
    "security": {"max_tokens": 600},
    "performance": {
        "max_tokens": 600,
        "mission": "Find repeated queries, needless loops, unbounded memory and blocking calls.",
    },
    "maintainability": {
        "max_tokens": 600,
        "mission": "Find unclear names, duplication, hidden errors and missing tests.",
    },
    "business-logic": {"max_tokens": 600},
    "summarizer": {"max_tokens": 500, "mission": "Say whether to merge, and what to fix first."},
}


@dataclass(frozen=True)
class Setup:
    """How an evaluation's debates are run, and the digest that is stored with its results."""

    config: Config
    options: Options
    digest: str


def setups_for(config: Config, rounds: int | None) -> list[Setup]:
    """The setups that a folder of results may have. The first is for a new folder.

    The second lets a folder resume that was begun before the panel `decide` existed.
    """
    options = Options(max_rounds=rounds)
    panels = Catalog(config).all_panels(options)
    return [Setup(config, options, _digest(config, panels.values())), _before_decide(config, rounds)]


def _before_decide(config: Config, rounds: int | None) -> Setup:
    if "panel" not in config.defaults.model_fields_set:
        config = config.model_copy(update={"defaults": config.defaults.model_copy(update={"panel": "pond"})})
    shipped = load_panels()
    panels = {name: shipped[name] for name in _FIRST_PANELS}
    roles = panels["pond"].roles
    roles = roles | {"initiator": roles["initiator"].model_copy(update={"lead_in": ""})}
    panels["pond"] = panels["pond"].model_copy(update={"tasks": {}, "roles": roles})
    review = panels["code-review"]
    roles = {name: role.model_copy(update=_FIRST_REVIEWERS[name]) for name, role in review.roles.items()}
    panels["code-review"] = review.model_copy(update={"roles": roles})
    panels |= {panel.name: panel for panel in map(load_panel, config.panels)}

    options = Options(max_rounds=rounds, style="report")
    catalog = Catalog(config)
    as_run = [
        catalog.panel_for("innerpond", options.model_copy(update={"panel": panel}))
        for panel in panels.values()
    ]
    return Setup(config, options, _digest(config, [panel for panel in as_run if panel]))


def _digest(config: Config, panels: Iterable[Panel]) -> str:
    """This digest is stored with the results, so the reprs that go into it must not change."""
    models = [(entry.model, entry.tier, entry.price) for entry in config.enabled_endpoints.values()]
    setup = repr([models, [panel.version for panel in panels], config.defaults])
    policy = policy_of(config)
    if policy:
        setup += policy.model_dump_json()
    return hashlib.sha256(setup.encode()).hexdigest()[:16]
