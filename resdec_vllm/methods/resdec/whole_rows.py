"""ResDec on logit rows that the caller already has."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from resdec_vllm.methods.resdec import ResDec
from resdec_vllm.methods.resdec.step import guide_pool
from resdec_vllm.runtime.pool import top_keys, unpack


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
    rows: Tensor, look_up: Callable[[Tensor], Tensor], recorded: Tensor, params: ResDec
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
    alpha: float = ResDec.alpha,
    beta: float = ResDec.beta,
    window: int = ResDec.window,
    candidates: int = ResDec.candidates,
) -> Tensor:
    """Guide the last of a sequence's raw logit rows by the ones before it.

    Takes `[..., T, V]` and returns `[..., V]` in float32, with `-inf` for every token that is
    not plausible. `logits` is left as it is. This is the step that the server runs.
    """
    given = {"alpha": alpha, "beta": beta, "window": window, "candidates": candidates}
    for name, parameter in ResDec.parameters().items():
        accepted = parameter.accepted
        if parameter.is_integer:  # their maximum is only what a server reserves memory for
            accepted = f"an integer of at least {parameter.minimum}"
            parameter = parameter._replace(maximum=math.inf)  # type: ignore[arg-type]
        if not parameter.accepts(given[name]):
            raise ValueError(f"{name} must be {accepted}, got {given[name]!r}")
    if not isinstance(logits, Tensor) or not logits.is_floating_point():
        found = logits.dtype if isinstance(logits, Tensor) else type(logits).__name__
        raise TypeError(f"logits must be a floating-point torch.Tensor, got {found}")
    if logits.ndim < 2 or 0 in logits.shape[-2:]:
        raise ValueError(
            f"logits must have shape [..., T, V] with T and V at least 1, got {list(logits.shape)}"
        )
    *batch, length, vocab = logits.shape
    params = ResDec.of(
        given | {"window": min(window, length), "candidates": min(candidates, vocab)}
    )

    recent = logits[..., -params.window - 1 :, :]
    last = recent[..., -1, :].reshape(-1, vocab)

    def look_up(ids: Tensor) -> Tensor:
        index = ids.view(*batch, 1, ids.shape[1]).expand(*recent.shape[:-1], -1)
        return recent.gather(-1, index).reshape(-1, *index.shape[-2:])

    recorded = last.new_ones(len(last), recent.shape[-2], dtype=torch.bool)
    return take_step(last, look_up, recorded, params).whole_rows(vocab).view(*batch, vocab)
