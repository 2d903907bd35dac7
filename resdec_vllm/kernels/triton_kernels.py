"""Triton kernels for the two stages that Inductor cannot fuse on a GPU.

Every size but the number of rows is a constant, so no batch makes Triton compile again.
"""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from resdec_vllm.runtime import heads, pool
from resdec_vllm.runtime.limits import MAX_POOL

_KEYS_PER_CHUNK = 1024
_TOKENS_PER_TILE = 32
_SMALLEST_DOT = 16
_TILE_BYTES = 256  # of each weight row


def smallest(keys: Tensor, count: int) -> Tensor:
    rows, length = keys.shape
    count = min(count, length)
    if not 1 < count <= MAX_POOL:
        return pool.smallest(keys, count)
    room = 2 * triton.next_power_of_2(count)
    shortlist, best = keys.new_empty(rows, room), keys.new_empty(rows, count)
    _smallest[(rows,)](keys, shortlist, best, length, count, room, _KEYS_PER_CHUNK, num_warps=8)
    return best


@triton.jit
def _smallest(
    keys: tl.tensor,
    shortlist: tl.tensor,
    best: tl.tensor,
    LENGTH: tl.constexpr,
    COUNT: tl.constexpr,
    ROOM: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """Bisects for a bound that between COUNT and ROOM keys pass, and sorts only those."""
    row = tl.program_id(0).to(tl.int64)
    keys += row * LENGTH
    shortlist += row * ROOM
    padding: tl.constexpr = 2**63 - 1  # above every key and every bound
    low, high = tl.full((), -padding, tl.int64), tl.full((), padding - 1, tl.int64)
    passing = tl.full((), LENGTH, tl.int32)
    if LENGTH > ROOM:  # Triton 3.6 cannot compile a loop that is never entered.
        while (passing > ROOM) & (low + 1 < high):
            middle = (low & high) + ((low ^ high) >> 1)  # their mean, with no overflow
            counts = tl.zeros((CHUNK,), tl.int32)
            for start in tl.static_range(0, LENGTH, CHUNK):
                columns = start + tl.arange(0, CHUNK)
                some = tl.load(keys + columns, columns < LENGTH, padding)
                counts += (some <= middle).to(tl.int32)
            count = tl.sum(counts)
            low = tl.where(count < COUNT, middle, low)
            high = tl.where(count < COUNT, high, middle)
            passing = tl.where(count < COUNT, passing, count)

    listed = tl.zeros((), tl.int32)
    for offset in range(0, LENGTH, CHUNK):
        places = offset + tl.arange(0, CHUNK)
        chunk = tl.load(keys + places, places < LENGTH, padding)
        passes = (chunk <= high).to(tl.int32)
        spots = listed + tl.cumsum(passes) - 1
        tl.store(shortlist + spots, chunk, (passes == 1) & (spots < ROOM))
        listed += tl.sum(passes)
    tl.debug_barrier()  # Each thread goes on to read what others wrote.
    ranks = tl.arange(0, ROOM)
    ordered = tl.sort(tl.load(shortlist + ranks, ranks < listed, padding))
    tl.store(best + row * COUNT + ranks, ordered, ranks < COUNT)


def gather_dot(
    weight: Tensor,
    bias: Tensor | None,
    states: Tensor,
    cells: Tensor,
    ids: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    (rows, positions), tokens = cells.shape, ids.shape[1]
    logits = ids.new_empty(rows, positions, tokens, dtype=dtype)
    _gather_dot[(triton.cdiv(tokens, _TOKENS_PER_TILE), rows)](
        *(weight, bias, states, cells, ids, logits),
        HIDDEN=weight.shape[1],
        POSITIONS=positions,
        TOKENS=tokens,
        TILE_POSITIONS=max(_SMALLEST_DOT, triton.next_power_of_2(positions)),
        TILE_TOKENS=_TOKENS_PER_TILE,
        TILE_HIDDEN=_TILE_BYTES // weight.itemsize,
        num_stages=4,
    )
    return logits


@triton.jit
def _gather_dot(
    weight: tl.tensor,
    bias: tl.tensor | None,
    states: tl.tensor,
    cells: tl.tensor,
    ids: tl.tensor,
    logits: tl.tensor,
    HIDDEN: tl.constexpr,
    POSITIONS: tl.constexpr,
    TOKENS: tl.constexpr,
    TILE_POSITIONS: tl.constexpr,
    TILE_TOKENS: tl.constexpr,
    TILE_HIDDEN: tl.constexpr,
) -> None:
    row = tl.program_id(1).to(tl.int64)
    tokens = tl.program_id(0) * TILE_TOKENS + tl.arange(0, TILE_TOKENS)
    positions = tl.arange(0, TILE_POSITIONS)
    is_token, is_position = tokens < TOKENS, positions < POSITIONS
    their_ids = tl.load(ids + row * TOKENS + tokens, is_token, 0)
    their_cells = tl.load(cells + row * POSITIONS + positions, is_position, 0)

    sums = tl.zeros((TILE_POSITIONS, TILE_TOKENS), tl.float32)
    for start in range(0, HIDDEN, TILE_HIDDEN):
        columns = start + tl.arange(0, TILE_HIDDEN)
        left = tl.load(
            states + their_cells[:, None] * HIDDEN + columns[None, :],
            is_position[:, None] & (columns[None, :] < HIDDEN),
            0,
        )
        right = tl.load(
            weight + their_ids[None, :] * HIDDEN + columns[:, None], columns[:, None] < HIDDEN, 0
        )
        sums = tl.dot(left, right, sums, input_precision="ieee")

    if bias is not None:
        sums += tl.load(bias + their_ids).to(tl.float32)[None, :]
    places = (row * POSITIONS + positions[:, None]) * TOKENS + tokens[None, :]
    tl.store(logits + places, sums, is_position[:, None] & is_token[None, :])


STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {
    pool.smallest: smallest,
    heads.gather_dot: gather_dot,
}
