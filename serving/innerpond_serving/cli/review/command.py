"""`innerpond review`: a review whose exit status can gate a merge."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from rich.console import Console
from rich.markdown import Markdown

from innerpond.changes.change import Change
from innerpond.report_schema import FailOn, Report, SkippedFile
from innerpond.review.markdown import words_in
from innerpond.review.verdict import report_of
from innerpond.text.language import language_of
from innerpond.validation import ConfigError
from innerpond_serving.cli.chat import send
from innerpond_serving.cli.review.formats import WRITERS, Outcome
from innerpond_serving.cli.review.job_log import for_a_log, say
from innerpond_serving.engines.process import EngineError
from innerpond_serving.errors import RequestError
from innerpond_serving.mcp_server.reviews import REVIEW_MODEL, change_in

_EXIT_STATUS = {"pass": 0, "incomplete": 1, "fail": 3}
_TOO_MUCH = ("cost_cap_too_low", "context_length_exceeded")  # the change is too large, which is no misuse
_WRONG_USAGE = (400, 401, 403, 404)  # HTTP statuses


class _Collector:
    """Keeps a stream's `innerpond` field. Turns are not printed, since they could hold commands for CI."""

    def __init__(self) -> None:
        self.account: Mapping[str, Any] = {}

    def take(self, chunk: Mapping[str, Any]) -> None:
        self.account = chunk.get("innerpond", self.account)


class _LogHandler(logging.Handler):
    """Makes log records safe for a job's log. The router's may quote a failing provider."""

    def emit(self, record: logging.LogRecord) -> None:
        print(for_a_log(self.format(record)), file=sys.stderr)


def request_body(code: str, rules: str, options: Mapping[str, Any]) -> dict[str, Any]:
    messages = [{"role": "user", "content": code}]
    if rules.strip():
        messages.insert(0, {"role": "system", "content": rules})
    given = {key: value for key, value in options.items() if value is not None}
    return {"model": REVIEW_MODEL, "messages": messages, "innerpond": given}


def review(
    code: str, rules: str, options: Mapping[str, Any], config: Path | None, url: str | None
) -> Outcome:
    """Raises only for wrong usage. Any other failure makes the review incomplete."""
    change = change_in(code)
    fail_on = options["fail_on"]
    if not change.to_review:
        return _without_models(change, fail_on, "")
    collector = _Collector()
    say(f"Reviewing {len({file.path for file in change.to_review})} file(s).")
    try:
        send(request_body(code, rules, options), config, url, collector.take)
    except (RequestError, EngineError) as error:
        if _is_wrong_usage(error):
            raise
        say(f"Error: {error}")
        return replace(_without_models(change, fail_on, str(error)), cost_usd=None)

    account = collector.account
    if not (account.get("report") or {}).get("verdict"):
        return _without_models(change, fail_on, f"the server's `{REVIEW_MODEL}` gave no verdict")
    for note in account["degraded"]:
        say(f"Degraded: {note}")
    say(
        f"Cost ${account['cost_usd']:.4f} · {len(account['calls'])} calls · debate {account['debate_id'][:8]}"
    )
    return Outcome(
        report=TypeAdapter(Report).validate_python(account["report"]),
        fail_on=fail_on,
        language=language_of(code),
        debate_id=account["debate_id"],
        cost_usd=account["cost_usd"],
        degraded=account["degraded"],
        calls=account["calls"],
    )


@contextmanager
def errors_fit_for_a_log() -> Iterator[None]:
    """Makes errors safe for a job's log, since they may quote a file's name, git or a server.

    Each becomes a `ConfigError`, because `review` lets through only those that are wrong usage.
    """
    handler = _LogHandler(logging.WARNING)
    logging.getLogger().addHandler(handler)
    try:
        yield
    except (ConfigError, RequestError) as error:
        raise ConfigError(for_a_log(str(error))) from None
    finally:
        logging.getLogger().removeHandler(handler)


def show(outcome: Outcome, form: str) -> int:
    """Returns the exit status."""
    text = WRITERS[form](outcome)
    if form == "markdown" and sys.stdout.isatty():
        Console(highlight=False).print(Markdown(text, hyperlinks=False))
    else:
        print(text)
    return _EXIT_STATUS[outcome.report.verdict or "incomplete"]


def _is_wrong_usage(error: Exception) -> bool:
    return isinstance(error, RequestError) and error.status in _WRONG_USAGE and error.code not in _TOO_MUCH


def _without_models(change: Change, fail_on: FailOn, reason: str) -> Outcome:
    """The outcome when no model has reviewed anything. `reason` is given for each file that needed one."""
    gaps = [SkippedFile(file.path, reason) for file in change.to_review]
    return Outcome(report=report_of(change, [], gaps, fail_on, words_in("en")), fail_on=fail_on)
