"""Output heads of every kind, and bfloat16."""

import pytest
import torch

from tests.support import checkpoints
from tests.support.oracle import greedy_tokens, is_changed
from tests.support.tiny import COMPLETIONS, UNFUSED, mixed_requests, serving


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("roomy", id="tied, padded and soft-capped"),
        pytest.param("cramped", id="scaled"),
        pytest.param("speculating", id="with a bias"),
    ],
)
def test_a_linear_head_is_found(request, name):
    server = request.getfixturevalue(name)
    assert "512, linear head" in server.log
    server.assert_exact(mixed_requests())


def reported_logits(choice):
    """Every raw row that the engine itself computed for this request."""
    rows = [
        {int(t): entry["logprob"] for t, entry in row.items()}
        for row in choice["prompt_logprobs"][1:]
    ]
    for row in choice["logprobs"]["top_logprobs"]:
        rows.append({int(name.removeprefix("token_id:")): value for name, value in row.items()})
    return torch.tensor([[row[token] for token in range(checkpoints.VOCAB)] for row in rows])


@pytest.mark.parametrize(
    ("checkpoint", "flags", "head"),
    [
        pytest.param(checkpoints.gemma, (), "linear", id="plain"),
        pytest.param(
            checkpoints.llama_with_fp8_head, ("--linear-backend", "torch"), "opaque", id="FP8"
        ),
    ],
)
def test_bfloat16(checkpoint, flags, head, tmp_path):
    """No two programs round alike, so the exact check is on the engine's own raw logits."""
    flags += ("--dtype", "bfloat16", "--max-logprobs", -1, "--logprobs-mode", "raw_logits")
    everything = dict.fromkeys(["logprobs", "prompt_logprobs"], checkpoints.VOCAB)
    bodies = [body | everything | {"return_tokens_as_token_ids": True} for body in mixed_requests()]
    # An opaque head has no stage of its own.
    environment = UNFUSED if head == "opaque" else {}
    with serving(checkpoint, tmp_path, *flags, **environment) as server:
        assert f"512, {head}" in server.log
        replies = server.ask_at_once(COMPLETIONS, bodies)

    changed, as_in_float32 = 0, []
    for body, reply in zip(bodies, replies, strict=True):
        [choice] = reply["choices"]
        answer, decoding = choice["token_ids"], body["decoding"]
        reported, float32 = reported_logits(choice), server.logits(body["prompt"], answer)
        changed += is_changed(reported, answer, decoding)
        torch.testing.assert_close(reported, float32, rtol=0, atol=0.2)
        expected = greedy_tokens(float32, len(answer), decoding)
        as_in_float32 += [ours == theirs for ours, theirs in zip(answer, expected, strict=True)]
    print(f"{sum(as_in_float32)} of {len(as_in_float32)} tokens as in float32 transformers")
    assert changed >= 3
    assert sum(as_in_float32) >= 0.85 * len(as_in_float32)
