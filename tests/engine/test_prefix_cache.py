"""With full attention (`cramped`), and with sliding windows, which cache less (`roomy`)."""

import pytest

from tests.support.tiny import (
    BLOCK_SIZE,
    CHAT,
    GREEDY,
    STRONG,
    completion,
    random_prompt,
    tokens_of,
)

HITS = "vllm:prefix_cache_hits_total"


@pytest.fixture(params=["cramped", "roomy"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("window", "past_boundary", "blocks_hit"),
    [(1, 1, 2), (1, 2, 3), (8, 8, 2), (8, 9, 3), (16, 1, 2), (16, 16, 2), (16, 17, 3)],
)
def test_an_identical_prompt_loses_only_the_window(server, window, past_boundary, blocks_hit):
    prompt = random_prompt(3 * BLOCK_SIZE + past_boundary, seed=100 * window + past_boundary)
    body = completion(prompt, STRONG | {"window": window})
    hits = server.counting(HITS)
    server.assert_exact([body])
    assert hits() == 0
    server.assert_exact([body])
    assert hits() == blocks_hit * BLOCK_SIZE


def test_other_requests_keep_their_whole_hit(server):
    prompt = random_prompt(3 * BLOCK_SIZE + 1, seed=5)
    server.assert_exact([completion(prompt, STRONG)])
    hits = server.counting(HITS)
    server.ask("/v1/completions", completion(prompt, None))
    assert hits() == 3 * BLOCK_SIZE


@pytest.mark.parametrize(("follow_up", "blocks_hit"), [("?" * 12, 2), ("?", 1)])
def test_a_later_chat_turn(server, follow_up, blocks_hit):
    # A template this terse lets the window of the second turn reach back into the first.
    chat = GREEDY | {"decoding": STRONG, "max_tokens": 8}
    first = [{"role": "user", "content": str(blocks_hit) + "QWERTY" * 9}]
    length = len(server.ask(CHAT, chat | {"messages": first})["prompt_token_ids"])
    assert length // BLOCK_SIZE == 2

    hits = server.counting(HITS)
    later = [*first, {"role": "assistant", "content": "A"}, {"role": "user", "content": follow_up}]
    reply = server.ask(CHAT, chat | {"messages": later})
    assert server.is_changed(reply["prompt_token_ids"], tokens_of(reply), STRONG)
    allowed = len(reply["prompt_token_ids"]) - STRONG["window"] - 1
    assert hits() == min(length, allowed) // BLOCK_SIZE * BLOCK_SIZE == blocks_hit * BLOCK_SIZE
