"""The host's share of a step: which tokens to keep, and which requests to guide together."""

from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from resdec_vllm.core.history.ring import History
from resdec_vllm.core.params import MAX_CANDIDATES, MAX_WINDOW, GroundedParams, Params
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import HostIndex, SlotTable, send

# A request is worked at the first size that holds it, whatever its batch mates ask for.
# Positions come in groups of the default window and the current one.
POSITION_GROUP = Params.window + 1
POSITIONS = tuple(range(POSITION_GROUP, MAX_WINDOW + 1 + POSITION_GROUP, POSITION_GROUP))
CANDIDATES = (32, Params.candidates, 256, MAX_CANDIDATES)
# Bounds a pass's temporaries: rows times candidates.
POOL_ENTRIES_PER_PASS = 64 * MAX_CANDIDATES


class Size(NamedTuple):
    positions: int
    candidates: int
    grounded: bool = False


GROUNDED = Size(0, GroundedParams.candidates, grounded=True)
SIZES = [*(Size(*each) for each in product(POSITIONS, CANDIDATES)), GROUNDED]


def plain_rows(device: torch.device) -> int:
    """Unfused stages may copy a pass's logits, and a CPU gains if they stay in its cache."""
    return 16 if device.type == "cpu" else 64


def rows_per_pass(candidates: int, most: int) -> int:
    return max(1, min(most, POOL_ENTRIES_PER_PASS // candidates))


def sizes_up_to(window: int, grounded: bool) -> list[Size]:
    sizes = [size for size in SIZES if size.positions - POSITION_GROUP <= window]
    return [size for size in sizes if grounded or not size.grounded]


class Write(NamedTuple):
    picks: Tensor  # [tokens, 2]: a request's place in the batch, and a token's from its end
    in_prompt: bool
    grounded: bool


class Pass(NamedTuple):
    requests: Tensor  # their places in the batch
    slots: Tensor
    size: Size
    span: slice | None  # the same places, if they follow one another
    constrained: bool


def plan_writes(table: SlotTable, history: History, schedule: Schedule) -> list[Write]:
    """The tokens that opted-in requests can still read. Prompts get writes of their own."""
    lengths, in_prompt = schedule.host_lengths, schedule.host_in_prompt
    windows = table.windows(schedule.host_slots)
    kept = np.minimum(lengths, windows + history.rows_per_request) * (windows > 0)
    writes = _writes(kept, in_prompt, history.tokens_per_write, history.device, grounded=False)
    if (grounded := table.prompt_lengths(schedule.host_slots) > 0).any():
        # `Grounder.begin` has noted a prompt, and a prompt's step has no drafts but padding.
        kept = lengths * (grounded & ~in_prompt)
        writes += _writes(kept, in_prompt, int(lengths.sum()), history.device, grounded=True)
    return writes


def _writes(
    kept: HostIndex, in_prompt: NDArray[np.bool_], most: int, device: torch.device, grounded: bool
) -> list[Write]:
    requests = np.arange(len(kept)).repeat(kept)
    from_end = kept.cumsum()[requests] - np.arange(len(requests))
    picks = np.stack([requests, from_end], axis=1)
    return [
        Write(send(part, device), prompt, grounded)
        for prompt in (False, True)
        for part in _pieces(picks[in_prompt[requests] == prompt], most)
    ]


def plan_passes(
    table: SlotTable, slots: HostIndex, most_rows: int, rows_per_request: int
) -> list[Pass]:
    candidates = table.candidates(slots)
    [requests] = candidates.nonzero()
    windows = table.windows(slots[requests])
    kinds = windows // POSITION_GROUP * len(CANDIDATES)
    kinds += np.searchsorted(CANDIDATES, candidates[requests])
    kinds[windows == 0] = SIZES.index(GROUNDED)
    constrained, device = table.constrained(slots[requests]), table.on_device.device
    passes = []
    for kind, held in sorted(set(zip(kinds.tolist(), constrained.tolist(), strict=True))):
        most = max(1, rows_per_pass(SIZES[kind].candidates, most_rows) // rows_per_request)
        for part in _pieces(requests[(kinds == kind) & (constrained == held)], most):
            on_device = send(np.array([part, slots[part]]), device)
            first, end = int(part[0]), int(part[-1]) + 1
            span = slice(first, end) if end - first == len(part) else None
            passes.append(Pass(on_device[0], on_device[1], SIZES[kind], span, held))
    return passes


def _pieces(array: HostIndex, size: int) -> list[HostIndex]:
    return [array[start : start + size] for start in range(0, len(array), size)]
