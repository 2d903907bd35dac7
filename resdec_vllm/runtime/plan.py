"""The host's share of a step: which tokens to record, and which requests to guide together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.runtime.limits import MAX_POOL
from resdec_vllm.runtime.schedule import Schedule
from resdec_vllm.runtime.slots import CONSTRAINED, STANDARD, HostIndex, SlotTable, send
from resdec_vllm.runtime.state import Size

# Bounds a pass's temporaries: rows times candidates.
POOL_ENTRIES_PER_PASS = 64 * MAX_POOL


class Write(NamedTuple):
    method: str
    picks: Tensor
    in_prompt: bool


class Pass(NamedTuple):
    requests: Tensor  # their places in the batch
    slots: Tensor
    size: Size
    span: slice | None  # the same places, if they follow one another
    constrained: bool


def eager_rows(device: torch.device) -> int:
    """Unfused stages may copy a pass's logits, and a CPU gains if they stay in its cache."""
    return 16 if device.type == "cpu" else 64


def rows_per_pass(candidates: int, most: int) -> int:
    return max(1, min(most, POOL_ENTRIES_PER_PASS // candidates))


def plan_writes(
    method: str, kept: HostIndex, schedule: Schedule, most: int, device: torch.device
) -> Iterator[Write]:
    """`kept` counts each request's newest tokens. Prompts get writes of their own."""
    requests = np.arange(len(kept)).repeat(kept)
    from_end = kept.cumsum()[requests] - np.arange(len(requests))
    picks = np.stack([requests, from_end], axis=1)
    for in_prompt in False, True:
        for part in _pieces(picks[schedule.host_in_prompt[requests] == in_prompt], most):
            yield Write(method, send(part, device), in_prompt)


def plan_passes(
    table: SlotTable, sizes: Sequence[Size], slots: HostIndex, most_rows: int, rows_each: int
) -> Iterator[Pass]:
    kinds, constrained = table.sizes[slots], table.rows[slots, CONSTRAINED] > 0
    for kind, held in sorted(set(zip(kinds.tolist(), constrained.tolist(), strict=True))):
        if kind == STANDARD:
            continue
        most = max(1, rows_per_pass(sizes[kind].candidates, most_rows) // rows_each)
        for part in _pieces(np.flatnonzero((kinds == kind) & (constrained == held)), most):
            on_device = send(np.array([part, slots[part]]), table.on_device.device)
            first, end = int(part[0]), int(part[-1]) + 1
            span = slice(first, end) if end - first == len(part) else None
            yield Pass(on_device[0], on_device[1], sizes[kind], span, held)


def _pieces(array: HostIndex, size: int) -> list[HostIndex]:
    return [array[start : start + size] for start in range(0, len(array), size)]
