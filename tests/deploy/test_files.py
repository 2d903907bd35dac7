"""The alert rules, and what deploy/ and the docs repeat of the source."""

import re
import shutil
import tomllib

import yaml
from prometheus_client import REGISTRY

from resdec_vllm.serving.metrics import metrics
from tests.support.programs import DEPLOY, needs
from tests.support.server import ROOT, output_of


@needs("promtool")
def test_promtool_accepts_the_configuration_and_each_alert_fires(tmp_path):
    shutil.copytree(DEPLOY / "prometheus", tmp_path, dirs_exist_ok=True)
    config = tmp_path / "prometheus.yml"
    config.write_text(config.read_text().replace("/run/secrets/api_key", "/dev/null"))
    assert "rules found" in output_of(tmp_path, "promtool", "check", "config", config)
    cases = ROOT / "tests/deploy/alerts_test.yml"
    output_of(tmp_path, "promtool", "test", "rules", cases)
    [group] = yaml.safe_load((tmp_path / "alerts.yml").read_text())["groups"]
    assert all(rule["alert"] in cases.read_text() for rule in group["rules"])


def test_the_docs_list_every_metric_and_the_alerts_use_no_other():
    def names_in(text):
        return set(re.findall(r"\bresdec_(?!vllm)[a-z_]+", text))

    metrics()
    families = [each for each in REGISTRY.collect() if each.name.startswith("resdec_")]
    served = {each.name + "_total" * (each.type == "counter") for each in families}
    assert names_in((ROOT / "docs/metrics.md").read_text()) == served
    assert names_in((DEPLOY / "prometheus/alerts.yml").read_text()) < served


def test_versions_agree():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    vllm = project["optional-dependencies"]["vllm"][0].removeprefix("vllm==")
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.findall(r"(?:vllm-openai:v|vllm==)(\S+)", dockerfile) == [vllm, vllm]
    chart = yaml.safe_load((DEPLOY / "helm/Chart.yaml").read_text())
    assert chart["appVersion"] == project["version"]
