"""`innerpond debates`: the stored debates."""

import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from innerpond_serving.cli.flags import ConfigFlag, read_config

if TYPE_CHECKING:
    from innerpond_serving.store.database import Store

app = typer.Typer(
    help="List, read, export and delete stored debates.", no_args_is_help=True, rich_markup_mode=None
)

DebateId = Annotated[str, typer.Argument(metavar="ID", help="A debate's id, or its first characters.")]


@app.command("list")
def list_debates(
    config: ConfigFlag = None, limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 20
) -> None:
    """List debates, newest first."""
    from innerpond_serving.cli.failures import printable

    with _open(config) as store:
        rows = store.recent(limit)
    if not rows:
        print("There are no debates yet. Start one with `innerpond ask`.", file=sys.stderr)
    for row in rows:
        when = datetime.fromtimestamp(row.created_at).strftime("%Y-%m-%d %H:%M")
        cost = f"${Decimal(row.cost_usd):.4f}"
        print(
            row.id,
            when,
            f"{row.status:9}",
            f"{row.panel or 'direct':11}",
            cost,
            printable(row.title[:60]),
            sep="  ",
        )


@app.command()
def show(debate: DebateId, config: ConfigFlag = None) -> None:
    """Show a debate, its answer and its receipt."""
    from rich.console import Console
    from rich.markdown import Markdown

    from innerpond_serving.cli.failures import printable
    from innerpond_serving.views.export import as_markdown

    with _open(config) as store:
        text = printable(as_markdown(store.read(_find(store, debate))))
    if sys.stdout.isatty():
        Console().print(Markdown(text, hyperlinks=False))
    else:
        print(text, end="")


@app.command()
def export(
    debate: Annotated[str, typer.Argument(metavar="ID", help="As for `show`; with rewards, also `all`.")],
    config: ConfigFlag = None,
    form: Annotated[Literal["json", "markdown", "rewards"], typer.Option("--format")] = "json",
) -> None:
    """Print a debate as JSON with every call, as Markdown, or as JSONL of per-turn rewards."""
    import orjson

    from innerpond_serving.cli.failures import printable
    from innerpond_serving.store.feedback import feedback_on
    from innerpond_serving.views.export import as_json, as_markdown
    from innerpond_serving.views.rewards import rewards

    with _open(config) as store:
        is_all = (debate, form) == ("all", "rewards")
        for found in [row.id for row in store.recent(None)] if is_all else [_find(store, debate)]:
            log, feedback = store.read(found), feedback_on(store, found)
            if form == "json":
                print(
                    orjson.dumps(as_json(log) | {"feedback": feedback}, option=orjson.OPT_INDENT_2).decode()
                )
            elif form == "markdown":
                print(printable(as_markdown(log)), end="")
            else:
                sys.stdout.writelines(f"{orjson.dumps(line).decode()}\n" for line in rewards(log, feedback))


@app.command()
def delete(debate: DebateId, config: ConfigFlag = None) -> None:
    """Delete a debate and all that was recorded of it."""
    with _open(config) as store:
        store.delete(found := _find(store, debate))
    print(f"Deleted {found}")


def _open(config: Path | None) -> "Store":
    from innerpond_serving.store.database import Store

    return Store.open(read_config(config).store or "")


def _find(store: "Store", prefix: str) -> str:
    from innerpond.documents import ConfigError

    prefix = prefix.strip().removeprefix("chatcmpl-")
    found = store.ids_starting(prefix) if prefix else []
    if len(found) != 1:
        count = "More than one" if found else "No"
        raise ConfigError(
            f"{count} debate has an id that starts with `{prefix}`. See `innerpond debates list`."
        )
    return found[0]
