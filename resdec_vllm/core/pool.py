"""The pool: an exact top-k whose ties go to the lower token id."""

import math

import torch
from torch import Tensor

BLOCK = 64


def top_tokens(logits: Tensor, count: int) -> Tensor:
    """Ids of each float32 row's `count` highest entries, best first. NaN ranks as +inf.

    The best `count` tokens lie in the best `count` blocks, so only those blocks are ranked.
    """
    rows, vocab = logits.shape
    device = logits.device
    blocks = vocab // BLOCK
    if blocks <= count:
        return _rank(logits, torch.arange(vocab, device=device), min(count, vocab))

    covered = blocks * BLOCK
    blocked = logits[:, :covered].unflatten(1, (blocks, BLOCK))
    best_blocks = _rank(blocked.amax(dim=2), torch.arange(blocks, device=device), count)
    values = blocked[torch.arange(rows, device=device)[:, None], best_blocks].flatten(1)
    ids = (best_blocks[:, :, None] * BLOCK + torch.arange(BLOCK, device=device)).flatten(1)
    if covered < vocab:
        values = torch.cat([values, logits[:, covered:]], dim=1)
        ids = torch.cat([ids, torch.arange(covered, vocab, device=device).expand(rows, -1)], dim=1)
    return ids.gather(1, _rank(values, ids, count))


def working_bytes(rows: int, vocab: int, count: int) -> int:
    """No less than the temporaries of `top_tokens`."""
    # Ranking an entry takes a copy and a key. One gathered from a block has a value and an id too.
    if vocab // BLOCK <= count:
        return (rows * 16 + 8) * (vocab + count)
    return rows * (count + 2) * BLOCK * 28


def _rank(values: Tensor, ids: Tensor, count: int) -> Tensor:
    """Columns of the highest values. `topk` orders ties as it likes, so it gets keys with none."""
    # Adding zero turns -0.0 into 0.0, which it must tie with.
    canonical = values.nan_to_num(math.inf, math.inf, -math.inf).add_(0.0)
    bits = canonical.view(torch.int32)
    # A negative float's bits grow as it falls; flipping them makes integer order float order.
    bits ^= (bits >> 31).bitwise_and_(0x7FFFFFFF)
    keys = bits.long().bitwise_left_shift_(32).sub_(ids)
    return keys.topk(count, dim=1).indices
