"""Writes a policy as YAML that explains itself."""

import yaml

from innerpond.auto.policy import Policy
from innerpond.validation import Document

HEADING = "# Written by `innerpond tune`"


def as_yaml(policy: Policy, tasks: int, margin: float) -> str:
    lines = [
        f"{HEADING} from {tasks} tasks, with a margin of {margin * 100:g} points.",
        f"version: {policy.version}",
        "",
        "# These are asked in order, until one answer leads every other by `lead` votes.",
        "ask:",
        *(f"  - {_on_one_line(member)}" for member in policy.ask),
        f"lead: {policy.lead}",
        "",
        "# If no answer can reach that lead, this one decides. With none, the commonest answer stands.",
        f"decider: {_on_one_line(policy.decider) if policy.decider else 'null'}",
        "",
        "# How often each outcome was right, which gives `confidence`. Delete it if you edit the above.",
        "record:",
        *(f"  - {_on_one_line(record)}" for record in policy.record),
    ]
    return "\n".join(lines) + "\n"


def _on_one_line(entry: Document) -> str:
    return yaml.safe_dump(entry.model_dump(), default_flow_style=True, sort_keys=False, width=10_000).strip()
