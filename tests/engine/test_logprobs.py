"""`cramped` reports raw logprobs, vLLM's default, and `roomy` processed ones."""

import json

import pytest

from tests.support.oracle import log_probabilities
from tests.support.routes import request_for
from tests.support.tiny import CHAT, COMPLETIONS, STRONG, completion, random_prompt

PROMPT = random_prompt(40, seed=11)
NARROW = {"candidates": 2, "beta": 0}


def strict_json(text):
    return json.loads(text, parse_constant=lambda constant: pytest.fail(f"{constant} is not JSON"))


def choice_of(server, route, body):
    response = server.post(route, body)
    assert response.status_code == 200, response.text
    return strict_json(response.text)["choices"][0]


def test_raw_logprobs_are_the_models_own(cramped):
    choice = choice_of(cramped, COMPLETIONS, completion(PROMPT, STRONG, logprobs=3))
    answer = choice["token_ids"]
    assert cramped.is_changed(PROMPT, answer, STRONG)
    expected = log_probabilities(cramped.logits(PROMPT, answer), answer, None)
    assert choice["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["cramped", "roomy"])
def test_prompt_logprobs_are_the_models_own_in_either_mode(request, name):
    server = request.getfixturevalue(name)
    choice = choice_of(server, COMPLETIONS, completion(PROMPT, STRONG, prompt_logprobs=1))
    assert server.is_changed(PROMPT, choice["token_ids"], STRONG)
    entries = zip(choice["prompt_logprobs"][1:], PROMPT[1:], strict=True)
    expected = log_probabilities(server.logits(PROMPT[:1], PROMPT[1:]), PROMPT[1:], None)
    assert [entry[str(token)]["logprob"] for entry, token in entries] == pytest.approx(
        expected, abs=1e-4
    )


def test_processed_logprobs_give_dropped_tokens_a_finite_floor(roomy):
    body = completion(PROMPT, NARROW, logprobs=5, return_tokens_as_token_ids=True)
    choice = choice_of(roomy, COMPLETIONS, body)
    answer = choice["token_ids"]
    expected = log_probabilities(roomy.logits(PROMPT, answer), answer, NARROW)
    assert choice["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=1e-4)
    for top in choice["logprobs"]["top_logprobs"]:
        assert sorted(top.values())[:-2] == [-9999] * 3


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (CHAT, {"logprobs": True, "top_logprobs": 5}),
        (COMPLETIONS, {"logprobs": 5, "echo": True}),
        ("/v1/responses", {"include": ["message.output_text.logprobs"], "top_logprobs": 5}),
    ],
)
def test_every_route_sends_dropped_tokens_as_valid_json(roomy, route, fields, stream):
    response = roomy.post(route, request_for(route, NARROW) | fields | {"stream": stream})
    assert response.status_code == 200, response.text
    events = [line[5:] for line in response.text.splitlines() if line.startswith("data: {")]
    for text in events if stream else [response.text]:
        assert not strict_json(text).get("error")
    assert "-9999" in response.text
