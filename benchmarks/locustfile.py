"""Load for an InnerPond deployment. It spends real money unless that is on the simulated provider.

    locust -f benchmarks/locustfile.py --host http://127.0.0.1:8000 --headless --users 50 --run-time 5m

The key is taken from INNERPOND_API_KEY. `--help` lists this file's options.
"""

import csv
import json
import os
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import gevent
from locust import LoadTestShape, User, constant, events, task
from locust.env import Environment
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
_TOTALS = ("streamed", "unstreamed", "background")
accounts: list[tuple[float, bool]] = []  # each answered debate's cost, and whether it was degraded


@events.init_command_line_parser.add_listener
def add_options(parser: Any) -> None:
    add = parser.add_argument_group("InnerPond").add_argument
    add("--model", default="innerpond")
    add("--options", default="{}", help='the `innerpond` field, such as {"deadline_s": 45}')
    add("--shape", default="steady", choices=["steady", "step", "spike", "trace"], help="how users arrive")
    add("--trace", default="", help="a CSV whose first column is each request's time, for --shape trace")
    add("--trace-every", type=int, default=1, help="replay every n-th arrival")
    add("--max-failure-rate", type=float, default=0.01, help="objective")
    add("--max-degraded-rate", type=float, default=1.0, help="objective")
    add("--max-p95-s", type=float, default=0.0, help="objective for a whole debate; 0 is none")
    add("--max-first-token-p95-s", type=float, default=0.0, help="objective; 0 is none")
    add("--max-mean-cost-usd", type=float, default=0.0, help="objective; 0 is none")


class Failure(Exception):
    pass


class Client(User):
    wait_time = constant(1)

    def on_start(self) -> None:
        self.options: Any = self.environment.parsed_options
        self.client = Session()  # Locust's own would time a stream only as far as its headers
        self.client.headers["Authorization"] = f"Bearer {os.environ.get('INNERPOND_API_KEY', 'none')}"

    @task(12)
    def streamed(self) -> None:
        with (
            self._timed("streamed") as began,
            self._send("POST", "/v1/chat/completions", stream=True) as reply,
        ):
            account, waiting = None, {"reasoning_content": "first token", "content": "first answer token"}
            for chunk in _chunks(reply):
                account = chunk.get("innerpond", account)
                for field, text in chunk["choices"][0]["delta"].items():
                    if text and field in waiting:
                        for seen in [f for f in waiting if field == "content" or f == field]:
                            self._report("wait", waiting.pop(seen), began)
            self._count(account)

    @task(4)
    def unstreamed(self) -> None:
        with self._timed("unstreamed"):
            self._count(self._send("POST", "/v1/chat/completions").json().get("innerpond"))

    @task(3)
    def background(self) -> None:
        with self._timed("background"):
            path = f"/v1/debates/{self._send('POST', '/v1/debates').json()['id']}"
            while (debate := self._send("GET", path).json())["status"] == "running":
                time.sleep(0.5)
            if debate["status"] not in ("completed", "waiting"):
                raise Failure(f"{debate['status']}: {(debate['error'] or {}).get('code')}")
            self._count(debate)

    @task(1)
    def abandoned(self) -> None:
        with self._timed("abandoned"), self._send("POST", "/v1/chat/completions", stream=True) as reply:
            for _ in zip(range(random.randint(1, 100)), _chunks(reply), strict=False):
                pass

    def _send(self, method: str, path: str, stream: bool = False) -> Response:
        question = random.choice([f"{ask} {plan}?" for ask in _ASKS for plan in _PLANS] + [*_IN_CHINESE])
        body = {
            "model": self.options.model,
            "messages": [{"role": "user", "content": question.format(n=random.randint(2, 400))}],
            "stream": stream,
            "innerpond": json.loads(self.options.options),
        }
        url = f"{(self.host or '').rstrip('/').removesuffix('/v1')}{path}"
        given = body if method == "POST" else None
        reply = self.client.request(method, url, json=given, stream=stream, timeout=(10, 3600))
        if not reply.ok:
            is_json = reply.headers.get("content-type") == "application/json"
            raise Failure(f"HTTP {reply.status_code} {reply.json()['error']['code'] if is_json else ''}")
        return reply

    @contextmanager
    def _timed(self, name: str) -> Iterator[float]:
        began = time.perf_counter()
        try:
            yield began
        except (Failure, RequestException) as error:
            self._report("debate", name, began, error)
        else:
            self._report("debate", name, began)

    def _report(self, kind: str, name: str, began: float, error: Exception | None = None) -> None:
        took_ms = (time.perf_counter() - began) * 1000
        events.request.fire(
            request_type=kind, name=name, response_time=took_ms, response_length=0, exception=error
        )

    def _count(self, account: dict[str, Any] | None) -> None:
        if account is None:
            raise Failure("the reply was cut off")
        accounts.append((account["cost_usd"], bool(account["degraded"])))


