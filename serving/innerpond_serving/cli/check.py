"""`innerpond check`: tries each endpoint and tool server, and estimates a debate's cost."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from decimal import Decimal
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from innerpond.auto.policy import Policy
from innerpond.model import Call, Terms, Tier, Usage
from innerpond.panels.schema import Panel
from innerpond.planning.schedule import schedule
from innerpond.prompting import calls
from innerpond.request import Request
from innerpond.runtime.view import DebateView
from innerpond.toolbox import Offer
from innerpond.transcript import Transcript
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.forecast import Forecaster
from innerpond_router.session import Session
from innerpond_serving.cli.flags import read_config
from innerpond_serving.cli.output import printable
from innerpond_serving.cli.probing import Prober, ProbeResult
from innerpond_serving.config import Config
from innerpond_serving.hosting.embedded import embedded_service
from innerpond_serving.request import Options
from innerpond_serving.service import Service
from innerpond_serving.tools.servers import ToolServers

_PROMPT_TOKENS = 200  # the rules, a short question and a role card


def check(path: Path | None) -> bool:
    return asyncio.run(_check(read_config(path)))


async def _check(config: Config) -> bool:
    console = Console(highlight=False, markup=False)
    async with embedded_service(config) as service:
        endpoints = service.router.endpoints
        probers = [
            Prober(endpoint, config.endpoints[endpoint.name].provider or "", service.router.transport)
            for endpoint in endpoints
        ]
        results = await asyncio.gather(*(prober.run() for prober in probers))
        _show_endpoints(endpoints, results, console)
        offers = await _ask_tool_servers(config)
        if offers:
            _show_tools(config, offers, console)
        _show_panel(service, console)
        policy = service.catalog.policy
    console.print(f"This check cost ${sum(result.cost_usd for result in results):.4f}.")
    for endpoint, result in zip(endpoints, results, strict=True):
        for advice in result.advice:
            console.print(Text(printable(f"`{endpoint.label}`: {advice}"), "yellow"), soft_wrap=True)
        if result.problem:
            console.print(Text(printable(result.problem), "red"), soft_wrap=True)
    faults = [fault for offer in offers.values() for fault in offer.faults]
    if policy:
        console.print(f"`auto` follows {config.auto.policy}.", soft_wrap=True)
        faults += _faults_in_policy(policy, endpoints)
    for fault in faults:
        console.print(Text(printable(fault), "red"), soft_wrap=True)
    return not (faults or any(result.problem for result in results))


def _faults_in_policy(policy: Policy, endpoints: Sequence[Endpoint]) -> list[str]:
    """Where the policy no longer fits the endpoints. A server runs on despite these, so only this says so."""
    serves = {endpoint.name: endpoint.model for endpoint in endpoints}
    faults = []
    for name, model in policy.models.items():
        if name not in serves:
            faults.append(f"The policy names `{name}`, which is no enabled endpoint.")
        elif serves[name] != model:
            faults.append(f"The policy was tuned with `{name}` as {model}, and it is now {serves[name]}.")
    return [f"{fault} Run `innerpond tune` again." for fault in faults]


async def _ask_tool_servers(config: Config) -> dict[str, Offer]:
    """No tool is called, since a call may cost money or change something."""
    async with aclosing(ToolServers(config)) as toolbox:
        offers = await asyncio.gather(
            *(toolbox.offer([name], server.timeout_s) for name, server in config.tools.items())
        )
    return dict(zip(config.tools, offers, strict=True))


def _show_tools(config: Config, offers: dict[str, Offer], console: Console) -> None:
    table = Table("Tool server", "Offers", "USD per call", "Local", "Works", box=None)
    for name, offer in offers.items():
        server = config.tools[name]
        offered = ", ".join(tool.name for tool in offer.tools) or "nothing"
        works = Text("yes", "green")
        if offer.faults:
            works = Text("in part" if offer.tools else "no", "red")
        table.add_row(name, offered, f"{server.price_per_call:f}", "yes" if server.local else "no", works)
    console.print(table, "")


def _show_endpoints(endpoints: Sequence[Endpoint], results: Sequence[ProbeResult], console: Console) -> None:
    models = Table("Endpoint", "Tier", "Model", "USD per million in / out", "Works", box=None)
    abilities = Table("Endpoint", "Streams", "Schema", "Tools", "Thinking", box=None)
    for endpoint, result in zip(endpoints, results, strict=True):
        price = f"{endpoint.price.input:f} / {endpoint.price.output:f}"
        works = Text("no", "red") if result.problem else Text("yes", "green")
        models.add_row(endpoint.label, endpoint.tier, endpoint.model, price, works)
        abilities.add_row(endpoint.label, result.streams, result.schema, result.tools, result.thinking)
    console.print(models, "", abilities, "")


def _show_panel(service: Service, console: Console) -> None:
    panel = service.catalog.panel_for("innerpond", Options())
    if panel is None:
        return
    session = Session(service.router, Terms(max_cost_usd=Decimal(0), deadline_s=0))
    forecaster = session.forecaster
    table = Table(f"Role in {panel.name}", "Tier", "Served by", box=None)
    for name, role in panel.roles.items():
        serving = dict.fromkeys(endpoint.name for endpoint in _serving(role.tier, forecaster))
        table.add_row(name, role.tier, ", ".join(serving))
    view = DebateView.of(Request("Should we?"), Transcript(), session)
    steps = _calls_in_full(view, panel)
    cost = _full_cost(steps, forecaster)
    turns = sum(map(len, steps))
    console.print(table, "")
    console.print(
        f"A debate has up to {turns} turns: about ${cost:.4f} in full, without thinking or moderation."
    )


def _serving(tier: Tier, forecaster: Forecaster) -> list[Endpoint]:
    rank = forecaster.nearest(tier)
    return [state.endpoint for state in forecaster.states if state.rank == rank]


def _calls_in_full(view: DebateView, panel: Panel) -> list[list[Call]]:
    """The calls of each step in the longest debate, which has as many options as it may."""
    options = [f"option {number}" for number in range(panel.profile.most_options)]
    steps = [
        [calls.for_turn(view, panel, speaker) for speaker in step.speakers]
        for step in schedule(panel, options, list(view.models))
    ]
    return [*steps, [calls.for_report(view, panel, calls.ReportTask())]]


def _full_cost(steps: Sequence[Sequence[Call]], forecaster: Forecaster) -> Decimal:
    """The cost if every turn runs to its limit on its dearest endpoint, and reads all earlier steps."""
    prompt_tokens = _PROMPT_TOKENS
    cost = Decimal(0)
    for step in steps:
        for call in step:
            usage = Usage(prompt_tokens=prompt_tokens, completion_tokens=call.max_tokens)
            cost += max(endpoint.price.cost(usage) for endpoint in _serving(call.tier, forecaster))
        prompt_tokens += sum(call.max_tokens for call in step)
    return cost
