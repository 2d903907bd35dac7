import json

import pytest

from tests.support import checkpoints
from tests.support.oracle import log_probabilities
from tests.support.server import CLIENT
from tests.support.tiny import (
    COMPLETIONS,
    CROWD,
    STRONG,
    UNFUSED,
    completion,
    mixed_requests,
    random_prompt,
    serving,
    tokens_of,
)

DRAFTED = "vllm:spec_decode_num_draft_tokens_total"
ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"


def test_accepted_and_rejected_drafts_of_guided_requests(speculating):
    drafted, accepted = speculating.counting(DRAFTED), speculating.counting(ACCEPTED)
    prompts = [random_prompt(20, seed, distinct=6) for seed in range(2)]
    decodings = ["resdec", STRONG]
    speculating.assert_counted(list(map(completion, prompts, decodings, [40, 40])), surplus=2 * 4)
    assert 0 < accepted() < drafted() - 2 * 4


def test_with_chunking_and_preemption_in_a_mixed_batch(speculating):
    accepted = speculating.counting(ACCEPTED)
    preemptions = speculating.counting("vllm:num_preemptions_total")
    speculating.assert_exact(mixed_requests(CROWD, max_tokens=50, distinct=6))
    assert accepted() > 0
    assert preemptions() > 0


def test_sampled_drafts_are_judged_by_the_guided_distribution(speculating):
    accepted = speculating.counting(ACCEPTED)
    prompt, decoding = random_prompt(20, seed=3, distinct=6), {"alpha": 0.8, "candidates": 4}
    body = completion(prompt, decoding, max_tokens=50, temperature=0.3, seed=1, logprobs=0)
    reply = speculating.ask(COMPLETIONS, body)
    answer = tokens_of(reply)
    expected = log_probabilities(
        speculating.logits(prompt, answer), answer, decoding, temperature=0.3
    )
    assert reply["choices"][0]["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=1e-3)
    assert accepted() > 0


def test_a_draft_model_and_a_shorter_history(tmp_path):
    # The target drafts for itself without ResDec, so drafts fail just where ResDec differs.
    drafts = {
        "method": "draft_model",
        "model": str(tmp_path / "model"),
        "num_speculative_tokens": 3,
    }
    flags = "--speculative-config", json.dumps(drafts)
    with serving(checkpoints.granite, tmp_path, *flags, **UNFUSED, RESDEC_MAX_WINDOW="8") as server:
        server.assert_exact([completion(random_prompt(9, seed), "resdec", 16) for seed in range(3)])
        assert 0 < server.metric(ACCEPTED) < server.metric(DRAFTED)
        assert_windows_up_to_8(server)


def assert_windows_up_to_8(server):
    assert "window up to 8," in server.log
    assert "unfused step" in server.log
    fitting, too_long, *others = mixed_requests()
    for stream in False, True:
        refusal = server.post(COMPLETIONS, too_long | {"stream": stream})
        assert refusal.status_code == 400
        assert "decoding.window must be at most 8" in refusal.text
    rejected = server.metric("resdec_requests_rejected_total", reason="over_limit")
    assert (rejected, server.metric("resdec_step_fused")) == (2, 0)
    described = CLIENT.get(server.url + "/v1/decoding").json()["methods"]["resdec"]
    assert described["parameters"]["window"]["maximum"] == 8
    server.assert_exact([fitting, *others])
    schema = CLIENT.get(server.url + "/openapi.json").json()["components"]["schemas"]
    _, options, *_ = schema["CompletionRequest"]["properties"]["decoding"]["anyOf"]
    assert options["properties"]["window"]["maximum"] == 8