def _chunks(reply: Response) -> Iterator[dict[str, Any]]:
    for line in reply.iter_lines(chunk_size=1 << 16):
        if line.startswith(b"data: {"):
            if "error" in (chunk := json.loads(line[6:])):
                raise Failure(f"error inside a 200: {chunk['error']['code']}")
            yield chunk


class _Shape(LoadTestShape):
    """Reaches --users within --run-time: in five steps, or for the middle fifth from a tenth of them."""

    abstract = True
    use_common_options = True

    def __init__(self, options: Any) -> None:
        super().__init__()
        self._shape, self._users, self._seconds = (
            options.shape,
            options.num_users or 1,
            options.run_time or 300,
        )

    def tick(self) -> tuple[int, float] | None:
        if (fifth := int(5 * self.get_run_time() / self._seconds)) >= 5:
            return None
        share = (fifth + 1) / 5 if self._shape == "step" else 1 if fifth == 2 else 0.1
        return max(1, round(self._users * share)), self._users


@events.init.add_listener
def choose_shape(environment: Environment, **_: object) -> None:
    options: Any = environment.parsed_options
    if options.shape in ("step", "spike"):
        environment.shape_class = _Shape(options)
        environment.shape_class.runner = environment.runner
    elif options.shape == "trace":
        Client.tasks = [_replayer(_arrivals(options.trace)[:: options.trace_every], Client.tasks)]
        options.num_users = 1


def _arrivals(path: str) -> list[float]:
    def seconds(cell: str) -> float:
        try:
            return float(cell)
        except ValueError:
            return datetime.fromisoformat(cell.strip()).timestamp()

    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            times = sorted(
                seconds(row[0]) for row in csv.reader(file) if row and row[0].strip()[:1].isdigit()
            )
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"--trace must be a CSV that starts each row with seconds or an ISO time: {error}"
        ) from None
    return [at - times[0] for at in times]


def _replayer(arrivals: list[float], tasks: list[Any]) -> Any:
    def replay(user: Client) -> None:
        """Debates start when the trace says so, however slow the server is."""
        began, debates = time.perf_counter(), []
        for at in arrivals:
            time.sleep(max(0, began + at - time.perf_counter()))
            debates.append(gevent.spawn(random.choice(tasks), user))
        gevent.joinall(debates)
        gevent.spawn(user.environment.runner.quit)
        time.sleep(60)

    return replay


@events.report_to_master.add_listener
def hand_in(data: dict[str, Any], **_: object) -> None:
    data["accounts"], accounts[:] = list(accounts), []


@events.worker_report.add_listener
def take_in(data: dict[str, Any], **_: object) -> None:
    accounts.extend(data["accounts"])


@events.quitting.add_listener
def judge(environment: Environment, **_: object) -> None:
    options: Any = environment.parsed_options
    if options.worker:
        return
    entries = environment.stats.entries
    debates = [entry for (name, kind), entry in entries.items() if kind == "debate"]
    totals = [entry.get_response_time_percentile(0.95) for entry in debates if entry.name in _TOTALS]
    first = entries.get(("first token", "wait"))
    costs, degraded = zip(*accounts, strict=True) if accounts else ((0,), (0,))
    objectives = {
        "failure rate": (
            sum(e.num_failures for e in debates) / (sum(e.num_requests for e in debates) or 1),
            options.max_failure_rate,
        ),
        "degraded rate": (statistics.mean(degraded), options.max_degraded_rate),
        "p95 seconds": (max(totals, default=0) / 1000, options.max_p95_s or None),
        "first token p95 seconds": (
            first.get_response_time_percentile(0.95) / 1000 if first else 0,
            options.max_first_token_p95_s or None,
        ),
        "mean cost in USD": (statistics.mean(costs), options.max_mean_cost_usd or None),
    }
    missed = [name for name, (found, most) in objectives.items() if most is not None and found > most]
    print(f"{len(accounts)} debates were answered.")
    for name, (found, most) in objectives.items():
        print(f"{name}: {found:.4g}" + f" MISSED (at most {most})" * (name in missed))
    environment.process_exit_code = int(bool(missed or not accounts))
