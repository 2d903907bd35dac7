"""A decoder driven as an engine drives it, and held to the reference. Needs no pytest."""

import math
import random
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from resdec_vllm.core.params import Params
from tests.support import reference
from tests.support.batches import forward_pass

CHOICES = [
    None,
    Params(),
    Params(1, 0, 16, 512),
    Params(0.2, 0.5, 1, 2),
    Params(0.7, 0.01, 3, 40),
    Params(0.4, 0.3, 9, 129),
]


def coarse(*shape):
    """Products of these sum exactly in any order, so every kernel must round them alike."""
    return (torch.randn(*shape) * 32).round() / 32


@dataclass
class Request:
    params: Params | None
    states: torch.Tensor


def assert_exact_under_traffic(
    decoder, weight, steps, *, width=None, choices=CHOICES, shifts_lone=False, guard=nullcontext
):
    """Random chunks, batch sizes and orders, rejected drafts, masks, padding and reuse of slots."""
    torch.manual_seed(steps)
    chance = random.Random(steps)
    table, drafts = decoder.table, decoder.history.rows_per_request - 1
    hidden, exact_weight = weight.shape[1], weight.cpu().double()
    running, slots, guided_rows = {}, [0], 0
    for _ in range(steps):
        decoding_only, same_batch = chance.random() < 0.5, chance.random() < 0.3
        if not same_batch:
            slots = chance.sample(range(len(table)), chance.randint(1, len(table)))
        spans, rows, draws = [], [], []
        for slot in slots:
            if slot not in running or chance.random() < 0.1:
                running[slot] = Request(chance.choice(choices), torch.empty(0, hidden))
                table.admit(slot, running[slot].params)
            request, guesses = running[slot], 0 if decoding_only else chance.randint(0, drafts)
            start = len(request.states)
            end = start + (1 if decoding_only else chance.choice([1, 1, 4, 30])) + guesses
            request.states = torch.cat([request.states, coarse(end - start, hidden)])
            spans.append(range(start, end))
            rows += [(slot, position) for position in range(end - guesses - 1, end)]
            draws.append(1 + guesses)

        states = [running[s].states[span.start :] for s, span in zip(slots, spans, strict=True)]
        states = torch.cat([*states, torch.full((3, hidden), math.nan)]).to(weight)
        outputs, schedule = forward_pass(states, weight, slots, spans, draws)
        # With adaptive drafts the host knows only an upper bound.
        schedule = schedule._replace(host_lengths=schedule.host_lengths + (chance.random() < 0.2))
        current = outputs.logits.float().cpu() + coarse(*outputs.logits.shape)
        current[torch.rand_like(current) < chance.choice([0, 0.995])] = -math.inf
        guided = current.to(weight.device, copy=True)
        row_slots, positions = torch.tensor(rows).T.contiguous().to(weight.device)
        with guard():
            decoder.record(outputs, schedule)
            decoder.guide(guided, row_slots, positions, np.array(slots), outputs)

        for (slot, position), before, after in zip(rows, current, guided.cpu(), strict=True):
            params = running[slot].params
            if params is None:
                assert torch.equal(after, before)
                continue
            past = running[slot].states[: position + 1][-17:].to(weight.dtype).double()
            raw = (past @ exact_weight.T).to(weight.dtype)
            if after.isfinite().sum() == 1 and not shifts_lone:
                params = replace(params, alpha=0)
            reference.assert_agrees(after, raw, before, width=width, **asdict(params))
            guided_rows += 1
        for slot in slots:
            accepted = chance.choice([position for owner, position in rows if owner == slot])
            running[slot].states = running[slot].states[: accepted + 1]
    assert guided_rows >= steps / 2
