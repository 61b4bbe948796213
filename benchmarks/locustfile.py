"""Load for an InnerPond deployment. It spends real money unless that is on the simulated provider.

    locust -f benchmarks/locustfile.py --host http://127.0.0.1:8000 --headless --users 50 --run-time 5m

The key is taken from INNERPOND_API_KEY. `--help` lists this file's options. It is one file, and imports
nothing of InnerPond, so that it can be copied anywhere and Locust can hand it to its workers.
"""

import base64
import csv
import json
import math
import os
import random
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import flask
from gevent.lock import Semaphore
from gevent.pool import Group
from locust import LoadTestShape, User, constant, events, task
from locust.env import Environment
from locust.runners import WorkerRunner
from requests import RequestException, Response, Session

_ASKS = (
    "Should we",
    "Is it wise to",
    "A team of {n} wants to know whether to",
    "With {n} weeks left, should we",
)
_PLANS = (
    "split the monolith into services",
    "move billing to Postgres",
    "build our own search, or buy it",
    "raise prices by a tenth",
    "rewrite the mobile app",
    "freeze features to pay down debt",
)
_IN_CHINESE = ("我们{n}个人的团队应该改用四天工作制吗？", "还剩{n}周，我们应该重写移动应用吗？")
_MIX = {
    "streamed": 45,
    "unstreamed": 15,
    "background": 10,
    "queued": 10,
    "uploaded": 10,
    "inline": 5,
    "abandoned": 5,
}
_SECTIONS = 300  # about 15,000 tokens, so that the document is searched and not read whole
_UPLOAD_KEPT_S = 7 * 86_400
_POLL_S = 0.5
_TRACE_ENDED = "trace ended"
# Of answered debates alone. Locust's own times are rounded, and quick refusals would flatter them.
samples: defaultdict[str, list[float]] = defaultdict(list)
_uploads: dict[str, str] = {}  # the document's id, by server
_uploading = Semaphore()


@events.init_command_line_parser.add_listener
def add_options(parser: Any) -> None:
    add = parser.add_argument  # those in a group would be left off the web page
    add("--model", default="innerpond", help="the model to ask for")
    add("--options", default="{}", help='the `innerpond` field, such as {"deadline_s": 45}')
    usual_mix = ",".join(f"{kind}={weight}" for kind, weight in _MIX.items())
    add("--mix", default=usual_mix, help="the weight of each kind of debate; one that is left out has none")
    add("--shape", default="steady", choices=["steady", "step", "spike", "trace"], help="how users arrive")
    add("--trace", default="", help="a CSV whose first column is each request's time, for --shape trace")
    add("--trace-every", type=int, default=1, help="replay every n-th arrival")
    add("--max-failure-rate", type=float, default=0.01, help="objective, from 0 to 1")
    add("--max-degraded-rate", type=float, default=1.0, help="objective, from 0 to 1")
    add("--max-mean-cost-usd", type=float, default=0.0, help="objective; 0 is none")
    # The web page loses an option whose name has a digit.
    p95_help = "objective for the p95; 0 is none"
    add("--max-p95-s", dest="max_seconds", type=float, default=0.0, help=p95_help)
    add("--max-first-token-p95-s", dest="max_first_token_seconds", type=float, default=0.0, help=p95_help)
    add("--max-queue-p95-s", dest="max_queue_seconds", type=float, default=0.0, help=p95_help)


class Failure(Exception):
    """A debate that went wrong, or an option that cannot be used. The message says why."""


