"""ResDec for a changing batch of requests: record every forward pass, guide every draw.

Nothing here reads a value back from the device. Sizes come from what the host already knows,
as upper bounds where it does not know exactly.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from resdec_vllm.core import pool, step
from resdec_vllm.core.history.ring import History, Outputs
from resdec_vllm.core.params import MAX_CANDIDATES, MAX_WINDOW
from resdec_vllm.core.slots import Demand, HostIndex, SlotTable

# Bounds the step's temporaries in a very large batch.
ROWS_PER_PASS = 64


class Schedule(NamedTuple):
    """The layout of one forward pass, whose requests' tokens lie end to end."""

    slots: Tensor  # [requests]
    starts: Tensor  # [requests + 1], each request's first token, then the end
    positions: Tensor  # [tokens]
    host_slots: HostIndex  # [requests]
    host_lengths: HostIndex  # [requests], no less than each request's tokens
    host_in_prompt: NDArray[np.bool_]  # [requests], true if some of its tokens may be prompt


class Decoder:
    def __init__(self, table: SlotTable, history: History) -> None:
        self._table, self._history = table, history

    def working_bytes(self, vocab: int) -> int:
        """No less than the temporaries of any step: a full batch, the largest window and pool."""
        all_rows = len(self._table) * self._history.rows_per_request
        rows = min(all_rows, ROWS_PER_PASS)
        current = rows * vocab * torch.float32.itemsize
        ranking = pool.working_bytes(rows, vocab, MAX_CANDIDATES)
        guiding = step.working_bytes(rows, MAX_WINDOW + 1, MAX_CANDIDATES)
        # Ids and values, pass by pass and then joined.
        results = 2 * all_rows * MAX_CANDIDATES * (torch.int64.itemsize + torch.float32.itemsize)
        guide = current + max(ranking, guiding + self._history.read_bytes(rows)) + results
        return max(guide, self._history.write_bytes())

    def record(self, outputs: Outputs, schedule: Schedule) -> None:
        """Keep each opted-in request's newest positions."""
        history = self._history
        opted_in = self._table.opted_in_on_host(schedule.host_slots)
        if not opted_in.any():
            return
        if (new_occupants := self._table.upload()) is not None:
            history.forget(new_occupants)

        if schedule.host_lengths.max() == 1:
            slots = schedule.slots
            wanted = None if opted_in.all() else self._table.opted_in(slots)
        else:
            slots, from_end = _owners(schedule, len(outputs.states))
            wanted = self._table.opted_in(slots) & (from_end > 0) & (from_end <= history.length)
        most = int(np.minimum(schedule.host_lengths[opted_in], history.length).sum())
        tokens = None if wanted is None else _indices_of(wanted, most)
        in_prompt = bool(schedule.host_in_prompt[opted_in].any())
        for part in _pieces(most, history.tokens_per_write):
            kept = part if tokens is None else tokens[part]
            history.write(slots[kept], schedule.positions[kept], outputs, kept, in_prompt)

    def guide(
        self,
        logits: Tensor,
        slots: Tensor,
        positions: Tensor,
        host_slots: HostIndex,
        outputs: Outputs,
    ) -> None:
        """Guide the opted-in rows of float32 `logits` in place, once `outputs` are recorded.

        `slots` and `positions` have an entry for each row, `host_slots` for each request.
        """
        demand = self._table.demand(host_slots)
        if demand is None:
            return
        others = len(host_slots) - demand.requests
        rows = None
        if others:
            most = min(len(logits) - others, demand.requests * self._history.rows_per_request)
            rows = _indices_of(self._table.opted_in(slots), most)
            slots, positions = slots[rows], positions[rows]

        passes = []
        for part in _pieces(len(slots), ROWS_PER_PASS):
            current = logits[part] if rows is None else logits.index_select(0, rows[part])
            passes.append(self._guided_pool(current, slots[part], positions[part], demand, outputs))
            del current  # before the next pass makes its own
        ids, guided = (torch.cat(parts) for parts in zip(*passes, strict=True))

        # Written last, because `rows` may name a row twice.
        if rows is None:
            logits.fill_(-math.inf).scatter_(1, ids, guided)
        else:
            logits.index_fill_(0, rows, -math.inf).index_put_((rows[:, None], ids), guided)

    def _guided_pool(
        self, current: Tensor, slots: Tensor, positions: Tensor, demand: Demand, outputs: Outputs
    ) -> tuple[Tensor, Tensor]:
        ids = pool.top_tokens(current, demand.candidates)
        raw, recorded = self._history.read(slots, positions, demand.window, ids, outputs)
        params = self._table.row_params(slots)
        return ids, step.guide_pool(current.gather(1, ids), raw, recorded, params)


def _pieces(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _owners(schedule: Schedule, tokens: int) -> tuple[Tensor, Tensor]:
    """Each token's slot, and its place from its request's end: 1 is the last, below 1 padding."""
    ends = schedule.starts[1 : len(schedule.host_slots) + 1]
    token = torch.arange(tokens, dtype=ends.dtype, device=ends.device)
    request = torch.searchsorted(ends, token, right=True).clamp_max(len(ends) - 1)
    return schedule.slots[request], ends[request] - token


def _indices_of(mask: Tensor, count: int) -> Tensor:
    """`count` indices of true entries; the first is repeated if there are fewer."""
    found = torch.nonzero_static(mask, size=count, fill_value=0).squeeze(1)
    return found.maximum(found[:1])
