"""Tokens from the real server, against transformers and the float64 reference."""

import re

import pytest
import torch

from tests.support.grounded_reference import sequence_of
from tests.support.oracle import greedy_tokens, log_probabilities
from tests.support.smolvlm import Question, picture
from tests.support.tiny import BLOCK_SIZE, CHAT, tokens_of
from tests.support.vision import messages_of

DESCRIBE = Question("coffee", "Describe this image in detail.")


def test_every_token_of_a_mixed_batch(server, oracle):
    house, field = Question("house", "Describe this image."), Question("field", "What is this?")
    requests = [
        (DESCRIBE, "resdec"),
        (DESCRIBE, "standard"),
        (house, {"method": "resdec", "alpha": 0.9, "beta": 0.01, "window": 16, "candidates": 512}),
        (house, None),
        (field, {"alpha": 1, "beta": 0.001, "window": 1, "candidates": 8}),
        (Question("house", "Is there a dog in the image?"), "resdec"),
        (field, {"alpha": 0.25, "window": 3}),
        (field, "standard"),
        # More requests than the server has slots, so slots are reused.
        (house, "resdec"),
        (Question("coffee", "Is there a fork?"), {"alpha": 0.8, "beta": 0}),
        (DESCRIBE, {"window": 2, "candidates": 2}),
    ]
    steps = server.metric("vllm:iteration_tokens_total_count")
    replies = server.ask_at_once(CHAT, [q.body(decoding=d, max_tokens=32) for q, d in requests])
    steps = server.metric("vllm:iteration_tokens_total_count") - steps

    changed = []
    for (question, decoding), reply in zip(requests, replies, strict=True):
        answer = tokens_of(reply)
        assert reply["prompt_token_ids"] == oracle.prompt(question)
        logits = oracle.logits(question, answer)
        assert answer == greedy_tokens(logits, len(answer), decoding), (question, decoding)
        plain = greedy_tokens(logits, len(answer), None)
        changed.append([ours != theirs for ours, theirs in zip(answer, plain, strict=True)])

    total = sum(map(len, changed))
    print(f"{total} tokens in {steps:.0f} steps; {sum(map(sum, changed))} changed")
    assert 0 < steps < total / 2, "the requests did not share steps"
    assert sum(tokens[0] for tokens in changed) >= 2
    assert sum(sum(tokens[1:]) for tokens in changed) >= 10


def test_grounded_captions_and_their_prefix_cache_hits(server, oracle):
    for question, blocks in (DESCRIBE, 0), (Question("coffee", "What do you see?"), 2):
        reply = server.ask(CHAT, question.body(decoding="grounded", max_tokens=40))
        assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == blocks * BLOCK_SIZE
        answer, tokenizer = tokens_of(reply), oracle.processor.tokenizer
        prompt, logits = oracle.prompt(question), oracle.logits(question, answer)
        changed = sequence_of(oracle.model, tokenizer, prompt, answer, logits).assert_greedy(
            "grounded"
        )
        assert changed or question != DESCRIBE


def test_grounded_keeps_a_denial_and_does_not_mix_up_two_images(server):
    absent = Question("coffee", "Describe the dog on the desk.").body(max_tokens=16)
    messages = messages_of("Describe the second image.", [picture("coffee"), picture("house")])
    two = DESCRIBE.body(messages=messages, max_tokens=24)
    bodies = [each | {"decoding": d} for each in (absent, two) for d in ("standard", "grounded")]
    texts = [
        reply["choices"][0]["message"]["content"] for reply in server.ask_at_once(CHAT, bodies)
    ]
    assert re.search(r"\b(no|not)\b", texts[0])
    assert texts[::2] == texts[1::2]


@pytest.mark.parametrize("window", [1, 8, 16])
def test_a_prefix_cache_hit_leaves_the_window_to_be_computed(server, oracle, window):
    # One token past a block boundary: an unlimited hit would leave no history at all.
    questions = (Question("coffee", "Describe this" + " nice" * n) for n in range(BLOCK_SIZE))
    question = next(q for q in questions if len(oracle.prompt(q)) % BLOCK_SIZE == 1)
    length = len(oracle.prompt(question))
    decoding = {"alpha": 1, "beta": 0.001, "window": window}

    server.ask(CHAT, question.body(max_tokens=1))
    plain = server.ask(CHAT, question.body(max_tokens=1))
    guided = server.ask(CHAT, question.body(decoding=decoding, max_tokens=6))

    assert plain["usage"]["prompt_tokens_details"]["cached_tokens"] == length - 1
    assert guided["usage"]["prompt_tokens_details"]["cached_tokens"] == length - 1 - BLOCK_SIZE
    answer = tokens_of(guided)
    assert answer == greedy_tokens(oracle.logits(question, answer), len(answer), decoding)
    assert answer[0] != tokens_of(plain)[0]


@pytest.mark.parametrize(
    "sampler",
    [
        {"temperature": 1.3},
        {"temperature": 0.7, "top_k": 3},
        {"temperature": 1.0, "top_p": 0.8},
        {"temperature": 1.5, "top_k": 6, "top_p": 0.9},
    ],
    ids=str,
)
def test_sampling_draws_from_the_guided_distribution(server, oracle, sampler):
    decoding = {"beta": 0.02}
    body = DESCRIBE.body(decoding=decoding, seed=1, logprobs=True, max_tokens=16, **sampler)
    reply = server.ask(CHAT, body)
    answer = tokens_of(reply)
    logits = oracle.logits(DESCRIBE, answer)
    expected = log_probabilities(logits, answer, decoding, **sampler)
    reported = [entry["logprob"] for entry in reply["choices"][0]["logprobs"]["content"]]
    assert reported == pytest.approx(expected, abs=2e-3)
    assert answer != greedy_tokens(logits, len(answer), decoding), "nothing was drawn by chance"


def test_a_logit_bias_keeps_its_full_weight(server, oracle):
    biases = {oracle.processor.tokenizer.encode(word)[-1]: -3.0 for word in (" a", " the", " The")}
    answer = tokens_of(server.ask(CHAT, DESCRIBE.body(decoding="resdec", logit_bias=biases)))
    logits = oracle.logits(DESCRIBE, answer)
    bias = torch.zeros(logits.shape[1])
    bias[list(biases)] = -3.0
    assert answer == greedy_tokens(logits, len(answer), "resdec", lambda row, _: row + bias)
    assert answer != greedy_tokens(logits, len(answer), "resdec")


def test_not_opting_in_is_unchanged_by_guided_neighbours(server):
    seeded = {"temperature": 1.0, "seed": 7, "max_tokens": 12}
    alone = tokens_of(server.ask(CHAT, DESCRIBE.body(**seeded)))
    choices = [None, "standard", {"method": "standard"}, "resdec"]
    *others, guided = server.ask_at_once(
        CHAT, [DESCRIBE.body(decoding=d, **seeded) for d in choices]
    )
    assert [tokens_of(reply) for reply in others] == [alone] * 3
    assert tokens_of(guided) != alone
