"""The batched path, driven as an engine drives it."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.batches import step
from resdec_vllm.methods.resdec import ResDec
from tests.support import reference
from tests.support.batches import admit, decoder_for, forward_pass
from tests.support.traffic import CHOICES, assert_exact_under_traffic, coarse

VOCAB, HIDDEN = 9001, 16


def build(slots, drafts=0, device="cpu", kind="linear", **options):
    torch.manual_seed(0)
    weight = (coarse(VOCAB, HIDDEN) / 2).to(device)
    decoder = decoder_for(kind, slots, weight, drafts, **options)
    return weight, decoder


@pytest.mark.parametrize("shifts_lone", [False, True])
@pytest.mark.parametrize(
    ("drafts", "kind"), [(0, "linear"), (3, "linear"), (1, "opaque"), (0, 40), (2, 600)]
)
def test_each_row_depends_on_its_own_request_alone(drafts, kind, shifts_lone):
    weight, decoder = build(6, drafts, kind=kind, shifts_lone=shifts_lone)
    decoder.rows_per_pass, decoder.states["resdec"].tokens_per_write = 2 + 6 * shifts_lone, 20
    width = kind if isinstance(kind, int) else None
    assert_exact_under_traffic(decoder, weight, 70 + drafts, width=width, shifts_lone=shifts_lone)


@pytest.mark.parametrize(("window", "drafts"), [(8, 0), (8, 3), (9, 1)])
def test_a_shorter_ring_is_exact_up_to_its_window(window, drafts):
    weight, decoder = build(4, drafts, window=window)
    choices = [None, ResDec(window=window), ResDec(1, 0, window, 300), ResDec(window=2)]
    assert_exact_under_traffic(decoder, weight, 60, choices=choices)


def test_256_requests_take_under_20_mb_at_the_default_window():
    weight = torch.empty(151_936, 3_584, dtype=torch.bfloat16, device="meta")
    assert (
        decoder_for("linear", 256, weight, window=ResDec.window).states["resdec"].reserved_bytes
        < 20e6
    )


@pytest.mark.parametrize("kind", ["linear", 512])
def test_a_new_request_never_sees_its_slots_last_history(kind):
    weight, decoder = build(1, kind=kind, shifts_lone=True)
    for span in range(9), range(8, 9):
        admit(decoder, 0, ResDec())
        outputs, schedule = forward_pass(torch.randn(len(span), HIDDEN), weight, [0], [span])
        guided = step(decoder, outputs, schedule)
    reference.assert_agrees(guided[0], outputs.logits)


@pytest.mark.parametrize("kind", ["linear", "opaque", 512])
@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf, 3e38])
def test_what_is_not_finite_stays_in_its_own_row(kind, poison):
    def guided(choices, states):
        weight, decoder = build(len(choices), kind=kind)
        for slot, params in enumerate(choices):
            admit(decoder, slot, params)
        spans = [range(5)] * len(choices)
        return step(decoder, *forward_pass(states.flatten(0, 1), weight, range(len(spans)), spans))

    states = torch.randn(len(CHOICES), 5, HIDDEN, generator=torch.Generator().manual_seed(1))
    clean = guided(CHOICES, states)
    states[3, 3:, 0] = poison
    poisoned = guided(CHOICES, states)
    others = [0, 1, 2, 4, 5]
    assert torch.equal(poisoned[others], clean[others])
    assert not torch.equal(poisoned[3], clean[3])
    alone = guided(CHOICES[3:4], states[3:4])
    torch.testing.assert_close(poisoned[3], alone[0], equal_nan=True)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((str(function), args))
        return function(*args, **(kwargs or {}))


def operations_of_a_step(choices, device="cpu", tokens=1, kind="linear"):
    weight, decoder = build(len(choices) + 1, device=device, kind=kind)
    admit(decoder, len(choices), ResDec())  # running, but not in this batch
    slots = list(range(len(choices)))
    states = torch.randn(len(slots) * tokens, HIDDEN, device=device)
    outputs, schedule = forward_pass(states, weight, slots, [range(tokens)] * len(slots))
    logits = outputs.logits.clone()
    positions = schedule.positions[: len(slots)]
    with Operations() as operations:
        for slot, params in enumerate(choices):
            admit(decoder, slot, params)
        decoder.record(outputs, schedule)
        decoder.guide(logits, schedule.slots, positions, schedule.host_slots, outputs)
    return operations.calls


def test_a_batch_with_no_opted_in_row_does_no_tensor_work():
    assert operations_of_a_step([None] * 4) == []


def test_more_requests_take_no_more_operations():
    few, many = (len(operations_of_a_step(CHOICES * copies, "meta")) for copies in (2, 10))
    assert few == many > 0


def test_one_plausible_token_reads_no_weights():
    def products(beta):
        calls = operations_of_a_step([ResDec(beta=beta)] * 3)
        return [len(args[0]) for name, args in calls if name == "aten.bmm.default"]

    assert (products(0), products(1)) == ([3], [])


def test_a_request_is_worked_at_its_own_size_whatever_its_batch_mates_ask_for():
    shapes = [args[0].shape for name, args in operations_of_a_step(CHOICES) if "softmax" in name]
    assert shapes == [(1, 8, 32), (2, 8, 128), (1, 17, 256), (1, 17, 512)]


@pytest.mark.parametrize("choices", [CHOICES, CHOICES[1:]], ids=["mixed", "all opted in"])
@pytest.mark.parametrize("tokens", [1, 30])
@pytest.mark.parametrize("kind", ["linear", 512])
def test_no_value_is_read_back_from_the_device(choices, tokens, kind):
    # A meta tensor has no values, so whatever would synchronise a GPU raises.
    assert operations_of_a_step(choices, "meta", tokens, kind)


def test_the_compact_history_projects_only_prompt_tokens_itself():
    def products(tokens):
        calls = operations_of_a_step(CHOICES, tokens=tokens, kind=512)
        return sum(len(args[0]) for name, args in calls if name == "aten.mm.default")

    # Each opted-in request's window and current position, as far as its ten tokens go.
    assert (products(1), products(10)) == (0, 9 + 10 + 2 + 4 + 10)
