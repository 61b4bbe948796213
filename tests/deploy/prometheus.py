"""A real Prometheus, and the dashboards' queries."""

import json
import shutil
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from tests.harness import free_port

QUERIES = [
    target["expr"].replace("$__rate_interval", "5m").replace("$__range", "5m")
    for path in sorted(Path(__file__).parents[2].glob("grafana/dashboards/*.json"))
    for panel in json.loads(path.read_text())["panels"]
    for target in panel["targets"]
]


@contextmanager
def prometheus(folder, *targets):
    """Yields a function from a query to its values."""
    if not shutil.which("prometheus"):
        pytest.skip("needs Prometheus")
    job = {"job_name": "innerpond", "static_configs": [{"targets": list(targets)}]}
    (folder / "prometheus.yml").write_text(
        yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
    )
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"]

    def query(expression):
        with urllib.request.urlopen(
            f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}"
        ) as reply:
            return [
                float(s["value"][1]) for s in json.load(reply)["data"]["result"] if s["value"][1] != "NaN"
            ]

    with subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(300):
                with suppress(OSError):
                    if sum(query("up")) == len(targets):
                        break
                time.sleep(0.2)
            yield query
        finally:
            process.kill()
