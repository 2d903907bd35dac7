"""The programs that read deploy/. `make test` installs them if it finds micromamba."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml

from tests.support.server import API_KEY, ROOT, free_port, wait_for

DEPLOY = ROOT / "deploy"


def needs(program):
    """In CI nothing is skipped, so there a test fails without its program."""
    is_missing = not (shutil.which(program) or os.environ.get("CI"))
    return pytest.mark.skipif(is_missing, reason=f"needs {program} on the PATH")


def dashboard_queries(**variables):
    """Each panel's title and query, with Grafana's variables filled in."""
    for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"]
            for name, value in variables.items():
                query = query.replace(f"${name}", value)
            yield panel["title"], query


@contextmanager
def prometheus(server, folder):
    """With deploy/'s configuration, but for where and how often it scrapes. Gives a `query`."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = dict.fromkeys(config["global"], "500ms")
    [job] = config["scrape_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{server.port}"]}]
    job["authorization"]["credentials_file"] = "key"
    (folder / "key").write_text(API_KEY)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(DEPLOY / "prometheus/alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"
    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"

    def query(expression):
        reply = httpx.get(f"http://{address}/api/v1/query", params={"query": expression})
        return [
            float(each["value"][1]) for each in reply.raise_for_status().json()["data"]["result"]
        ]

    def has_scraped():
        with suppress(httpx.HTTPError):
            return query("up") == [1]

    command = "prometheus", *flags, f"--web.listen-address={address}"
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            wait_for(has_scraped, pause=0.3)
            yield query
        finally:
            process.terminate()
