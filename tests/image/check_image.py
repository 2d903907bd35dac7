"""`make test-image`: the Dockerfile, built and run by buildah, with no engine and no registry.

It needs root, Debian's buildah and debootstrap, and 40 GB in the temporary folder.
"""

import base64
import json
import os
import re
import shutil
import subprocess

import httpx
import psutil
import pytest

from tests.support.images import asking_about, image_host
from tests.support.server import API_KEY, ROOT, Server, output_of, run_in, wait_for
from tests.support.smolvlm import MODEL
from tests.support.tiny import CHAT

BASE, IMAGE, CONTAINER = "localhost/python", "localhost/resdec", "resdec"
PORT = 8000  # the health check's


@pytest.fixture(scope="module")
def build_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buildah")
    storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/root"\nrunroot = "{folder}/run"\n'
    (folder / "storage.conf").write_text(storage)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_STORAGE_CONF", str(folder / "storage.conf"))
        patch.setenv("BUILDAH_ISOLATION", "chroot")
        try:
            output_of(ROOT, ROOT / "tests/image/stand_in.sh", BASE)
            flags = f"--build-arg BASE_IMAGE=cpu --build-arg PYTHON_IMAGE={BASE} --tag {IMAGE}"
            built = run_in(ROOT, *f"buildah build --format docker --pull-never {flags} .".split())
            assert built.returncode == 0, built.stderr[-4000:]
            output_of(ROOT, "buildah", "from", "--pull-never", "--name", CONTAINER, IMAGE)
            yield built.stderr
        finally:
            shutil.rmtree(folder)


@pytest.fixture(scope="module")
def config(build_log):
    image = json.loads(output_of(ROOT, "buildah", "inspect", "--type", "image", IMAGE))
    return image["Docker"]["config"]


def in_container(*command, **environment):
    environment |= {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
    flags = [f"--env={name}={value}" for name, value in environment.items()]
    return "buildah", "run", "--cap-drop=ALL", *flags, CONTAINER, "--", *command


def test_the_plugin_replaces_no_package(build_log):
    last_install = build_log.rpartition("Installed ")[2]
    changes = re.findall(r"^ ([-+~]) ([\w-]+)==", last_install, re.MULTILINE)
    assert ("+", "resdec-vllm") in changes
    assert all(sign == "+" and name not in ("torch", "vllm") for sign, name in changes)


def test_it_does_not_start_without_a_key(config):
    done = run_in(ROOT, *in_container(*config["Entrypoint"], MODEL))
    assert done.returncode != 0
    assert "Set VLLM_API_KEY" in done.stderr


def assert_serves(server):
    photograph = base64.b64encode((ROOT / "docs/coffee.jpg").read_bytes()).decode()
    body = asking_about(f"data:image/jpeg;base64,{photograph}", max_tokens=24, temperature=0)
    body["messages"][0]["content"][1]["text"] = "Describe this image in one sentence."
    answers = [
        server.ask(CHAT, body | {"decoding": method})["choices"][0]["message"]["content"].strip()
        for method in ("standard", "grounded", "resdec")
    ]
    assert len(set(answers)) == 3
    assert all(answer in (ROOT / "README.md").read_text() for answer in answers), answers
    assert server.metric("resdec_tokens_changed_total") > 0
    assert server.metric("resdec_step_fused") == 2
    assert httpx.post(server.url + "/invocations", json=body).status_code == 401
    with image_host() as (port, asked):
        response = server.post(CHAT, asking_about(f"http://127.0.0.1:{port}/image"))
    assert (response.status_code, asked) == (400, [])


def test_it_serves_as_a_user_reports_its_health_and_stops_cleanly(config, tmp_path):
    health_check = in_container(*config["Healthcheck"]["Test"][1:])
    assert run_in(ROOT, *health_check).returncode != 0, f"port {PORT} is taken"
    flags = "--max-model-len", "1024", "--shutdown-timeout", "60"
    command = in_container(*config["Entrypoint"], MODEL, *flags, VLLM_API_KEY=API_KEY)
    with (tmp_path / "log").open("w") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
    server = Server(PORT, process.pid, tmp_path / "log")
    try:
        server.wait_until_healthy(process)
        output_of(ROOT, *health_check)
        assert_serves(server)

        family = process.children(recursive=True)
        [main] = [each for each in family if "resdec_vllm.engine.launch" in each.cmdline()]
        assert main.uids().real == 2000
        assert ("0.0.0.0", PORT) in [each.laddr for each in main.net_connections()]
        body = {"prompt": "Once", "decoding": "resdec", "max_tokens": 48, "ignore_eos": True}
        with server.in_background(server.ask, "/v1/completions", body) as running:
            wait_for(lambda: server.metric("vllm:num_requests_running"))
            main.terminate()
        assert running.result()["usage"]["completion_tokens"] == 48
        assert process.wait(60) == 0, server.log[-4000:]
        assert not psutil.wait_procs(family, timeout=10)[1]
    finally:
        if process.poll() is None:
            for each in *process.children(recursive=True), process:
                each.kill()
