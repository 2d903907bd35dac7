"""A shorter history, and servers whose step is not fused."""

import pytest

from tests.support import checkpoints, reference
from tests.support.server import CLIENT
from tests.support.tiny import (
    COMPLETIONS,
    UNFUSED,
    completion,
    mixed_requests,
    random_prompt,
    serving,
)


def test_no_compiler_and_a_shorter_history(tmp_path):
    nothing = {"CXX": str(tmp_path / "none"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    with serving(checkpoints.granite, tmp_path, RESDEC_MAX_WINDOW="8", **nothing) as server:
        assert "C++ compiler" in server.log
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


def test_processed_logits_show_the_shift_of_a_lone_token(tmp_path):
    flags = "--logprobs-mode", "processed_logits"
    with serving(checkpoints.granite, tmp_path, *flags, **UNFUSED) as server:
        assert "unfused step" in server.log
        assert "Compiling and checking" not in server.log
        prompt = random_prompt(12, seed=0)
        [choice] = server.ask(COMPLETIONS, completion(prompt, {"beta": 1}, 1, logprobs=1))[
            "choices"
        ]
    raw = server.logits(prompt, [None])
    [shown] = choice["logprobs"]["token_logprobs"]
    assert shown == pytest.approx(float(reference.guide(raw, beta=1).max()), abs=1e-3)
    assert shown != pytest.approx(float(raw[-1].max()), abs=0.1)
