"""Letting some tokens trade logits, which leaves every other token its probability."""

import torch
from torch import Tensor

from resdec_vllm.runtime.limits import MAX_TRADED
from resdec_vllm.runtime.stages import stage
from resdec_vllm.runtime.vocabulary import WORD, has


def trade(current: Tensor, scores: Tensor, movable: Tensor) -> Tensor:
    """Deal the movable tokens' logits out again, in the order of their scores.

    All are [rows, tokens], with `current` best first. A row trades only if its best token is
    movable, and so is any that ties with it, which could else win by its lower id.
    """
    leads = (movable | (current < current[:, :1])).all(dim=1, keepdim=True)
    movable = movable & leads
    place = torch.arange(current.shape[1], device=current.device)
    earlier = place < place[:, None]
    own, other = scores[:, :, None], scores[:, None]
    rank = (movable[:, None] & ((other > own) | ((other == own) & earlier))).sum(dim=2)
    seat = (movable[:, None] & earlier).sum(dim=2).where(movable, -1)
    dealt = current[:, None].where(seat[:, None] == rank[:, :, None], 0.0).sum(dim=2)
    return dealt.where(movable, current)


@stage(1, 1, 1, 1, 0, 0)
def within_free_strings(
    logits: Tensor, rows: Tensor, ids: Tensor, guided: Tensor, flags: Tensor, probes: Tensor
) -> Tensor:
    """What is left of a method's `guided` logits of `ids` under an output constraint.

    The grammar's mask is in `logits`, and shows whether a row is inside a free JSON string that is
    no key. The last two arguments are a `Vocabulary`.
    """
    allowed = logits[rows[:, None], probes].isfinite()
    is_free = ~allowed[:, :1] & allowed[:, 1:].all(dim=1, keepdim=True)
    movable = is_free & has(flags[ids], WORD) & guided.isfinite()
    return trade(logits[rows[:, None], ids], guided, movable)


@stage(1, 1, 1, 1, changes=0)
def put(logits: Tensor, rows: Tensor, ids: Tensor, traded: Tensor) -> None:
    logits.index_put_((rows[:, None], ids), traded)


def working_bytes(rows: int) -> int:
    """No less than the temporaries of a trade."""
    return rows * MAX_TRADED**2 * 16
