"""The `innerpond` command. Each command imports what it needs, so that `--help` is quick."""

import io
import os
import sys
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import typer

from innerpond_serving.cli import debates, memory
from innerpond_serving.cli.admin import backup, changes, endpoints, keys, tenants, usage
from innerpond_serving.cli.flags import ConfigFlag, finite, read_config
from innerpond_serving.cli.output import printable
from innerpond_serving.cli.remote import UrlFlag, check_config_or_url

app = typer.Typer(
    help="Put a question to a panel of roles that argue, check each other and conclude.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(debates.app, name="debates")
app.add_typer(endpoints.app, name="endpoints")
app.command()(endpoints.status)
app.add_typer(keys.app, name="keys")
app.add_typer(memory.app, name="memory")
app.add_typer(tenants.app, name="tenants")
app.command("changes")(changes.list_changes)
app.command()(backup.backup)
app.command()(usage.usage)

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
MaxCost = Annotated[
    float | None, typer.Option(min=0, callback=finite, metavar="USD", help="The most to spend.")
]
TotalCost = Annotated[
    float, typer.Option(min=0, callback=finite, metavar="USD", help="Over all runs in that folder.")
]
Deadline = Annotated[
    float | None, typer.Option(callback=finite, metavar="S", help="Seconds, once models are loaded.")
]


@app.command()
def ask(
    question: Annotated[str, typer.Argument(help="The question. Piped input is added to it.")] = "",
    file: Annotated[
        list[Path] | None,
        typer.Option(help="A PDF, Word, HTML or text file, a folder or a quoted pattern. May be repeated."),
    ] = None,
    panel: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="The panel to ask.")] = None,
    rounds: Annotated[int | None, typer.Option(min=0, help="The most rounds; 0 answers directly.")] = None,
    max_cost: MaxCost = None,
    deadline: Deadline = None,
    scope: Annotated[
        str | None, typer.Option("--memory", help="Recall from this scope, and add to it.")
    ] = None,
    tool: Annotated[
        list[str] | None, typer.Option(help="Let speakers use this configured server, or `calculator`.")
    ] = None,
    config: ConfigFlag = None,
    url: Annotated[str | None, typer.Option(help="Ask a running server, with INNERPOND_API_KEY.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the chat completion.")] = False,
) -> None:
    """Debate a question."""
    from innerpond_serving.cli.chat import send
    from innerpond_serving.cli.question import request_body
    from innerpond_serving.cli.terminal import Terminal

    check_config_or_url(config, url)
    options = {
        "max_rounds": rounds,
        "max_cost_usd": max_cost,
        "deadline_s": deadline,
        "memory": scope,
        "tools": tool,
    }
    body = request_body(question, file or [], panel, options)
    with Terminal() as terminal:
        send(body, config, url, None if as_json else terminal.show)


@app.command()
def review(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DIFF|FILE]...", help="Default: standard input. With --base, the paths to compare."
        ),
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Review what has changed since this branch or commit.")
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="The team's guidance for the reviewers.")] = None,
    fail_on: Annotated[
        Literal["critical", "high", "medium", "low"],
        typer.Option(case_sensitive=False, help="The least severity that fails the review."),
    ] = "high",
    form: Annotated[
        Literal["markdown", "json", "sarif", "github"], typer.Option("--format", case_sensitive=False)
    ] = "markdown",
    max_cost: MaxCost = None,
    deadline: Deadline = None,
    config: ConfigFlag = None,
    url: UrlFlag = None,
) -> None:
    """Review code. Exits with 0 for a pass, 1 if the review is incomplete, and 3 for a failing finding."""
    from innerpond.validation import read_text
    from innerpond_serving.cli.review import command, inputs

    check_config_or_url(config, url)
    options = {"fail_on": fail_on, "max_cost_usd": max_cost, "deadline_s": deadline}
    with command.errors_fit_for_a_log():
        guidance = read_text(rules) if rules else ""
        outcome = command.review(inputs.gather(paths or [], base), guidance, options, config, url)
    raise typer.Exit(command.show(outcome, form))


@app.command()
def mcp(config: ConfigFlag = None, url: UrlFlag = None) -> None:
    """Let a coding agent ask and review, as an MCP server on standard input and output."""
    from innerpond_serving.cli.mcp.command import serve_stdio

    check_config_or_url(config, url)
    serve_stdio(config, url)


