"""One ResDec step on the pool, for many rows at once. docs/algorithm.md defines it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from resdec_vllm.runtime.pool import plausible
from resdec_vllm.runtime.stages import stage

_FLOAT32 = torch.finfo(torch.float32)


class RowParams(NamedTuple):
    """Each row's own parameters, as float32 columns of shape [rows, 1]."""

    alpha: Tensor
    log_beta: Tensor
    window: Tensor
    candidates: Tensor

    @classmethod
    def from_table(cls, table: Tensor) -> "RowParams":
        return cls(*table.split(1, dim=1)[: len(cls._fields)])


class Memberships(NamedTuple):
    """Masks [rows, tokens], each within the one before."""

    candidate: Tensor
    pool: Tensor
    plausible: Tensor

    def cut(self, guided: Tensor) -> Tensor:
        """A row with no pool keeps its candidates, so it is no worse off than unguided."""
        kept = self.plausible.where(self.pool.any(dim=1, keepdim=True), self.candidate)
        return guided.where(kept, -math.inf)


class Weighing(NamedTuple):
    """What a step made of the positions before the current one."""

    history: Tensor  # [rows, past], true for those that it used
    twice_jsd: Tensor  # [rows, past - 1], of each one and the next; inf outside the history
    delta: Tensor  # [rows, past], true from the valley on
    weights: Tensor  # [rows, past], summing to 1 over those
    gap: Tensor  # [rows, tokens], `residual - raw[t]`


@stage(2, 3, 2, 1)
def guide_pool(
    current: Tensor, raw: Tensor, recorded: Tensor, table: Tensor
) -> tuple[Tensor, Tensor]:
    """The guided logits of each row's best tokens, and how many past positions went into them.

    current:  [rows, tokens], best first. A row's pool is the first `candidates` finite ones.
    raw:      [rows, positions, tokens], the model's own logits, ending at the current position.
    recorded: [rows, positions], false where a position does not exist.
    table:    [rows, columns], which begin with those of `RowParams`.
    """
    params = RowParams.from_table(table)
    members = memberships(current, params)
    if raw.shape[1] == 1:
        return members.cut(current), current.new_zeros(len(current), dtype=torch.int64)
    weighing = _weigh(raw, recorded, members.pool, params.window)
    shifted = current + params.alpha * weighing.gap
    # Not finite for a pool of one, for a row with no history, and on overflow: no shift.
    return members.cut(shifted.where(shifted.isfinite(), current)), weighing.delta.sum(dim=1)


def has_a_choice(current: Tensor, table: Tensor) -> Tensor:
    """False for a row with one plausible token or none: no shift can change what it draws."""
    return memberships(current, RowParams.from_table(table)).plausible.sum(dim=1) > 1


def weighing_of(current: Tensor, raw: Tensor, recorded: Tensor, table: Tensor) -> Weighing:
    """The inside of `guide_pool`, for rows that have a past."""
    params = RowParams.from_table(table)
    return _weigh(raw, recorded, memberships(current, params).pool, params.window)


def working_bytes(rows: int, positions: int, tokens: int) -> int:
    """No less than the temporaries of `guide_pool`, as a multiple of the size of `raw`."""
    return 14 * rows * positions * tokens * torch.float32.itemsize


def memberships(current: Tensor, params: RowParams) -> Memberships:
    candidate = torch.arange(current.shape[1], device=current.device) < params.candidates
    pool = candidate & current.isfinite()
    return Memberships(candidate, pool, plausible(current, pool, params.log_beta))


def _weigh(raw: Tensor, recorded: Tensor, pool: Tensor, window: Tensor) -> Weighing:
    in_pool = pool[:, None, :]
    raw = raw.where(in_pool, 0.0)
    age = torch.arange(raw.shape[1] - 1, -1, -1, device=raw.device)
    usable = recorded & (age <= window) & raw.abs().amax(dim=2).isfinite()
    # History is the unbroken run of usable positions that ends at the current one.
    history = (age < age.masked_fill(usable, raw.shape[1]).amin(dim=1, keepdim=True))[:, :-1]
    past, now = raw[:, :-1].where(history[:, :, None], 0.0), raw[:, -1:]

    log_p = past.where(in_pool, -math.inf).log_softmax(dim=2)
    p = log_p.exp()
    divergence = _twice_jsd(p[:, :-1], p[:, 1:]).where(history[:, :-1], math.inf)
    delta = history & _from_valley_on(divergence, history)
    # The spec's confidence is a mean over the pool; the pool's size cancels in the weights.
    confidence = -log_p.where(in_pool, 0.0).sum(dim=2).where(delta, 0.0)
    weights = confidence / confidence.sum(dim=1, keepdim=True)
    # Subtracting first keeps the digits that large logits would otherwise lose.
    gap = (weights[:, :, None] * (past - now)).sum(dim=1)
    return Weighing(history, divergence, delta, weights, gap)


def _from_valley_on(divergence: Tensor, history: Tensor) -> Tensor:
    """True from the earlier member of the first least divergent pair, [rows, positions]."""
    positions = history.shape[1]
    if positions == 1:
        return history
    # With no pair in the history this is 0, which keeps a lone position.
    valley = divergence.argmin(dim=1, keepdim=True)
    return torch.arange(positions, device=history.device) >= valley


def _twice_jsd(p: Tensor, q: Tensor) -> Tensor:
    """Twice the Jensen-Shannon divergence over the last dimension.

    The textbook formula is rounding noise in float32 when p is near q, which is where the valley
    lies. Here the two ratios to the mean sum to exactly 2, so their rounding errors cancel.
    """
    high, low = p.maximum(q), p.minimum(q)
    ratio = (2 * high / (p + q).clamp_min(_FLOAT32.tiny)).clamp(1, 2 - _FLOAT32.eps)
    return (high * ratio.log() + low * (2 - ratio).log()).sum(dim=-1)