class Client(User):
    """One user, who asks for debates in each of the ways that real clients do."""

    wait_time = constant(1)

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self.options: Any = environment.parsed_options
        self.queued_s = 0.0  # of the debate at hand
        self.client = Session()  # Locust's own would time a stream only as far as its headers
        self.client.headers["Authorization"] = f"Bearer {os.environ.get('INNERPOND_API_KEY', 'none')}"

    @task
    def work(self) -> None:
        if self.options.shape == "trace":
            self._replay()
        else:
            self.debate()

    def debate(self) -> None:
        self.queued_s = 0.0
        try:
            mix = _mix(self.options)
        except Failure as error:  # the web page can change it after it was checked
            self._report("debate", "mix", time.perf_counter(), error)
            return
        [kind] = random.choices(list(mix), list(mix.values()))
        with self._timed(kind) as began:
            ask = getattr(self, kind)
            account = ask(began)
            if account:
                samples["cost"].append(account["cost_usd"])
                samples["degraded"].append(bool(account["degraded"]))
                samples["seconds"].append(time.perf_counter() - began - self.queued_s)

    def streamed(self, began: float, file: dict[str, str] | None = None) -> Any:
        account = None
        waiting = {"reasoning_content": "first token", "content": "first answer token"}
        with self._send("POST", "/v1/chat/completions", json=self._body(True, file), stream=True) as reply:
            for chunk in _chunks(reply):
                account = chunk.get("innerpond", account)
                for field, text in chunk["choices"][0]["delta"].items():
                    if not text or field not in waiting:
                        continue
                    # An answer with no reasoning before it ends both waits.
                    ended = list(waiting) if field == "content" else [field]
                    for awaited in ended:
                        name = waiting.pop(awaited) + (" with a document" if file else "")
                        samples[name].append(self._report("wait", name, began))
        if account is None:
            raise Failure("the reply was cut off")
        return account

    def unstreamed(self, _: float) -> Any:
        return self._send("POST", "/v1/chat/completions", json=self._body()).json()["innerpond"]

    def background(self, _: float) -> Any:
        return self._outcome(self._send("POST", "/v1/debates", json=self._body()).json()["id"])

    def queued(self, began: float) -> Any:
        body = self._body()
        body["innerpond"]["queue"] = True
        debate_id = self._send("POST", "/v1/debates", json=body).json()["id"]
        self._poll(debate_id, "queued")
        self.queued_s = self._report("wait", "in the queue", began)
        samples["in the queue"].append(self.queued_s)
        return self._outcome(debate_id)

    def uploaded(self, began: float) -> Any:
        """Every debate reads the same upload, which the first one makes."""
        with _uploading:
            if self._url() not in _uploads:
                form = {"purpose": "user_data", "expires_after[seconds]": _UPLOAD_KEPT_S}
                upload = self._send("POST", "/v1/files", data=form, files={"file": ("notes.md", _document())})
                _uploads[self._url()] = upload.json()["id"]
                self._report("wait", "upload", began)
        return self.streamed(began, {"file_id": _uploads[self._url()]})

    def inline(self, began: float) -> Any:
        """A new document each time, since the server extracts a known one only once."""
        data = base64.b64encode(_document()).decode()
        return self.streamed(began, {"filename": "notes.md", "file_data": data})

    def abandoned(self, _: float) -> None:
        with self._send("POST", "/v1/chat/completions", json=self._body(True), stream=True) as reply:
            patience = random.randint(1, 100)
            for _chunk in islice(_chunks(reply), patience):
                pass

    def _replay(self) -> None:
        """Debates start when the trace says so, however slow the server is."""
        began = time.perf_counter()
        debates = Group()
        try:
            for at in _arrivals(self.options):
                time.sleep(max(0, began + at - time.perf_counter()))
                debates.spawn(Client(self.environment).debate)
            debates.join()
        except Failure as error:
            self._report("debate", "trace", began, error)
        finally:
            debates.kill()
        self.environment.runner.send_message(_TRACE_ENDED)
        time.sleep(3600)  # until the shape stops it

    def _outcome(self, debate_id: str) -> Any:
        debate = self._poll(debate_id, "running")
        if debate["status"] not in ("completed", "waiting"):
            error = debate["error"] or {}
            raise Failure(f"{debate['status']}: {error.get('code')}")
        return debate

    def _poll(self, debate_id: str, status: str) -> Any:
        """The debate, once it no longer has this status."""
        while (debate := self._send("GET", f"/v1/debates/{debate_id}").json())["status"] == status:
            time.sleep(_POLL_S)
        return debate

    def _body(self, stream: bool = False, file: dict[str, str] | None = None) -> dict[str, Any]:
        content: Any = _question()
        if file:
            content = [{"type": "file", "file": file}, {"type": "text", "text": content}]
        return {
            "model": self.options.model,
            "messages": [{"role": "user", "content": content}],
            "stream": stream,
            "innerpond": _terms(self.options),
        }

    def _url(self) -> str:
        return (self.environment.host or "").rstrip("/").removesuffix("/v1")

    def _send(self, method: str, path: str, **request: Any) -> Response:
        reply = self.client.request(method, self._url() + path, timeout=(10, 3600), **request)
        if not reply.ok:
            try:
                cause = "{code}: {message}".format(**reply.json()["error"])
            except (ValueError, LookupError, TypeError):  # from a load balancer
                cause = reply.reason
            raise Failure(f"HTTP {reply.status_code} {cause}")
        return reply

    @contextmanager
    def _timed(self, name: str) -> Iterator[float]:
        began = time.perf_counter()
        try:
            yield began
        except (Failure, RequestException) as error:
            self._report("debate", name, began, error)
        except (ValueError, LookupError, TypeError):
            self._report("debate", name, began, Failure("the reply is not in InnerPond's shape"))
        else:
            self._report("debate", name, began)

    def _report(self, kind: str, name: str, began: float, error: Exception | None = None) -> float:
        seconds = time.perf_counter() - began
        events.request.fire(
            request_type=kind, name=name, response_time=seconds * 1000, response_length=0, exception=error
        )
        return seconds


