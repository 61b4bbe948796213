"""What can be checked of `deploy/` with no Docker engine or cluster."""

import re
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from ray.serve.schema import ServeDeploySchema

from innerpond_serving import cluster
from innerpond_serving.config import load_config

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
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
    for manifest in (*pods, MANIFESTS["NetworkPolicy"], MANIFESTS["PersistentVolumeClaim"]):
        kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)
    selector = MANIFESTS["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]
    assert all(pod["metadata"]["labels"] == selector for pod in pods)
    assert f"\nray=={ray['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()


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
        assert f"| `{alert}` |" in (ROOT / "docs/deploy.md").read_text()
        assert (DEPLOY / "prometheus/alerts_test.yml").read_text().count(f"alertname: {alert}\n") == 2
