"""`innerpond check`."""

import asyncio
from decimal import Decimal
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from innerpond.model import Call, Message, Terms, Usage
from innerpond.planning.schedule import schedule
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.forecast import Forecaster
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault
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
        problems = await asyncio.gather(*(_try(service, endpoint) for endpoint in endpoints))
        table = Table("Endpoint", "Tier", "Model", "USD per million in / out", "Works", box=None)
        for endpoint, problem in zip(endpoints, problems, strict=True):
            price = f"{endpoint.price.input:f} / {endpoint.price.output:f}"
            works = Text("no", "red") if problem else Text("yes", "green")
            table.add_row(endpoint.name, endpoint.tier, endpoint.model, price, works)
        console.print(table, "")
        _show_panel(service, console)
    for problem in filter(None, problems):
        console.print(Text(printable(problem), "red"), soft_wrap=True)
    return not any(problems)


async def _try(service: Service, endpoint: Endpoint) -> str:
    call = Call("check", "check", (Message("user", ("Say OK.",)),), endpoint.tier, max_tokens=16)
    attempt = Attempt(endpoint, call, thinking_tokens=Capabilities(endpoint).allowance)
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            await service.router.transport.send(attempt)
        attempt.end()
    except Fault as fault:
        # An empty reply is a model that thought for all 16 tokens, which the router allows for.
        return "" if fault.kind == "empty" else endpoint.describe(fault)
    except TimeoutError:
        return f"endpoint `{endpoint.name}` gave no reply in {_TIMEOUT_S} s"
    return ""


def _show_panel(service: Service, console: Console) -> None:
    panel = service.catalog.panel_for("innerpond", Options())
    if panel is None:
        return
    forecaster = Forecaster(service.router, Terms(Decimal(0), 0))
    serving = {
        name: [state.endpoint for state in forecaster.states if state.rank == forecaster.nearest(role.tier)]
        for name, role in panel.roles.items()
    }
    table = Table(f"Role in {panel.name}", "Tier", "Served by", box=None)
    for name, role in panel.roles.items():
        table.add_row(name, role.tier, ", ".join(endpoint.name for endpoint in serving[name]))
    turns = [name for step in schedule(panel) for name in step.roles] + panel.with_duty("report")
    heard, cost = _PROMPT_TOKENS, Decimal(0)
    for name in turns:
        usage = Usage(heard, panel.roles[name].max_tokens)
        cost += max(endpoint.price.cost(usage) for endpoint in serving[name])
        heard += usage.completion_tokens
    console.print(table, "")
    console.print(
        f"A debate has {len(turns)} turns: about ${cost:.4f} in full, without thinking or moderation."
    )
