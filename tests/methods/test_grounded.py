"""The grounded method in the batched path, and its evidence."""

import math

import numpy as np
import pytest
import torch

from benchmarks.batches import step
from resdec_vllm.methods.grounded import Grounded, evidence
from resdec_vllm.methods.grounded.step import Facts, ground_pool
from tests.runtime.test_memory import peak_bytes
from tests.support.batches import SPELLER, THE_IMAGE, admit, decoder_for, forward_pass, logits_by
from tests.support.grounded_reference import Sequence
from tests.support.traffic import BOTH, assert_exact_under_traffic, coarse

VOCAB, HIDDEN = 3001, 16
CAT, CUP, BIG, SEVEN, FULL_STOP, BUS, RED, NOT, QUOTE = 0, 2, 5, 6, 7, 8, 9, 101, 102
TOKENS = [CAT] * 4 + THE_IMAGE * 5


def build(slots, drafts=0, kind="linear", device="cpu", **options):
    torch.manual_seed(0)
    weight = (coarse(VOCAB, HIDDEN) / 2).to(device)
    return weight, decoder_for(kind, slots, weight, drafts, grounded=True, **options)


def prefill(decoder, weight, states, prompt_length=4):
    """`states` [requests, positions, hidden] are whole sequences, whose first two are an image."""
    slots = range(len(states))
    for slot in slots:
        admit(decoder, slot, Grounded(beta=0), False, prompt_length, TOKENS, np.arange(2))
    spans = [range(states.shape[1])] * len(states)
    outputs, schedule = forward_pass(states.flatten(0, 1), weight, slots, spans)
    decoder.read_prompts(outputs.states, schedule)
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
    sequence = Sequence(states[0] @ weight.T, TOKENS, 4, [0, 1], SPELLER)
    expected = sequence.guide(13, current[0], beta=0)
    torch.testing.assert_close(guided[0].double(), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("prompt", "answer", "best", "moves"),
    [
        pytest.param([CAT], THE_IMAGE, BIG, True, id="a description"),
        pytest.param(THE_IMAGE, [CAT, BUS], BIG, False, id="the picture is not named yet"),
        pytest.param([BIG, *[CAT] * 5000], THE_IMAGE, BIG, False, id="a word of the prompt"),
        pytest.param([CAT], THE_IMAGE, RED, False, id="a colour"),
        pytest.param([CAT], THE_IMAGE, CUP, False, id="a name"),
        pytest.param([CAT], [*THE_IMAGE, FULL_STOP], CUP, True, id="a new sentence"),
        pytest.param([CAT], [*THE_IMAGE, SEVEN, FULL_STOP], CUP, False, id="a list's number"),
        pytest.param([CAT], [*THE_IMAGE, CUP + 20, FULL_STOP], CUP, False, id="an abbreviation"),
        pytest.param([CAT], [*THE_IMAGE, SEVEN], BIG, False, id="what is counted"),
        pytest.param([CAT], [*THE_IMAGE, RED], BIG, False, id="what is coloured"),
        pytest.param([CAT], [NOT, *THE_IMAGE * 250], BIG, False, id="long after a denial"),
        pytest.param([CAT], [*THE_IMAGE, QUOTE, CAT], BIG, False, id="a quotation"),
        pytest.param([CAT], THE_IMAGE * 256, BIG, True, id="the longest answer"),
        pytest.param([CAT], [*THE_IMAGE * 256, CAT], BIG, False, id="past it"),
    ],
)
def test_when_words_move(prompt, answer, best, moves):
    weight, decoder = build(1)
    tokens = prompt + answer
    admit(decoder, 0, Grounded(beta=0), False, len(prompt), tokens, np.arange(1))
    states, rival = coarse(len(tokens), HIDDEN), best + 10
    states[0] = 4 * (weight[rival] - weight[best])
    outputs, schedule = forward_pass(states, weight, [0], [range(len(tokens))])
    decoder.read_prompts(outputs.states, schedule)
    current = outputs.logits.index_fill(1, torch.tensor([best]), 20)
    current[0, rival] = 19.5
    [guided] = step(decoder, outputs, schedule, current.clone())
    assert guided.argmax() == (rival if moves else best)
    # So whatever does not move keeps its probability, at any temperature.
    assert guided.sort().values.equal(current[0].sort().values)
    sequence = Sequence(outputs.states[:1] @ weight.T, tokens, len(prompt), [0], SPELLER)
    assert guided.double().equal(sequence.guide(len(tokens) - 1, current[0], beta=0))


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


@pytest.mark.parametrize(("pause", "expected"), [(10, 0), (9.9, 2)])
def test_a_word_never_gives_way_to_a_pause_that_ties_with_it(pause, expected):
    movable = torch.tensor([[True, False, True]])
    facts = Facts(movable, torch.tensor([[-9.0, 0, 0]]), movable)
    table = torch.tensor([Grounded().as_row()])
    assert ground_pool(torch.tensor([[10, pause, 9.5]]), facts, table).argmax() == expected
