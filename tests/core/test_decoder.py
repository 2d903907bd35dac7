"""The batched path, driven as an engine drives it."""

import math
import random
from dataclasses import asdict, dataclass

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.batches import step
from resdec_vllm.core import decoder as decoder_module
from resdec_vllm.core.decoder import Decoder
from resdec_vllm.core.history.hidden import HiddenHistory
from resdec_vllm.core.history.logits import LogitHistory
from resdec_vllm.core.params import Params
from resdec_vllm.core.slots import SlotTable
from tests.support import reference
from tests.support.batches import forward_pass, history_of

VOCAB, HIDDEN = 9001, 16
CHOICES = [None, Params(), Params(1, 0, 16, 512), Params(0.2, 0.5, 1, 2), Params(0.7, 0.01, 3, 40)]


def build(slots, drafts=0, device="cpu", kind="linear"):
    torch.manual_seed(0)
    weight = torch.randn(VOCAB, HIDDEN, device=device) / 2
    table = SlotTable(slots, weight.device)
    return weight, table, Decoder(table, history_of(kind, slots, weight, drafts))


@dataclass
class Request:
    params: Params | None
    states: torch.Tensor


@pytest.mark.parametrize(
    ("drafts", "kind"), [(0, "linear"), (3, "linear"), (1, "opaque"), (0, 40), (2, 600)]
)
def test_each_row_depends_on_its_own_request_alone(drafts, kind, monkeypatch):
    """Random chunks, batch orders, rejected drafts, masks, padding and reuse of slots."""
    monkeypatch.setattr(decoder_module, "ROWS_PER_PASS", 4)
    for history in HiddenHistory, LogitHistory:
        monkeypatch.setattr(history, "tokens_per_write", 20)
    width = kind if isinstance(kind, int) else None
    chance = random.Random(drafts)
    weight, table, decoder = build(6, drafts, kind=kind)
    running = {}
    for _ in range(120):
        decoding_only = chance.random() < 0.4
        slots = chance.sample(range(6), chance.randint(1, 6))
        spans, rows, draws = [], [], []
        for slot in slots:
            if slot not in running or chance.random() < 0.15:
                running[slot] = Request(chance.choice(CHOICES), torch.empty(0, HIDDEN))
                table.admit(slot, running[slot].params)
            request, guesses = running[slot], 0 if decoding_only else chance.randint(0, drafts)
            start = len(request.states)
            end = start + (1 if decoding_only else chance.choice([1, 1, 4, 30])) + guesses
            request.states = torch.cat([request.states, torch.randn(end - start, HIDDEN)])
            spans.append(range(start, end))
            rows += [(slot, position) for position in range(end - guesses - 1, end)]
            draws.append(1 + guesses)

        states = [running[s].states[span.start :] for s, span in zip(slots, spans, strict=True)]
        padding = torch.full((3, HIDDEN), math.nan)
        outputs, schedule = forward_pass(torch.cat([*states, padding]), weight, slots, spans, draws)
        decoder.record(outputs, schedule)

        current = outputs.logits + torch.randn_like(outputs.logits)
        current[torch.rand_like(current) < chance.choice([0, 0.995])] = -math.inf
        guided = current.clone()
        decoder.guide(guided, *torch.tensor(rows).T, np.array(slots), outputs)

        for (slot, position), before, after in zip(rows, current, guided, strict=True):
            request = running[slot]
            if request.params is None:
                assert torch.equal(after, before)
            else:
                raw = request.states[: position + 1][-17:] @ weight.T
                reference.assert_agrees(after, raw, before, width=width, **asdict(request.params))
        for slot in slots:
            accepted = chance.choice([position for owner, position in rows if owner == slot])
            running[slot].states = running[slot].states[: accepted + 1]


@pytest.mark.parametrize("kind", ["linear", 512])
def test_a_new_request_never_sees_its_slots_last_history(kind):
    weight, table, decoder = build(1, kind=kind)
    for span in range(9), range(8, 9):
        table.admit(0, Params())
        outputs, schedule = forward_pass(torch.randn(len(span), HIDDEN), weight, [0], [span])
        guided = step(decoder, outputs, schedule)
    reference.assert_agrees(guided[0], outputs.logits)


@pytest.mark.parametrize("kind", ["linear", "opaque", 512])
@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf, 3e38])
def test_what_is_not_finite_stays_in_its_own_row(kind, poison):
    def guided(choices, states):
        weight, table, decoder = build(len(choices), kind=kind)
        for slot, params in enumerate(choices):
            table.admit(slot, params)
        spans = [range(5)] * len(choices)
        return step(decoder, *forward_pass(states.flatten(0, 1), weight, range(len(spans)), spans))

    states = torch.randn(len(CHOICES), 5, HIDDEN, generator=torch.Generator().manual_seed(1))
    clean = guided(CHOICES, states)
    states[3, 3:, 0] = poison
    poisoned = guided(CHOICES, states)
    others = [0, 1, 2, 4]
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
    weight, table, decoder = build(len(choices) + 1, device=device, kind=kind)
    table.admit(len(choices), Params())  # running, but not in this batch
    slots = list(range(len(choices)))
    states = torch.randn(len(slots) * tokens, HIDDEN, device=device)
    outputs, schedule = forward_pass(states, weight, slots, [range(tokens)] * len(slots))
    logits = outputs.logits.clone()
    positions = schedule.positions[: len(slots)]
    with Operations() as operations:
        for slot, params in enumerate(choices):
            table.admit(slot, params)
        decoder.record(outputs, schedule)
        decoder.guide(logits, schedule.slots, positions, schedule.host_slots, outputs)
    return operations.calls


def test_a_batch_with_no_opted_in_row_does_no_tensor_work():
    assert operations_of_a_step([None] * 4) == []


def test_more_requests_take_no_more_operations():
    assert len(operations_of_a_step(CHOICES)) == len(operations_of_a_step(CHOICES * 10)) > 0


def test_no_softmax_is_wider_than_the_pool():
    widths = [
        args[0].shape[-1] for name, args in operations_of_a_step(CHOICES) if "softmax" in name
    ]
    assert widths == [512]


@pytest.mark.parametrize("choices", [CHOICES, CHOICES[1:]], ids=["mixed", "all opted in"])
@pytest.mark.parametrize("tokens", [1, 30])
@pytest.mark.parametrize("kind", ["linear", 512])
def test_no_value_is_read_back_from_the_device(choices, tokens, kind):
    # A meta tensor has no values, so whatever would synchronise a GPU raises.
    assert operations_of_a_step(choices, "meta", tokens, kind)


def test_the_compact_history_projects_only_prompt_tokens_itself():
    def products(tokens):
        calls = operations_of_a_step(CHOICES, tokens=tokens, kind=512)
        return sum(name == "aten.mm.default" for name, _ in calls)

    assert (products(1), products(10)) == (0, 1)
