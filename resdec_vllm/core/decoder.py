"""ResDec for a changing batch of requests: record every forward pass, guide every draw.

Nothing here reads a value back from the device. Sizes come from what the host already knows,
as upper bounds where it does not know exactly.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.core.heads import Head
from resdec_vllm.core.history import History
from resdec_vllm.core.params import MAX_WINDOW
from resdec_vllm.core.pool import top_tokens
from resdec_vllm.core.slots import Demand, HostIndex, SlotTable
from resdec_vllm.core.step import guide_pool

# Bounds the step's temporaries in a very large batch.
ROWS_PER_PASS = 64


class Schedule(NamedTuple):
    """The layout of one forward pass, whose requests' tokens lie end to end."""

    slots: Tensor  # [requests]
    starts: Tensor  # [requests + 1], each request's first token, then the end
    positions: Tensor  # [tokens]
    host_slots: HostIndex  # [requests]
    host_lengths: HostIndex  # [requests], no less than each request's tokens


class Decoder:
    def __init__(self, table: SlotTable, head: Head, like: Tensor, draft_tokens: int = 0) -> None:
        """`like` is any batch of the model's final hidden states: it gives shape, type, device."""
        self._table = table
        self._rows_per_request = 1 + draft_tokens
        self.head = head
        self.history = History(len(table), MAX_WINDOW + self._rows_per_request, like)

    def record(self, states: Tensor, schedule: Schedule) -> None:
        """Keep the newest of each opted-in request's hidden states [tokens, ...]."""
        opted_in = self._table.opted_in_on_host(schedule.host_slots)
        if not opted_in.any():
            return
        if (new_occupants := self._table.upload()) is not None:
            self.history.forget(new_occupants)

        if schedule.host_lengths.max() == 1:
            slots = schedule.slots
            wanted = None if opted_in.all() else self._table.opted_in(slots)
        else:
            slots, from_end = _owners(schedule, len(states))
            wanted = (
                self._table.opted_in(slots) & (from_end > 0) & (from_end <= self.history.length)
            )
        most = int(np.minimum(schedule.host_lengths[opted_in], self.history.length).sum())
        kept = slice(most) if wanted is None else _indices_of(wanted, most)
        self.history.write(slots[kept], schedule.positions[kept], states[kept])

    def guide(
        self, logits: Tensor, slots: Tensor, positions: Tensor, host_slots: HostIndex
    ) -> None:
        """Guide the opted-in rows of float32 `logits` in place.

        `slots` and `positions` have an entry for each row, `host_slots` for each request.
        """
        demand = self._table.demand(host_slots)
        if demand is None:
            return
        others = len(host_slots) - demand.requests
        rows = None
        if others:
            most = min(len(logits) - others, demand.requests * self._rows_per_request)
            rows = _indices_of(self._table.opted_in(slots), most)
            slots, positions = slots[rows], positions[rows]

        passes = []
        for start in range(0, len(slots), ROWS_PER_PASS):
            part = slice(start, start + ROWS_PER_PASS)
            current = logits[part] if rows is None else logits.index_select(0, rows[part])
            passes.append(self._guided_pool(current, slots[part], positions[part], demand))
        ids, guided = (torch.cat(parts) for parts in zip(*passes, strict=True))

        # Written last, because `rows` may name a row twice.
        if rows is None:
            logits.fill_(-math.inf).scatter_(1, ids, guided)
        else:
            logits.index_fill_(0, rows, -math.inf).index_put_((rows[:, None], ids), guided)

    def _guided_pool(
        self, current: Tensor, slots: Tensor, positions: Tensor, demand: Demand
    ) -> tuple[Tensor, Tensor]:
        ids = top_tokens(current, demand.candidates)
        states, recorded = self.history.read(slots, positions, demand.window)
        raw = self.head.project(states, ids)
        return ids, guide_pool(current.gather(1, ids), raw, recorded, self._table.row_params(slots))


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
