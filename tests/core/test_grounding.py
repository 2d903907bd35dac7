"""The grounded method in the batched path, its evidence, and its reading of a tokenizer."""

import math

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models

from benchmarks.batches import step
from resdec_vllm.core.grounding import evidence
from resdec_vllm.core.grounding.grounder import Arrival
from resdec_vllm.core.grounding.step import Facts, ground_pool
from resdec_vllm.core.grounding.words import CAPITAL, LETTERS, OTHER, PAUSE, WORD, token_kinds
from resdec_vllm.core.params import GroundedParams
from tests.core.test_memory import peak_bytes
from tests.support.batches import Speller, decoder_for, forward_pass, logits_by, spell
from tests.support.grounded_reference import Sequence
from tests.support.traffic import BOTH, assert_exact_under_traffic, coarse

VOCAB, HIDDEN = 3001, 16


def build(slots, drafts=0, kind="linear", device="cpu", **options):
    torch.manual_seed(0)
    weight = (coarse(VOCAB, HIDDEN) / 2).to(device)
    return weight, decoder_for(kind, slots, weight, drafts, grounded=True, **options)


def prefill(decoder, weight, states, prompt_length=4):
    """`states` [requests, positions, hidden] are whole sequences, whose first two are an image."""
    slots = range(len(states))
    for slot in slots:
        decoder.table.admit(slot, GroundedParams(beta=0), prompt_length)
        decoder.grounder.begin(Arrival(slot, np.arange(2), None, [0] * 14))
    spans = [range(states.shape[1])] * len(states)
    outputs, schedule = forward_pass(states.flatten(0, 1), weight, slots, spans)
    decoder.grounder.evidence.gather(outputs.states, schedule)
    logits = outputs.logits.clone()
    logits[:, 5] = 20  # a word leads
    return logits.clone(), step(decoder, outputs, schedule, logits)


@pytest.mark.parametrize(("drafts", "kind"), [(0, "linear"), (3, "linear"), (2, 600)])
def test_beside_resdec_each_row_depends_on_its_own_request_alone(drafts, kind):
    weight, decoder = build(6, drafts, kind)
    decoder.rows_per_pass = 4
    width = kind if isinstance(kind, int) else None
    assert_exact_under_traffic(decoder, weight, 90 + drafts, width=width, choices=BOTH)


@pytest.mark.parametrize("poison", [math.nan, math.inf, 3e38])
def test_an_image_position_that_is_not_finite_is_left_out_and_stays_in_its_own_row(poison):
    weight, decoder = build(2)
    states = coarse(2, 14, HIDDEN)
    _, clean = prefill(decoder, weight, states)
    states[0, 0] = poison
    current, guided = prefill(decoder, weight, states)
    assert torch.equal(guided[1], clean[1])
    sequence = Sequence(states[0] @ weight.T, [0] * 14, 4, [0, 1], spell)
    expected = sequence.guide(13, current[0], beta=0)
    torch.testing.assert_close(guided[0].double(), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("prompt", "answer", "moves"),
    [
        ([0, 1, 5, 9], [3, 0, 1], False),
        ([0, 1, 9, 5], [3, 0, 1], True),
        ([0, 1, 5, *[9] * 4093], [0, 1], False),
        ([0, 1, 5, *[9] * 4094], [0, 1], True),
        ([9, 9], [1], False),
        ([9, 9], [1, 7], True),
        ([9, 9], [1, 6, 7], False),
    ],
    ids=[
        "copying",
        "not copying",
        "quotable",
        "too far back",
        "second token",
        "pause",
        "a list's number",
    ],
)
def test_when_words_move(prompt, answer, moves):
    weight, decoder = build(1)
    tokens = prompt + answer
    decoder.table.admit(0, GroundedParams(beta=0), len(prompt))
    decoder.grounder.begin(Arrival(0, np.arange(1), None, tokens))
    outputs, schedule = forward_pass(coarse(len(tokens), HIDDEN), weight, [0], [range(len(tokens))])
    decoder.grounder.evidence.gather(outputs.states, schedule)
    current = outputs.logits.index_fill(1, torch.tensor([5]), 20)
    [guided] = step(decoder, outputs, schedule, current.clone())
    assert bool((guided.isfinite() & (guided != current[0])).any()) == moves
    sequence = Sequence(outputs.states[:1] @ weight.T, tokens, len(prompt), [0], spell)
    expected = sequence.guide(len(tokens) - 1, current[0], beta=0)
    torch.testing.assert_close(guided.double(), expected, rtol=0, atol=1e-4)


def test_no_value_is_read_back_from_the_device():
    weight, decoder = build(3, device="meta")
    _, guided = prefill(decoder, weight, torch.randn(3, 14, HIDDEN, device="meta"))
    assert guided.shape == (3, VOCAB)


def test_the_evidence_of_ten_times_the_positions_takes_no_more_memory():
    weight, states = torch.randn(VOCAB, 4), torch.randn(5000, 4)
    row = torch.full((VOCAB,), evidence.FLOOR)

    def peak(count):
        tokens = torch.arange(count)
        return peak_bytes(lambda: evidence.raise_evidence(row, logits_by(weight), states, tokens))

    assert peak(5000) <= 1.01 * peak(500) < 8e6
    torch.testing.assert_close(row, (states @ weight.T).log_softmax(1).amax(0).clamp_min(-64))


@pytest.mark.parametrize(
    ("space", "decoder"), [("Ġ", decoders.ByteLevel()), ("▁", decoders.Metaspace())]
)
def test_words_are_found_whether_or_not_a_first_space_is_dropped(space, decoder):
    kinds = {"_cat": WORD, "The": WORD, "_a": WORD, "_B": CAPITAL, "ing": LETTERS, ".": PAUSE}
    kinds |= dict.fromkeys(["_7", "_", ":", '_"a', "a1", "_.", "..."], OTHER)
    vocab = {text.replace("_", space): at for at, text in enumerate(kinds)}
    inner = Tokenizer(models.BPE(vocab, []))
    inner.decoder = decoder
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<end>")
    assert token_kinds(tokenizer, len(kinds) + 3).tolist() == [*kinds.values(), *[OTHER] * 3]


def test_an_id_that_the_tokenizer_cannot_decode_is_no_word():
    class WithGap(Speller):
        def decode(self, tokens):
            return {0: " cat", 2: " dog"}[tokens[0]] * 2

    assert token_kinds(WithGap(), 3).tolist() == [WORD, OTHER, WORD]


@pytest.mark.parametrize(("pause", "expected"), [(10, 0), (9.9, 2)])
def test_a_word_never_gives_way_to_a_pause_that_ties_with_it(pause, expected):
    is_word = torch.tensor([[True, False, True]])
    facts = Facts(is_word, torch.tensor([[-9.0, 0, 0]]), is_word)
    table = torch.tensor([GroundedParams().as_row()])
    assert ground_pool(torch.tensor([[10, pause, 9.5]]), facts, table).argmax() == expected
