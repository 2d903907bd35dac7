"""The guard, and when `resdec serve` turns it on."""

import os
import re
from argparse import Namespace

import httpx
import pytest

from resdec_vllm.engine import guard, launch, patches
from resdec_vllm.serving.settings import SettingsError, current_settings
from tests.support.images import asking_about, image_host
from tests.support.routes import request_for
from tests.support.server import BIN, CLIENT, run_in
from tests.support.tiny import CHAT

pytestmark = pytest.mark.xdist_group("grounded")
GUARD = "RESDEC_GUARD"


def test_only_the_health_check_needs_no_key(seeing):
    paths = CLIENT.get(seeing.url + "/openapi.json").json()["paths"]
    calls = {(verb, re.sub("{.*}", "x", path)) for path, verbs in paths.items() for verb in verbs}
    assert {("post", "/invocations"), ("post", "/tokenize"), ("get", "/v1/decoding")} < calls
    calls |= {("get", path) for path in ("/docs", "/openapi.json", "/metrics/", "/health/")}
    calls.add(("options", "/metrics"))
    for headers in {}, {"Authorization": "Bearer wrong"}:
        with httpx.Client(base_url=seeing.url, headers=headers) as client:
            answered = {call for call in calls if client.request(*call).status_code != 401}
        assert answered == {("get", "/health")}
    assert seeing.ask("/invocations", request_for("/invocations"))["choices"]


def test_a_browsers_preflight_is_left_to_vllms_list_of_origins(seeing):
    headers = {"Origin": "http://localhost", "Access-Control-Request-Method": "POST"}
    assert httpx.options(seeing.url + CHAT, headers=headers).text == "Disallowed CORS origin"


def test_with_no_allowed_host_nothing_is_fetched(seeing):
    with image_host() as (port, asked):
        response = seeing.post(CHAT, asking_about(f"http://127.0.0.1:{port}/image"))
    assert (response.status_code, asked) == (400, [])
    assert "--allowed-media-domains" in response.json()["error"]["message"]


def test_an_open_server_stops_before_it_looks_for_the_model(tmp_path):
    environment = {"RESDEC_CPU": "1", "RESDEC_GUARD": "on", "VLLM_API_KEY": ""}
    done = run_in(tmp_path, BIN / "vllm", "serve", tmp_path / "none", **environment)
    assert done.returncode != 0
    assert "no API key. Set VLLM_API_KEY" in done.stderr.splitlines()[-1]


def test_resdec_serve_with_no_key_stays_on_loopback(tmp_path):
    done = run_in(tmp_path, BIN / "resdec", "serve", tmp_path / "none", RESDEC_HOST="0.0.0.0")
    assert done.returncode == 1
    assert "Set VLLM_API_KEY, or pass --guard off" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.fixture
def is_guarded(monkeypatch):
    """What `resdec serve` makes of parsed flags. It starts nothing and patches nothing."""
    installed = []
    monkeypatch.setattr(patches, "install_guard", lambda: installed.append(True))
    modes = ("grpc", "headless", "api_server_count", "data_parallel_multi_port_external_lb", "uds")

    def decide(flags, environment):
        monkeypatch.setattr(os, "environ", environment | {"VLLM_USE_RUST_FRONTEND": "0"})
        defaults = dict.fromkeys(modes) | {"api_key": None, "host": "127.0.0.1"}
        current_settings.cache_clear()
        launch.choose_guard(args := Namespace(**defaults | flags))
        if installed:
            guard.validate(lambda *_: None, None, args)
        assert bool(installed) is (os.environ.get(GUARD) == "on")
        return bool(installed)

    yield decide
    current_settings.cache_clear()


@pytest.mark.parametrize(
    ("flags", "environment", "guarded"),
    [
        ({"api_key": ["k"]}, {}, True),
        ({"host": "::"}, {"VLLM_API_KEY": "k", GUARD: ""}, True),
        ({"api_key": ["k"]}, {GUARD: "off"}, False),
        ({"host": "0.0.0.0"}, {GUARD: "off"}, False),
        ({"host": "0.0.0.0", "headless": True}, {}, False),
        ({"host": "0.0.0.0", "uds": "socket"}, {}, False),
        *(({"host": host}, {}, False) for host in ("localhost", "::1", "127.0.0.2", "127.1")),
    ],
)
def test_a_key_turns_it_on_unless_the_user_chose(is_guarded, flags, environment, guarded):
    assert is_guarded(flags, environment) is guarded


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        *(({"host": host}, {}, "--guard off") for host in ("0.0.0.0", "0", "::", "", None, "a..b")),
        ({"host": "192.0.2.1"}, {"VLLM_API_KEY": ""}, "--guard off"),
        ({"host": "0.0.0.0", "uds": "socket", "grpc": True}, {}, "--guard off"),
        ({"api_key": [""]}, {"VLLM_API_KEY": "k"}, "no API key"),
        ({"api_key": ["k"], "grpc": True}, {}, "cannot cover"),
        ({"api_key": ["k"]}, {"VLLM_PLUGINS": "resdec_cpu"}, "VLLM_PLUGINS names"),
    ],
)
def test_what_would_be_open_does_not_start(is_guarded, flags, environment, message):
    with pytest.raises(SettingsError, match=message):
        is_guarded(flags, environment)
