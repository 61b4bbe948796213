"""`innerpond check`."""

import asyncio
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from innerpond.model import Call, Message, Terms, Tier, Usage
from innerpond.panels.schema import Panel
from innerpond.planning.schedule import schedule
from innerpond.prompting import calls
from innerpond.request import Request
from innerpond.runtime.view import DebateView
from innerpond.transcript import Transcript
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.forecast import Forecaster
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault
from innerpond_router.session import Session
from innerpond_router.state.capabilities import Capabilities
from innerpond_serving.cli.failures import printable
from innerpond_serving.cli.flags import read_config
from innerpond_serving.config import Config
from innerpond_serving.hosting.embedded import embedded_service
from innerpond_serving.request import Options
from innerpond_serving.service import Service

_TIMEOUT_S = 30
_PROMPT_TOKENS = 200  # the rules, a short question and a role card


def check(path: Path | None) -> bool:
    return asyncio.run(_check(read_config(path)))


async def _check(config: Config) -> bool:
    console = Console(highlight=False, markup=False)
    async with embedded_service(config) as service:
        endpoints = service.router.endpoints
        problems = await asyncio.gather(*(_probe(service, endpoint) for endpoint in endpoints))
        _show_endpoints(endpoints, problems, console)
        _show_panel(service, console)
    for problem in problems:
        if problem:
            console.print(Text(printable(problem), "red"), soft_wrap=True)
    return not any(problems)


async def _probe(service: Service, endpoint: Endpoint) -> str:
    """Makes one small call. Returns what went wrong, or "" if nothing did."""
    message = Message("user", ("Say OK.",))
    call = Call(turn="check", role="check", messages=(message,), tier=endpoint.tier, max_tokens=16)
    attempt = Attempt(endpoint, call, thinking_tokens=Capabilities(endpoint).allowance)
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            await service.router.transport.send(attempt)
        attempt.end()
    except Fault as fault:
        if fault.kind == "empty":
            return ""  # a model that thought for all 16 tokens, which the router allows for
        return endpoint.describe(fault)
    except TimeoutError:
        return f"endpoint `{endpoint.name}` gave no reply in {_TIMEOUT_S} s"
    return ""


def _show_endpoints(endpoints: Sequence[Endpoint], problems: Sequence[str], console: Console) -> None:
    table = Table("Endpoint", "Tier", "Model", "USD per million in / out", "Works", box=None)
    for endpoint, problem in zip(endpoints, problems, strict=True):
        price = f"{endpoint.price.input:f} / {endpoint.price.output:f}"
        works = Text("no", "red") if problem else Text("yes", "green")
        table.add_row(endpoint.name, endpoint.tier, endpoint.model, price, works)
    console.print(table, "")


def _show_panel(service: Service, console: Console) -> None:
    panel = service.catalog.panel_for("innerpond", Options())
    if panel is None:
        return
    session = Session(service.router, Terms(max_cost_usd=Decimal(0), deadline_s=0))
    forecaster = session.forecaster
    table = Table(f"Role in {panel.name}", "Tier", "Served by", box=None)
    for name, role in panel.roles.items():
        table.add_row(
            name, role.tier, ", ".join(endpoint.name for endpoint in _serving(role.tier, forecaster))
        )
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
    """Step by step, with as many options as a debate may have."""
    options = [f"option {number}" for number in range(panel.profile.most_options)]
    steps = [
        [calls.for_turn(view, panel, speaker) for speaker in step.speakers]
        for step in schedule(panel, options, list(view.models))
    ]
    return [*steps, [calls.for_report(view, panel, calls.ReportTask())]]


def _full_cost(steps: Sequence[Sequence[Call]], forecaster: Forecaster) -> Decimal:
    """If every turn runs to its limit on its dearest endpoint, and reads all the steps before it."""
    prompt_tokens = _PROMPT_TOKENS
    cost = Decimal(0)
    for step in steps:
        for call in step:
            usage = Usage(prompt_tokens=prompt_tokens, completion_tokens=call.max_tokens)
            cost += max(endpoint.price.cost(usage) for endpoint in _serving(call.tier, forecaster))
        prompt_tokens += sum(call.max_tokens for call in step)
    return cost
