"""Triton kernels for the two stages that Inductor cannot fuse on a GPU.

Every size but the number of rows is a constant, so no batch makes Triton compile again.
"""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from resdec_vllm.core import heads, pool
from resdec_vllm.core.params import MAX_CANDIDATES

_KEYS_PER_CHUNK = 4096
_TOKENS_PER_TILE = 32
_SMALLEST_DOT = 16
_TILE_BYTES = 256  # of each weight row


def smallest(keys: Tensor, count: int) -> Tensor:
    rows, length = keys.shape
    count = min(count, length)
    if not 1 < count <= MAX_CANDIDATES:
        return pool.smallest(keys, count)
    best = keys.new_empty(rows, count)
    kept = triton.next_power_of_2(count)
    chunk = max(2 * kept, min(triton.next_power_of_2(length), _KEYS_PER_CHUNK))
    _smallest[(rows,)](keys, best, length, count, kept, chunk, num_warps=16)
    return best


@triton.jit
def _smallest(
    keys: tl.tensor,
    best: tl.tensor,
    LENGTH: tl.constexpr,
    COUNT: tl.constexpr,
    KEPT: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    # Negated, because `topk` finds the largest. No key is as large as the padding.
    padding: tl.constexpr = 2**63 - 1
    top = tl.full((KEPT,), -padding, tl.int64)
    for start in range(0, LENGTH, CHUNK):
        columns = start + tl.arange(0, CHUNK)
        chunk = tl.load(keys + row * LENGTH + columns, columns < LENGTH, padding)
        top = tl.topk(tl.interleave(top, tl.topk(-chunk, KEPT)), KEPT)
    ranks = tl.arange(0, KEPT)
    tl.store(best + row * COUNT + ranks, -top, ranks < COUNT)


def gather_dot(
    weight: Tensor,
    bias: Tensor | None,
    states: Tensor,
    cells: Tensor,
    ids: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    (rows, positions), tokens = cells.shape, ids.shape[1]
    logits = ids.new_empty(rows, positions, tokens, dtype=torch.float32)
    _gather_dot[(triton.cdiv(tokens, _TOKENS_PER_TILE), rows)](
        *(weight, bias, states, cells, ids, logits),
        HIDDEN=weight.shape[1],
        POSITIONS=positions,
        TOKENS=tokens,
        ROUND=dtype != torch.float32,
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
    ROUND: tl.constexpr,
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
    if ROUND:
        sums = sums.to(weight.dtype.element_ty).to(tl.float32)
    places = (row * POSITIONS + positions[:, None]) * TOKENS + tokens[None, :]
    tl.store(logits + places, sums, is_position[:, None] & is_token[None, :])


STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {
    pool.smallest: smallest,
    heads.gather_dot: gather_dot,
}
