"""ResDec on logit rows that the caller already has."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from resdec_vllm.core.params import MIN_CANDIDATES, Params
from resdec_vllm.core.pool import top_keys, unpack
from resdec_vllm.core.step import guide_pool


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
    ids, current = unpack(top_keys(last, None, params.candidates))
    index = ids.view(*batch, 1, ids.shape[1]).expand(*recent.shape[:-1], -1)
    raw = recent.gather(-1, index).reshape(-1, *index.shape[-2:]).float()
    recorded = raw.new_ones(raw.shape[:2], dtype=torch.bool)
    guided = guide_pool(current, raw, recorded, raw.new_tensor([params.as_row()]))
    return guided.new_full(last.shape, -math.inf).scatter_(1, ids, guided).view(*batch, vocab)
