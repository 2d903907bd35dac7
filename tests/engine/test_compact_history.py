"""`--history logits`, against the reference on rows cut down to the same width."""

import math

import pytest
import torch

from tests.engine.conftest import WIDTH
from tests.support import checkpoints
from tests.support.oracle import greedy_tokens, params_of
from tests.support.tiny import (
    BLOCK_SIZE,
    COMPLETIONS,
    CROWD,
    STRONG,
    completion,
    mixed_requests,
    random_prompt,
    tokens_of,
)

pytestmark = pytest.mark.xdist_group("compact")


def differs_from_exact(compact, body, reply, adjust=lambda row, step: row):
    """Asserts that every token is the approximate reference's."""
    answer, params = tokens_of(reply), params_of(body["decoding"])
    logits = compact.logits(body["prompt"], answer)
    approximate = None if params is None else params | {"width": WIDTH}
    assert answer == greedy_tokens(logits, len(answer), approximate, adjust)
    return answer != greedy_tokens(logits, len(answer), params, adjust)


def test_start_up_says_that_it_is_approximate(compact):
    assert f"approximate history of the top {WIDTH} logits" in compact.log


def test_when_chunked_preempted_and_speculating(compact):
    bodies = mixed_requests(CROWD, max_tokens=50, distinct=6)
    pairs = zip(bodies, compact.ask_at_once(COMPLETIONS, bodies), strict=True)
    assert sum(differs_from_exact(compact, *pair) for pair in pairs) >= 2
    assert compact.metric("vllm:num_preemptions_total") > 0
    assert compact.metric("vllm:spec_decode_num_accepted_tokens_total") > 0


def test_after_a_cache_hit(compact):
    body = completion(random_prompt(2 * BLOCK_SIZE + 1, seed=0), STRONG)
    hits = compact.counting("vllm:prefix_cache_hits_total")
    for _ in range(2):
        assert differs_from_exact(compact, body, compact.ask(COMPLETIONS, body))
    assert hits() == BLOCK_SIZE


def test_history_is_recorded_before_a_grammar_masks_it(compact):
    tokenizer = checkpoints.build_tokenizer()
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    mask = torch.full((checkpoints.VOCAB,), -math.inf)
    mask[tokenizer.encode(letters)] = 0
    regex = {"regex": f"[{letters}]{{40}}"}
    body = completion(random_prompt(5, seed=0), STRONG, max_tokens=24, structured_outputs=regex)
    assert differs_from_exact(
        compact, body, compact.ask(COMPLETIONS, body), lambda row, _: row + mask
    )