def _question() -> str:
    templates = [f"{ask} {plan}?" for ask in _ASKS for plan in _PLANS]
    templates += _IN_CHINESE
    return random.choice(templates).format(n=random.randint(2, 400))


def _document() -> bytes:
    """Notes on the plans that the questions ask about, so that searches find something."""
    sections = []
    for number in range(1, _SECTIONS + 1):
        sections.append(
            f"## Note {number}\n\nTeam {random.randint(1, 40)} looked at whether to {random.choice(_PLANS)}. "
            f"It would take {random.randint(2, 50)} weeks and cost ${random.randint(5, 900)},000. "
            f"Of the customers who were asked, {random.randint(1, 99)}% said that they would notice."
        )
    return "\n\n".join(sections).encode()


def _chunks(reply: Response) -> Iterator[dict[str, Any]]:
    for line in reply.iter_lines(chunk_size=1 << 16):
        if not line.startswith(b"data: {"):
            continue
        chunk = json.loads(line.removeprefix(b"data: "))
        if "error" in chunk:
            raise Failure(f"error inside a 200: {chunk['error']['code']}")
        yield chunk


def _terms(options: Any) -> Any:
    try:
        terms = json.loads(options.options)
    except ValueError as error:
        raise Failure(f"--options must be a JSON object: {error}") from None
    if not isinstance(terms, dict):
        raise Failure(f"--options must be a JSON object, and not {options.options}")
    return terms


def _mix(options: Any) -> dict[str, int]:
    mix = {}
    for entry in options.mix.split(","):
        kind, _, weight = entry.strip().partition("=")
        if kind not in _MIX or not weight.isdecimal():
            raise Failure(f"--mix must be like streamed=3,queued=1, with kinds from: {', '.join(_MIX)}")
        mix[kind] = int(weight)
    if not any(mix.values()):
        raise Failure("--mix must be given a weight above 0")
    return mix


def _arrivals(options: Any) -> list[float]:
    try:
        text = Path(options.trace).read_text(encoding="utf-8-sig", errors="replace")
        times = list(_times(text))
        if not times:
            raise ValueError("no row does")
    except (OSError, ValueError, csv.Error) as error:
        raise Failure(
            f"--trace must be a CSV whose rows start with seconds or an ISO time: {error}"
        ) from None
    first = min(times)
    offsets = sorted(at - first for at in times)
    stride = max(1, options.trace_every)
    return offsets[::stride]


def _times(text: str) -> Iterator[float]:
    """Titles and headers may come before the first time. A later row without one would be lost load."""
    rows = csv.reader(text.splitlines(), delimiter=_delimiter(text), skipinitialspace=True)
    has_begun = False
    for row in rows:
        cell = row[0].strip() if row else ""
        if re.match(r"[-.]?\d", cell):
            has_begun = True
        is_blank = not "".join(row).strip()
        if not has_begun or is_blank:
            continue
        try:
            yield _seconds(cell)
        except ValueError:
            raise ValueError(f"line {rows.line_num} starts with {cell!r}") from None


def _delimiter(text: str) -> str:
    last_line = text.strip().rpartition("\n")[2]
    for mark in ("\t", ";"):
        if mark in last_line:
            return mark
    return ","


def _seconds(cell: str) -> float:
    is_number = re.fullmatch(r"-?\d*\.?\d*([eE][-+]?\d+)?", cell)
    if is_number:
        return float(cell)
    return datetime.fromisoformat(cell).timestamp()


