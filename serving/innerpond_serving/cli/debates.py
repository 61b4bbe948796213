"""`innerpond debates`: the stored debates."""

import sys
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from innerpond_serving.cli.flags import ConfigFlag, open_store, read_config
from innerpond_serving.cli.output import printable

if TYPE_CHECKING:
    from innerpond_serving.config import Config
    from innerpond_serving.store.database import Store

app = typer.Typer(
    help="List, read, export, resume and delete stored debates.", no_args_is_help=True, rich_markup_mode=None
)

DebateId = Annotated[str, typer.Argument(metavar="ID", help="A debate's id, or its first characters.")]


@app.command("list")
def list_debates(
    config: ConfigFlag = None, limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 20
) -> None:
    """List debates, newest first."""
    from innerpond_serving.store import debates

    with open_store(read_config(config)) as store:
        rows = store.read_now(debates.recent, limit)
    if not rows:
        print("There are no debates yet. Start one with `innerpond ask`.", file=sys.stderr)
    for row in rows:
        when = datetime.fromtimestamp(row.created_at).strftime("%Y-%m-%d %H:%M")
        cost = f"${Decimal(row.cost_usd):.4f}"
        panel = row.panel or "direct"
        title = printable(row.title[:60])
        print(f"{row.id}  {when}  {row.status:9}  {panel:11}  {cost}  {title}")


@app.command()
def show(debate: DebateId, config: ConfigFlag = None) -> None:
    """Show a debate, its answer and its receipt."""
    from rich.console import Console
    from rich.markdown import Markdown

    from innerpond_serving.store import debates
    from innerpond_serving.views.export import as_markdown

    with open_store(read_config(config)) as store:
        log = store.read_now(debates.log, _find(store, debate), with_prompts=False)
    text = printable(as_markdown(log))
    if sys.stdout.isatty():
        Console().print(Markdown(text, hyperlinks=False))
    else:
        print(text, end="")


@app.command()
def export(
    debate: Annotated[str, typer.Argument(metavar="ID", help="As for `show`; with rewards, also `all`.")],
    config: ConfigFlag = None,
    form: Annotated[Literal["json", "markdown", "html", "rewards"], typer.Option("--format")] = "json",
) -> None:
    """Print a debate as JSON with every call, Markdown, one HTML file, or JSONL of per-turn rewards."""
    from innerpond_serving.store import debates
    from innerpond_serving.store.event_log import UnreadableDebate

    with open_store(read_config(config)) as store:
        if debate != "all" or form != "rewards":
            _print_export(store, _find(store, debate), form)
            return
        for row in store.read_now(debates.recent, None):
            try:
                _print_export(store, row.id, form)
            except UnreadableDebate as error:
                print(f"Skipped: {error}", file=sys.stderr)


def _print_export(store: "Store", debate_id: str, form: str) -> None:
    import orjson

    from innerpond_serving.store import debates
    from innerpond_serving.store.feedback import feedback_on
    from innerpond_serving.views.export import as_json, as_markdown
    from innerpond_serving.views.html import as_html
    from innerpond_serving.views.rewards import rewards

    log = store.read_now(debates.log, debate_id, with_prompts=form in ("json", "rewards"))
    feedback = store.read_now(feedback_on, debate_id)
    if form == "json":
        document = as_json(log) | {"feedback": feedback}
        print(orjson.dumps(document, option=orjson.OPT_INDENT_2).decode())
    elif form == "markdown":
        print(printable(as_markdown(log)), end="")
    elif form == "html":
        sys.stdout.buffer.write(printable(as_html(log)).encode())
    else:
        for line in rewards(log, feedback):
            print(orjson.dumps(line).decode())


@app.command()
def resume(
    debate: DebateId,
    config: ConfigFlag = None,
    ruling: Annotated[str, typer.Option(help="Your ruling, for a debate that was escalated.")] = "",
) -> None:
    """Go on with a debate that was interrupted, cancelled or escalated, in this process."""
    import asyncio

    from innerpond_serving.cli import chat
    from innerpond_serving.cli.terminal import Terminal

    settings = read_config(config)
    debate_id = full_id(settings, debate)
    with Terminal() as terminal:
        asyncio.run(chat.resume(debate_id, ruling.strip(), settings, terminal.show))


@app.command()
def delete(debate: DebateId, config: ConfigFlag = None) -> None:
    """Delete a debate and all that was recorded of it."""
    from innerpond_serving.store import debates

    with open_store(read_config(config)) as store:
        debate_id = _find(store, debate)
        store.write_now(debates.delete, debate_id)
    print(f"Deleted {debate_id}")


def full_id(config: "Config", prefix: str) -> str:
    with open_store(config) as store:
        return _find(store, prefix)


def _find(store: "Store", prefix: str) -> str:
    from innerpond.validation import ConfigError
    from innerpond_serving.store import debates

    prefix = prefix.strip().removeprefix("chatcmpl-")
    found = store.read_now(debates.ids_starting, prefix) if prefix else []
    if len(found) != 1:
        count = "More than one" if found else "No"
        raise ConfigError(
            f"{count} debate has an id that starts with `{prefix}`. See `innerpond debates list`."
        )
    return found[0]
