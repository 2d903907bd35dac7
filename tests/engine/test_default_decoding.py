"""`--default-decoding`, for clients that cannot add a field. Its server is unfused."""

import json

import httpx
import pytest

from tests.support import checkpoints, reference
from tests.support.oracle import greedy_tokens
from tests.support.routes import ROUTES, TOKEN_ROUTE, expected, request_for, text_from
from tests.support.server import API_KEY
from tests.support.tiny import (
    CHAT,
    COMPLETIONS,
    STRONG,
    UNFUSED,
    completion,
    random_prompt,
    serving,
    tokens_of,
)

pytestmark = pytest.mark.xdist_group("default")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = "--default-decoding", json.dumps(STRONG), "--enable-scale-out"
    flags += f"--api_key={API_KEY}", "--logprobs-mode", "processed_logits"
    folder = tmp_path_factory.mktemp("default")
    with serving(checkpoints.gemma, folder, *flags, program="resdec", **UNFUSED) as started:
        yield started


@pytest.mark.parametrize("route", ROUTES)
def test_it_applies_unless_the_request_chooses(server, route):
    default, plain, own = (expected(server.model, each) for each in (STRONG, None, "resdec"))
    assert len({default, plain, own}) == 3
    assert text_from(server, route) == default
    assert text_from(server, route, vllm_xargs={"someone_elses": 1, "alpha": 2}) == default
    assert text_from(server, route, "standard") == plain
    assert text_from(server, route, vllm_xargs={"decoding": "standard"}) == plain
    assert text_from(server, route, "resdec") == own


def test_the_token_route_follows_it_and_says_that_it_cannot_read_the_field(server):
    body = {"token_ids": [9, 8, 7], "sampling_params": {"temperature": 0, "max_tokens": 8}}
    assert server.is_changed([9, 8, 7], tokens_of(server.ask(TOKEN_ROUTE, body)), STRONG)
    assert server.post(TOKEN_ROUTE, body | {"decoding": "standard"}).status_code == 400
    misplaced = body["sampling_params"] | {"decoding": "standard"}
    assert server.post(TOKEN_ROUTE, body | {"sampling_params": misplaced}).status_code == 400

    body["sampling_params"]["extra_args"] = {"decoding": "standard"}
    answer = tokens_of(server.ask(TOKEN_ROUTE, body))
    assert answer == greedy_tokens(server.logits([9, 8, 7], answer), len(answer), None)


def test_beam_search_must_opt_out(server):
    beams = {"use_beam_search": True, "n": 2}
    response = server.post(CHAT, request_for(CHAT, **beams))
    assert response.status_code == 400
    assert 'use_beam_search; send "standard"' in response.json()["error"]["message"]
    assert len(server.ask(CHAT, request_for(CHAT, "standard", **beams))["choices"]) == 2


def test_a_key_alone_turned_the_guard_on(server):
    body = request_for("/invocations")
    assert httpx.post(server.url + "/invocations", json=body).status_code == 401


def test_processed_logits_show_the_shift_of_a_lone_token(server):
    assert "unfused step" in server.log
    assert "Compiling and checking" not in server.log
    prompt = random_prompt(12, seed=0)
    [choice] = server.ask(COMPLETIONS, completion(prompt, {"beta": 1}, 1, logprobs=1))["choices"]
    raw = server.logits(prompt, [None])
    [shown] = choice["logprobs"]["token_logprobs"]
    assert shown == pytest.approx(float(reference.guide(raw, beta=1).max()), abs=1e-3)
    assert shown != pytest.approx(float(raw[-1].max()), abs=0.1)