class Shape(LoadTestShape):
    """How many users there are at each moment of the run."""

    use_common_options = True
    has_trace_ended = False

    def reset_time(self) -> None:
        super().reset_time()
        self.has_trace_ended = False

    def tick(self) -> tuple[int, float] | None:
        """Reads the options every time, since the web page can change them."""
        assert self.runner is not None
        options: Any = self.runner.environment.parsed_options
        users = options.num_users or 1
        default_s = 300 if options.shape in ("step", "spike") else math.inf
        seconds = options.run_time or default_s
        fifth = int(5 * self.get_run_time() / seconds)
        if fifth >= 5 or self.has_trace_ended:
            return None
        if options.shape == "trace":
            return 1, 1
        if options.shape == "steady":
            return users, options.spawn_rate or 1
        if options.shape == "step":
            share = (fifth + 1) / 5
        elif fifth == 2:  # the spike
            share = 1
        else:
            share = 0.1
        return max(1, round(users * share)), users


@events.init.add_listener
def prepare(environment: Environment, **_: object) -> None:
    options: Any = environment.parsed_options
    if environment.runner is None or isinstance(environment.runner, WorkerRunner):
        return
    try:
        _terms(options)
        _mix(options)
        if options.shape == "trace":
            _arrivals(options)
    except Failure as error:
        raise SystemExit(str(error)) from None
    environment.runner.register_message(
        _TRACE_ENDED, lambda **_: setattr(environment.shape_class, "has_trace_ended", True)
    )
    if environment.web_ui:
        _add_tab(environment, environment.web_ui)


@events.test_start.add_listener
@events.reset_stats.add_listener
def start_afresh(**_: object) -> None:
    samples.clear()


@events.report_to_master.add_listener
def hand_in(data: dict[str, Any], **_: object) -> None:
    data["samples"] = dict(samples)
    samples.clear()


@events.worker_report.add_listener
def take_in(data: dict[str, Any], **_: object) -> None:
    for name, values in data["samples"].items():
        samples[name] += values


def _findings(environment: Environment) -> list[dict[str, str]]:
    def mean(name: str) -> float:
        return statistics.fmean(samples[name] or [0])

    def p95(name: str) -> float:
        ordered = sorted(samples[name] or [0])
        return ordered[math.ceil(len(ordered) * 0.95) - 1]

    options: Any = environment.parsed_options
    debates = [entry for entry in environment.stats.entries.values() if entry.method == "debate"]
    failures = sum(entry.num_failures for entry in debates)
    requests = sum(entry.num_requests for entry in debates)
    failure_rate = failures / (requests or 1)
    figures = {
        "failure rate": (failure_rate, options.max_failure_rate),
        "degraded rate": (mean("degraded"), options.max_degraded_rate),
        "p95 seconds": (p95("seconds"), options.max_seconds or math.inf),
        "first token p95 seconds": (p95("first token"), options.max_first_token_seconds or math.inf),
        "first answer token p95 seconds": (p95("first answer token"), math.inf),
        "first token with a document p95 seconds": (p95("first token with a document"), math.inf),
        "first answer token with a document p95 seconds": (
            p95("first answer token with a document"),
            math.inf,
        ),
        "in the queue p95 seconds": (p95("in the queue"), options.max_queue_seconds or math.inf),
        "mean cost in USD": (mean("cost"), options.max_mean_cost_usd or math.inf),
    }
    count = len(samples["cost"])
    rows = [{"measure": "debates answered", "found": str(count), "verdict": "" if count else "MISSED"}]
    for name, (found, most) in figures.items():
        verdict = f"MISSED (at most {most})" if found > most else ""
        rows.append({"measure": name, "found": f"{found:.4g}", "verdict": verdict})
    rows.append(
        {"measure": "debates that left the queue", "found": str(len(samples["in the queue"])), "verdict": ""}
    )
    return rows


def _add_tab(environment: Environment, page: Any) -> None:
    columns = [{"key": key, "title": key.capitalize()} for key in ("measure", "found", "verdict")]
    page.template_args["extended_tabs"] = [{"key": "debates", "title": "Debates"}]
    page.template_args["extended_tables"] = [{"key": "debates", "structure": columns}]

    def with_findings(reply: flask.Response) -> flask.Response:
        if not flask.request.path.endswith("/stats/requests"):
            return reply
        stats = reply.get_json(silent=True)
        if stats:
            table = {"key": "debates", "data": _findings(environment)}
            reply.set_data(json.dumps(stats | {"extended_stats": [table]}))
        return reply

    page.app.after_request(with_findings)


@events.quitting.add_listener
def judge(environment: Environment, **_: object) -> None:
    if isinstance(environment.runner, WorkerRunner):
        return
    findings = _findings(environment)
    for row in findings:
        print(f"{row['measure']}: {row['found']} {row['verdict']}".strip())
    has_missed = any(row["verdict"] for row in findings)
    environment.process_exit_code = int(has_missed)
