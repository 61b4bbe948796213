"""Load for an InnerPond deployment. It spends real money unless that is on the simulated provider.

    locust -f benchmarks/locustfile.py --host http://127.0.0.1:8000 --headless --users 50 --run-time 5m

The key is taken from INNERPOND_API_KEY. `--help` lists this file's options. It is one file, and imports
nothing of InnerPond, so that it can be copied anywhere and Locust can hand it to its workers.
"""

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
from pathlib import Path
from typing import Any

import flask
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
_MIX = {"streamed": 60, "unstreamed": 20, "background": 15, "abandoned": 5}
_TRACE_ENDED = "trace ended"
# Of answered debates alone. Locust's own times are rounded, and quick refusals would flatter them.
samples: defaultdict[str, list[float]] = defaultdict(list)


@events.init_command_line_parser.add_listener
def add_options(parser: Any) -> None:
    add = parser.add_argument  # those in a group would be left off the web page
    add("--model", default="innerpond", help="the model to ask for")
    add("--options", default="{}", help='the `innerpond` field, such as {"deadline_s": 45}')
    add("--shape", default="steady", choices=["steady", "step", "spike", "trace"], help="how users arrive")
    add("--trace", default="", help="a CSV whose first column is each request's time, for --shape trace")
    add("--trace-every", type=int, default=1, help="replay every n-th arrival")
    add("--max-failure-rate", type=float, default=0.01, help="objective, from 0 to 1")
    add("--max-degraded-rate", type=float, default=1.0, help="objective, from 0 to 1")
    add("--max-mean-cost-usd", type=float, default=0.0, help="objective; 0 is none")
    # The web page loses an option whose name has a digit.
    for flag, name in (
        ("--max-p95-s", "max_seconds"),
        ("--max-first-token-p95-s", "max_first_token_seconds"),
    ):
        add(flag, dest=name, type=float, default=0.0, help="objective for the p95; 0 is none")


class Failure(Exception):
    pass


class Client(User):
    wait_time = constant(1)

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self.options: Any = environment.parsed_options
        self.client = Session()  # Locust's own would time a stream only as far as its headers
        self.client.headers["Authorization"] = f"Bearer {os.environ.get('INNERPOND_API_KEY', 'none')}"

    @task
    def work(self) -> None:
        if self.options.shape == "trace":
            self._replay()
        else:
            self.debate()

    def debate(self) -> None:
        [kind] = random.choices(list(_MIX), list(_MIX.values()))
        with self._timed(kind) as began:
            if account := getattr(self, kind)(began):
                samples["cost"].append(account["cost_usd"])
                samples["degraded"].append(bool(account["degraded"]))
                samples["seconds"].append(time.perf_counter() - began)

    def streamed(self, began: float) -> Any:
        account, waiting = None, {"reasoning_content": "first token", "content": "first answer token"}
        with self._send("POST", "/v1/chat/completions", stream=True) as reply:
            for chunk in _chunks(reply):
                account = chunk.get("innerpond", account)
                for field, text in chunk["choices"][0]["delta"].items():
                    if text and field in waiting:
                        for name in [waiting.pop(f) for f in list(waiting) if field in (f, "content")]:
                            samples[name].append(self._report("wait", name, began))
        if account is None:
            raise Failure("the reply was cut off")
        return account

    def unstreamed(self, _: float) -> Any:
        return self._send("POST", "/v1/chat/completions").json()["innerpond"]

    def background(self, _: float) -> Any:
        path = f"/v1/debates/{self._send('POST', '/v1/debates').json()['id']}"
        while (debate := self._send("GET", path).json())["status"] == "running":
            time.sleep(0.5)
        if debate["status"] not in ("completed", "waiting"):
            raise Failure(f"{debate['status']}: {(debate['error'] or {}).get('code')}")
        return debate

    def abandoned(self, _: float) -> None:
        with self._send("POST", "/v1/chat/completions", stream=True) as reply:
            for _chunk in zip(range(random.randint(1, 100)), _chunks(reply), strict=False):
                pass

    def _replay(self) -> None:
        """Debates start when the trace says so, however slow the server is."""
        began, debates = time.perf_counter(), Group()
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

    def _send(self, method: str, path: str, stream: bool = False) -> Response:
        question = random.choice([f"{ask} {plan}?" for ask in _ASKS for plan in _PLANS] + [*_IN_CHINESE])
        body = {
            "model": self.options.model,
            "messages": [{"role": "user", "content": question.format(n=random.randint(2, 400))}],
            "stream": stream,
            "innerpond": _terms(self.options),
        }
        url = f"{(self.environment.host or '').rstrip('/').removesuffix('/v1')}{path}"
        given = body if method == "POST" else None
        reply = self.client.request(method, url, json=given, stream=stream, timeout=(10, 3600))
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


