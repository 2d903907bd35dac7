"""The batched path, driven as an engine drives it."""

import math
import random
from dataclasses import asdict, dataclass

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from resdec_vllm.core import decoder as decoder_module
from resdec_vllm.core.decoder import Decoder, Schedule
from resdec_vllm.core.heads import LinearHead, OpaqueHead
from resdec_vllm.core.params import Params
from resdec_vllm.core.slots import SlotTable
from tests.support import reference

VOCAB, HIDDEN = 9001, 16
CHOICES = [None, Params(), Params(1, 0, 16, 512), Params(0.2, 0.5, 1, 2), Params(0.7, 0.01, 3, 40)]


def build(slots, drafts=0, device="cpu", opaque=False):
    torch.manual_seed(0)
    weight = torch.randn(VOCAB, HIDDEN, device=device) / 2
    head = OpaqueHead(lambda states: states @ weight.T, VOCAB) if opaque else LinearHead(weight)
    table = SlotTable(slots, weight.device)
    return weight, table, Decoder(table, head, weight, drafts)


def schedule_of(slots, spans, device="cpu"):
    lengths = np.array([len(span) for span in spans])
    return Schedule(
        torch.tensor(slots, dtype=torch.int32, device=device),
        torch.tensor([0, *lengths.cumsum()], dtype=torch.int32, device=device),
        torch.tensor([p for span in spans for p in span] + [0, 0, 0], device=device),
        np.array(slots),
        lengths,
    )


@dataclass
class Request:
    params: Params | None
    states: torch.Tensor


@pytest.mark.parametrize(("drafts", "opaque"), [(0, False), (3, False), (1, True)])
def test_each_row_depends_on_its_own_request_alone(drafts, opaque, monkeypatch):
    """Random chunks, batch orders, rejected drafts, masks, padding and reuse of slots."""
    monkeypatch.setattr(decoder_module, "ROWS_PER_PASS", 4)
    chance = random.Random(drafts)
    weight, table, decoder = build(6, drafts, opaque=opaque)
    running = {}
    for _ in range(120):
        decoding_only = chance.random() < 0.4
        slots = chance.sample(range(6), chance.randint(1, 6))
        spans, rows = [], []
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

        states = [running[s].states[span.start :] for s, span in zip(slots, spans, strict=True)]
        padding = torch.full((3, HIDDEN), math.nan)
        decoder.record(torch.cat([*states, padding]), schedule_of(slots, spans))

        current = torch.stack([running[slot].states[p] for slot, p in rows]) @ weight.T
        current += torch.randn_like(current)
        current[torch.rand_like(current) < chance.choice([0, 0.995])] = -math.inf
        guided = current.clone()
        decoder.guide(guided, *torch.tensor(rows).T, np.array(slots))

        for (slot, position), before, after in zip(rows, current, guided, strict=True):
            request = running[slot]
            if request.params is None:
                assert torch.equal(after, before)
            else:
                raw = request.states[: position + 1][-17:] @ weight.T
                reference.assert_agrees(after, raw, before, **asdict(request.params))
        for slot in slots:
            accepted = chance.choice([position for owner, position in rows if owner == slot])
            running[slot].states = running[slot].states[: accepted + 1]


def test_a_new_request_never_sees_its_slots_last_history():
    weight, table, decoder = build(1)
    for span in range(9), range(8, 9):
        table.admit(0, Params())
        states = torch.randn(len(span), HIDDEN)
        decoder.record(states, schedule_of([0], [span]))
    raw = states @ weight.T
    guided = raw.clone()
    decoder.guide(guided, torch.tensor([0]), torch.tensor([8]), np.array([0]))
    reference.assert_agrees(guided[0], raw)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((str(function), args))
        return function(*args, **(kwargs or {}))


def operations_of_a_step(choices, device="cpu", tokens=1):
    _, table, decoder = build(len(choices) + 1, device=device)
    table.admit(len(choices), Params())  # running, but not in this batch
    slots = list(range(len(choices)))
    schedule = schedule_of(slots, [range(tokens)] * len(slots), device)
    states = torch.randn(len(slots) * tokens, HIDDEN, device=device)
    logits = torch.randn(len(slots), VOCAB, device=device)
    positions = schedule.positions[: len(slots)]
    with Operations() as operations:
        for slot, params in enumerate(choices):
            table.admit(slot, params)
        decoder.record(states, schedule)
        decoder.guide(logits, schedule.slots, positions, schedule.host_slots)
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
def test_no_value_is_read_back_from_the_device(choices, tokens):
    # A meta tensor has no values, so whatever would synchronise a GPU raises.
    assert operations_of_a_step(choices, "meta", tokens)
