"""ResDec on logit rows that the caller already has."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from resdec_vllm.core.params import MIN_CANDIDATES, Params
from resdec_vllm.core.pool import top_keys, unpack
from resdec_vllm.core.step import guide_pool


class Step(NamedTuple):
    """One step on each row's pool. The middle four are the arguments of `guide_pool`."""

    ids: Tensor
    current: Tensor
    raw: Tensor
    recorded: Tensor
    table: Tensor
    guided: Tensor

    def whole_rows(self, vocab: int) -> Tensor:
        rows = self.guided.new_full((len(self.ids), vocab), -math.inf)
        return rows.scatter_(1, self.ids, self.guided)


def take_step(
    rows: Tensor, look_up: Callable[[Tensor], Tensor], recorded: Tensor, params: Params
) -> Step:
    """`look_up` gives the raw logits [rows, positions, tokens] of ids [rows, tokens]."""
    ids, current = unpack(top_keys(rows, None, params.candidates))
    raw = look_up(ids).float()
    table = raw.new_tensor([params.as_row()])
    guided, _ = guide_pool(current, raw, recorded, table)
    return Step(ids, current, raw, recorded, table, guided)


@torch.no_grad()
def guide_logits(
    logits: Tensor,
    *,
    alpha: float = Params.alpha,
    beta: float = Params.beta,
    window: int = Params.window,
    candidates: int = Params.candidates,
) -> Tensor:
    """Guide the last of a sequence's raw logit rows by the ones before it.

    Takes `[..., T, V]` and returns `[..., V]` in float32, with `-inf` for every token outside
    the head. `logits` is left as it is. This is the step that the server runs.
    """
    params = Params(alpha, beta, window, candidates)
    if not isinstance(logits, Tensor) or not logits.is_floating_point():
        found = logits.dtype if isinstance(logits, Tensor) else type(logits).__name__
        raise TypeError(f"logits must be a floating-point torch.Tensor, got {found}")
    if logits.ndim < 2 or 0 in logits.shape[-2:]:
        raise ValueError(
            f"logits must have shape [..., T, V] with T and V at least 1, got {list(logits.shape)}"
        )
    *batch, length, vocab = logits.shape
    params = replace(
        params, window=min(window, length), candidates=min(candidates, max(vocab, MIN_CANDIDATES))
    )

    recent = logits[..., -params.window - 1 :, :]
    last = recent[..., -1, :].reshape(-1, vocab)

    def look_up(ids: Tensor) -> Tensor:
        index = ids.view(*batch, 1, ids.shape[1]).expand(*recent.shape[:-1], -1)
        return recent.gather(-1, index).reshape(-1, *index.shape[-2:])

    recorded = last.new_ones(len(last), recent.shape[-2], dtype=torch.bool)
    return take_step(last, look_up, recorded, params).whole_rows(vocab).view(*batch, vocab)