def _chunks(reply: Response) -> Iterator[dict[str, Any]]:
    for line in reply.iter_lines(chunk_size=1 << 16):
        if line.startswith(b"data: {"):
            if "error" in (chunk := json.loads(line[6:])):
                raise Failure(f"error inside a 200: {chunk['error']['code']}")
            yield chunk


def _terms(options: Any) -> Any:
    try:
        return json.loads(options.options)
    except ValueError as error:
        raise Failure(f"--options must be a JSON object: {error}") from None


def _arrivals(options: Any) -> list[float]:
    try:
        times = list(_times(Path(options.trace).read_text(encoding="utf-8-sig", errors="replace")))
        if not times:
            raise ValueError("no row does")
    except (OSError, ValueError, csv.Error) as error:
        raise Failure(
            f"--trace must be a CSV whose rows start with seconds or an ISO time: {error}"
        ) from None
    first = min(times)
    return sorted(at - first for at in times)[:: max(1, options.trace_every)]


def _times(text: str) -> Iterator[float]:
    """Titles and headers may come before the first time. A later row without one would be lost load."""
    last_line = text.strip().rpartition("\n")[2]
    delimiter = next((mark for mark in "\t;" if mark in last_line), ",")
    rows, has_begun = csv.reader(text.splitlines(), delimiter=delimiter, skipinitialspace=True), False
    for row in rows:
        cell = row[0].strip() if row else ""
        has_begun = has_begun or re.match(r"[-.]?\d", cell) is not None
        if has_begun and "".join(row).strip():
            try:
                is_number = re.fullmatch(r"-?\d*\.?\d*([eE][-+]?\d+)?", cell)
                yield float(cell) if is_number else datetime.fromisoformat(cell).timestamp()
            except ValueError:
                raise ValueError(f"line {rows.line_num} starts with {cell!r}") from None


class Shape(LoadTestShape):
    """Reads the options at every tick, since the web page can change them."""

    use_common_options = True
    has_trace_ended = False

    def reset_time(self) -> None:
        super().reset_time()
        self.has_trace_ended = False

    def tick(self) -> tuple[int, float] | None:
        assert self.runner is not None
        options: Any = self.runner.environment.parsed_options
        users = options.num_users or 1
        seconds = options.run_time or (300 if options.shape in ("step", "spike") else math.inf)
        if (fifth := int(5 * self.get_run_time() / seconds)) >= 5 or self.has_trace_ended:
            return None
        if options.shape == "trace":
            return 1, 1
        if options.shape == "steady":
            return users, options.spawn_rate or 1
        share = (fifth + 1) / 5 if options.shape == "step" else 1 if fifth == 2 else 0.1
        return max(1, round(users * share)), users


@events.init.add_listener
def prepare(environment: Environment, **_: object) -> None:
    options: Any = environment.parsed_options
    if environment.runner is None or isinstance(environment.runner, WorkerRunner):
        return
    try:
        _terms(options)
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
        return sorted(samples[name] or [0])[math.ceil(len(samples[name]) * 0.95) - 1]

    options: Any = environment.parsed_options
    debates = [entry for entry in environment.stats.entries.values() if entry.method == "debate"]
    failure_rate = sum(e.num_failures for e in debates) / (sum(e.num_requests for e in debates) or 1)
    figures = {
        "failure rate": (failure_rate, options.max_failure_rate),
        "degraded rate": (mean("degraded"), options.max_degraded_rate),
        "p95 seconds": (p95("seconds"), options.max_seconds or math.inf),
        "first token p95 seconds": (p95("first token"), options.max_first_token_seconds or math.inf),
        "first answer token p95 seconds": (p95("first answer token"), math.inf),
        "mean cost in USD": (mean("cost"), options.max_mean_cost_usd or math.inf),
    }
    count = len(samples["cost"])
    return [{"measure": "debates answered", "found": str(count), "verdict": "" if count else "MISSED"}] + [
        {"measure": name, "found": f"{found:.4g}", "verdict": f"MISSED (at most {most})" * (found > most)}
        for name, (found, most) in figures.items()
    ]


def _add_tab(environment: Environment, page: Any) -> None:
    columns = [{"key": key, "title": key.capitalize()} for key in ("measure", "found", "verdict")]
    page.template_args["extended_tabs"] = [{"key": "debates", "title": "Debates"}]
    page.template_args["extended_tables"] = [{"key": "debates", "structure": columns}]

    def with_findings(reply: flask.Response) -> flask.Response:
        if flask.request.path.endswith("/stats/requests") and (stats := reply.get_json(silent=True)):
            table = {"key": "debates", "data": _findings(environment)}
            reply.set_data(json.dumps(stats | {"extended_stats": [table]}))
        return reply

    page.app.after_request(with_findings)


@events.quitting.add_listener
def judge(environment: Environment, **_: object) -> None:
    if not isinstance(environment.runner, WorkerRunner):
        findings = _findings(environment)
        print("\n".join("{measure}: {found} {verdict}".format(**row).strip() for row in findings))
        environment.process_exit_code = int(any(row["verdict"] for row in findings))
