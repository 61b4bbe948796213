"""What can be checked of `deploy/` with no Docker engine or cluster."""

import re
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from ray._private import ray_constants
from ray.serve.schema import ServeDeploySchema

from innerpond_serving import cluster
from innerpond_serving.config import load_config
from innerpond_serving.hosting import liveness

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RAY_DRAIN = "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"
SERVE = yaml.safe_load((DEPLOY / "serve.yaml").read_text())
MANIFESTS = {
    m["kind"]: m for m in (yaml.safe_load(path.read_text()) for path in DEPLOY.glob("kubernetes/*.yaml"))
}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_serve_config_fits_rays_schema_and_builds():
    for application in ServeDeploySchema.model_validate(SERVE).applications:
        assert getattr(cluster, application.import_path.partition(":")[2])(application.args)
    assert yaml.safe_load(MANIFESTS["RayService"]["spec"]["serveConfigV2"]) == SERVE
    assert load_config(DEPLOY / "innerpond.yaml").serve.metrics_port == 9464


def test_the_kubernetes_objects_and_pod_templates_fit_their_schemas():
    ray = MANIFESTS["RayService"]["spec"]["rayClusterConfig"]
    pods = [
        {"apiVersion": "v1", "kind": "Pod", **g["template"]}
        for g in (ray["headGroupSpec"], *ray["workerGroupSpecs"])
    ]
    for manifest in (
        *pods,
        MANIFESTS["NetworkPolicy"],
        MANIFESTS["PersistentVolumeClaim"],
        MANIFESTS["Service"],
    ):
        kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)
    selector = MANIFESTS["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]
    assert all(pod["metadata"]["labels"] == selector for pod in pods)
    assert f"\nray=={ray['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()


def test_workers_drain_and_are_probed_for_longer_than_a_debate_may_take_to_finish():
    drain_s = SERVE["applications"][0]["args"]["serve"]["drain_s"]
    groups = MANIFESTS["RayService"]["spec"]["rayClusterConfig"]["workerGroupSpecs"]
    for pod in (group["template"]["spec"] for group in groups):
        [container] = pod["containers"]
        env = {variable["name"]: variable["value"] for variable in container["env"]}
        assert hasattr(ray_constants, RAY_DRAIN)
        assert drain_s < int(env[RAY_DRAIN]) < pod["terminationGracePeriodSeconds"]
        probe = container["livenessProbe"]
        assert probe["periodSeconds"] * probe["failureThreshold"] > drain_s
        assert probe["exec"]["command"] == ["python", "-m", liveness.__name__, container["name"]]
    selector = MANIFESTS["Service"]["spec"]["selector"]
    assert selector == groups[0]["template"]["metadata"]["labels"] | {"ray.io/group": groups[0]["groupName"]}


def test_serves_queues_are_bounded():
    gateway, engine = SERVE["applications"]
    for app in (cluster.gateway(gateway["args"]), cluster.engine(engine["args"])):
        assert app._bound_deployment.max_queued_requests > 0


def test_make_keeps_to_the_gpu_pins_once_vllm_is_installed(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "constraints-gpu.txt"):
        shutil.copy(ROOT / name, tmp_path)
    gpu_install = "constraints-gpu.txt --editable '.[dev,gpu]'"
    assert "gpu" not in run("make", "--dry-run", "--no-print-directory", "setup")
    assert gpu_install in run("make", "--dry-run", "setup-gpu")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/vllm").touch()
    commands = run("make", "--dry-run", "serve")
    assert gpu_install in commands and "constraints.txt" not in commands


def test_both_sets_of_pins_have_one_ray_and_no_address():
    pins = [(ROOT / name).read_text() for name in ("constraints.txt", "constraints-gpu.txt")]
    assert len({re.search(r"^ray==.*", text, re.MULTILINE)[0] for text in pins}) == 1
    assert not any("://" in text for text in pins)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_the_compose_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DEPLOY, tmp_path / "deploy"))
    Path(".env").write_text("INNERPOND_API_KEY=a\nPOSTGRES_PASSWORD=b\nGRAFANA_PASSWORD=c\n")
    merged = yaml.safe_load(run("docker-compose", "-f", "compose.yaml", "-f", "compose.gpu.yaml", "config"))
    assert merged["services"]["innerpond"]["build"]["target"] == "gpu"


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus")
def test_the_alerts_fire_when_they_should_and_are_in_the_runbook():
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml")
    for alert in re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text()):
        assert f"| `{alert}` |" in (ROOT / "docs/runbook.md").read_text()
        assert (DEPLOY / "prometheus/alerts_test.yml").read_text().count(f"alertname: {alert}\n") == 2
