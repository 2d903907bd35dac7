"""`RESDEC_GUARD=on`."""

import re

import httpx
import pytest

from tests.support.images import asking_about, image_host
from tests.support.routes import request_for
from tests.support.server import BIN, CLIENT, run_in
from tests.support.tiny import CHAT

pytestmark = pytest.mark.xdist_group("grounded")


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


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "no API key. Set VLLM_API_KEY"),
        (("--grpc", "--api-key", "k"), "cannot cover vLLM's gRPC"),
    ],
)
def test_an_open_server_stops_before_it_looks_for_the_model(flags, message, tmp_path):
    environment = {"RESDEC_CPU": "1", "RESDEC_GUARD": "on", "VLLM_API_KEY": ""}
    done = run_in(tmp_path, BIN / "vllm", "serve", tmp_path / "none", *flags, **environment)
    assert done.returncode != 0
    assert message in done.stderr.splitlines()[-1]
