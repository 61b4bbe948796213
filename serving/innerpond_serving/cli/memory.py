"""`innerpond memory`: the operator's own scopes, which `ask --memory` uses too."""

import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from innerpond_serving.cli.flags import ConfigFlag, read_config
from innerpond_serving.cli.output import printable

if TYPE_CHECKING:
    from innerpond_serving.config import Config
    from innerpond_serving.memory.service import MemoryService
    from innerpond_serving.request import Caller

app = typer.Typer(
    help="Add to, search, reflect on, plan from and forget memories.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
T = TypeVar("T")
_NO_REFLECTIONS = "There are no reflections."


def _checked_scope(scope: str | None) -> str | None:
    if scope is not None and not (0 < len(scope) <= 128 and scope.isprintable()):
        raise typer.BadParameter("a scope is 1 to 128 printable characters")
    return scope


ScopeFlag = Annotated[str, typer.Option(help="The scope's name, such as project-x.", callback=_checked_scope)]
Local = Annotated[bool, typer.Option("--local", help="As `privacy: local`.")]
Moment = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M"], help="In local time.")
]


@app.command()
def add(
    text: str,
    scope: ScopeFlag,
    config: ConfigFlag = None,
    importance: Annotated[int | None, typer.Option(min=1, max=10, help="Default: a model scores it.")] = None,
    local: Local = False,
) -> None:
    """Add a note or an outcome."""
    from innerpond.validation import validate
    from innerpond_serving.api.memories import Note

    note = validate(Note, {"scope": scope, "text": text, "importance": importance}).as_memory()
    added = _with_memory(
        read_config(config), lambda memory, caller: memory.add(caller, scope, note, _privacy(local))
    )
    print(added.id)


@app.command()
def search(
    scope: ScopeFlag,
    query: Annotated[str, typer.Argument(help="With none, the newest are listed.")] = "",
    config: ConfigFlag = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 10,
) -> None:
    """Find memories, the best first."""
    from innerpond_serving.views.memories import as_line

    async def work(memory: "MemoryService", caller: "Caller") -> str:
        if query:
            await memory.embed(caller, scope)
        matches = await memory.search(caller, scope, query, limit)
        return "".join(f"{as_line(match)}\n" for match in matches)

    _show(_with_memory(read_config(config), work), "Nothing was found.")


@app.command()
def reflect(scope: ScopeFlag, config: ConfigFlag = None, local: Local = False) -> None:
    """Draw insights from recent memories now, and print the tree."""
    from innerpond_serving.views.memories import as_tree

    async def work(memory: "MemoryService", caller: "Caller") -> str:
        await memory.reflect(caller, scope, _privacy(local))
        return as_tree(await memory.tree(caller, scope))

    _show(_with_memory(read_config(config), work, with_engines=True), _NO_REFLECTIONS)


@app.command()
def tree(scope: ScopeFlag, config: ConfigFlag = None) -> None:
    """Print the scope's profile, and its reflections above their evidence."""
    from innerpond_serving.views.memories import as_tree

    memories = _with_memory(read_config(config), lambda memory, caller: memory.tree(caller, scope))
    _show(as_tree(memories), _NO_REFLECTIONS)


@app.command()
def plan(
    scope: ScopeFlag,
    goal: Annotated[str, typer.Argument(help="Drafts a new plan. With none, the latest is printed.")] = "",
    config: ConfigFlag = None,
    debate: Annotated[str, typer.Option(metavar="ID", help="Draft from this debate's recommendation.")] = "",
    start: Moment = None,
    end: Moment = None,
    refine: Annotated[str, typer.Option(metavar="ID", help="Break this step into smaller ones.")] = "",
    form: Annotated[Literal["markdown", "ics"], typer.Option("--format")] = "markdown",
    local: Local = False,
) -> None:
    """Draft, refine or print a plan."""
    from innerpond_serving.cli.debates import full_id
    from innerpond_serving.views.memories import plan_as_icalendar, plan_as_markdown

    settings = read_config(config)
    if debate:
        debate = full_id(settings, debate)

    async def work(memory: "MemoryService", caller: "Caller") -> str:
        if goal or debate:
            await memory.draft(caller, scope, goal, debate, start, end, _privacy(local))
        if refine:
            await memory.refine(caller, refine)
        parts = await memory.plan(caller, scope)
        if not parts:
            return ""
        if form == "ics":
            return plan_as_icalendar(parts)
        return plan_as_markdown(parts)

    text = _with_memory(settings, work, with_engines=bool(goal or debate or refine))
    _show(text, "There is no plan. Give a goal to draft one.")


@app.command()
def forget(
    memory_id: Annotated[str, typer.Argument(metavar="ID")] = "",
    scope: Annotated[
        str | None, typer.Option(help="Forget this whole scope.", callback=_checked_scope)
    ] = None,
    config: ConfigFlag = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Forget a memory or a scope, and all that was derived from it."""
    from innerpond_serving.views.memories import forgetting_as_text

    if bool(memory_id) == bool(scope):
        raise typer.BadParameter("give a memory's id or --scope, not both")
    settings = read_config(config)
    if scope:
        forgetting = _with_memory(
            settings, lambda memory, caller: memory.forget_scope(caller, scope, dry_run)
        )
    else:
        forgetting = _with_memory(settings, lambda memory, caller: memory.forget(caller, memory_id, dry_run))
    print(printable(forgetting_as_text(forgetting, dry_run)), end="")


def _privacy(is_local: bool) -> Literal["local"] | None:
    return "local" if is_local else None


def _with_memory(
    config: "Config", work: Callable[["MemoryService", "Caller"], Awaitable[T]], with_engines: bool = False
) -> T:
    """Opens the service in this process, and runs `work` on its memory as the operator."""
    import asyncio

    from innerpond_serving.hosting.embedded import embedded_service
    from innerpond_serving.request import Caller

    async def main() -> T:
        async with embedded_service(config, with_engines) as service:
            return await work(service.memory, Caller())

    return asyncio.run(main())


def _show(text: str, if_empty: str) -> None:

    if not text:
        print(if_empty, file=sys.stderr)
        return
    lines = [printable(line) for line in text.split("\r\n")]  # iCalendar's line ends must stay
    print("\r\n".join(lines), end="")