@app.command()
def serve(
    config: ConfigFlag = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    no_ray: Annotated[bool, typer.Option("--no-ray", help="Run on plain uvicorn.")] = False,
    ray_address: Annotated[
        str | None,
        typer.Option(metavar="auto|HOST:PORT", help="Deploy to this running Ray cluster, and exit."),
    ] = None,
) -> None:
    """Serve the OpenAI-compatible API."""
    from innerpond_serving.cli.existing_cluster import deploy
    from innerpond_serving.hosting.launch import launch

    if ray_address and no_ray:
        raise typer.BadParameter("give --no-ray or --ray-address, not both")
    if ray_address:
        deploy(read_config(config), ray_address, host, port)
    else:
        launch(read_config(config), host, port, use_ray=not no_ray)


@app.command()
def reload(config: ConfigFlag = None, url: UrlFlag = None) -> None:
    """Have a running server read its configuration again. Nothing changes if it is wrong."""
    from innerpond_serving.cli.admin.reload import reload

    check_config_or_url(config, url)
    if not reload(config, url):
        raise typer.Exit(1)


@app.command()
def init(
    config: Annotated[Path, typer.Option(help="The file to write.")] = Path("innerpond.yaml"),
    ollama: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Use this running Ollama. May be repeated.")
    ] = None,
    vllm: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Use this running vLLM. May be repeated.")
    ] = None,
) -> None:
    """Write a commented configuration, from the provider keys in the environment."""
    from innerpond_serving.cli.init import write_config

    write_config(config, {"ollama": ollama or [], "vllm": vllm or []})


@app.command()
def check(config: ConfigFlag = None) -> None:
    """Validate the configuration, try each endpoint, and estimate a debate's cost."""
    from innerpond_serving.cli.check import check

    if not check(config):
        raise typer.Exit(1)


@app.command("eval")
def evaluate(
    tasks: Annotated[Path, typer.Argument(help="A JSONL or CSV file, or `samples` for the shipped tasks.")],
    config: ConfigFlag = None,
    out: Annotated[Path, typer.Option(help="The folder for results. Reuse it to resume.")] = Path(
        "innerpond-eval"
    ),
    max_cost: TotalCost = 5,
    rounds: Annotated[int | None, typer.Option(min=1, help="The most rounds in each debate.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Run only the first tasks.")] = None,
) -> None:
    """Compare one large call, a vote, a debate and auto on your own tasks."""
    from innerpond_serving.cli.evaluate import run_evaluation

    cap = Decimal(str(max_cost))
    if not run_evaluation(tasks, read_config(config), out=out, cap=cap, rounds=rounds, limit=limit):
        raise typer.Exit(1)


@app.command()
def tune(
    tasks: Annotated[Path, typer.Argument(help="A JSONL or CSV file of questions with short answers.")],
    config: ConfigFlag = None,
    out: Annotated[Path, typer.Option(help="The policy file. The plot and the answers go beside it.")] = Path(
        "policy.yaml"
    ),
    margin: Annotated[
        float,
        typer.Option(min=0, max=100, metavar="POINTS", help="The accuracy that you would give up."),
    ] = 2,
    max_cost: TotalCost = 5,
) -> None:
    """Learn from your own tasks the cheapest way for auto to be right."""
    from innerpond_serving.cli.tune import run_tuning

    cap = Decimal(str(max_cost))
    if not run_tuning(tasks, read_config(config), out=out, margin=margin / 100, cap=cap):
        raise typer.Exit(1)


@app.command()
def simulate(
    port: Port = 9000,
    ttft: Annotated[float, typer.Option(min=0, help="Seconds to the first token.")] = 0.3,
    speed: Annotated[float, typer.Option(min=0.01, help="Tokens a second.")] = 50,
    tokens: Annotated[int, typer.Option(min=1, help="Tokens in a reply.")] = 150,
    error_rate: Annotated[float, typer.Option(min=0, max=1, help="The share of calls that fail.")] = 0,
    errors: Annotated[
        str, typer.Option(help="Of 429, 500, stall, cut, freeze, empty, filtered.")
    ] = "429,500",
    seed: Annotated[int, typer.Option(help="Seeds the text and the errors.")] = 0,
) -> None:
    """Run a simulated provider, for tests and load. Its ledger is at /ledger."""
    from innerpond_router.simulator.provider import Behaviour
    from innerpond_serving.cli.simulate import simulate

    usual = Behaviour(ttft_s=ttft, tokens_per_s=speed, tokens=tokens)
    simulate(port, usual, error_rate, errors.split(","), seed)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # an answer is not worth losing to an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except BrokenPipeError:
        # Or Python would fail again as it flushes standard output on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        from innerpond_serving.cli.failures import exit_status

        status = exit_status(error)
        if status is None:
            raise
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(status)
