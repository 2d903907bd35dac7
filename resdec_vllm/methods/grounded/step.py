"""One grounded step on the pool, for many rows at once. docs/algorithm.md defines it."""

from typing import NamedTuple

import torch
from torch import Tensor

from resdec_vllm.runtime import pool, trade, vocabulary
from resdec_vllm.runtime.vocabulary import has

# The longest answer that is remembered. Past it a stop could be missed, so nothing moves.
LONGEST = 512


class Answer(NamedTuple):
    """Each row's answer so far."""

    tokens: Tensor  # [rows, any], from its start; whatever lies past `length` is ignored
    length: Tensor  # [rows, 1]
    is_constrained: Tensor  # [rows, 1]


class Facts(NamedTuple):
    """What is known of each token in the pool, [rows, tokens]."""

    movable: Tensor
    evidence: Tensor
    is_new: Tensor


def facts_of(
    ids: Tensor, evidence: Tensor, in_prompt: Tensor, answer: Answer, flags: Tensor
) -> Facts:
    """Words move only while the answer is a plain English description of the picture."""
    tokens, length, is_constrained = answer
    place = torch.arange(tokens.shape[1], device=ids.device)
    tokens = tokens.where(place < length, -1)
    # A padding draft's id may lie outside the vocabulary.
    said = flags[tokens.clamp(0, len(flags) - 1)].where(place < length, 0)
    describes = has(said[:, :-1], vocabulary.DETERMINER) & has(said[:, 1:], vocabulary.PICTURE)
    stops = has(said, vocabulary.STOP) | (has(said, vocabulary.JSON) & ~is_constrained)
    is_open = describes.any(1, keepdim=True) & ~stops.any(1, keepdim=True) & (length <= LONGEST)

    back = 2 - torch.arange(2, device=ids.device)
    before, last = said.gather(1, (length - back).clamp(0, len(place) - 1)).split(1, dim=1)
    # Not after "Dr.", a list's number or a colon.
    ends_sentence = has(before, vocabulary.BEFORE_WORD | vocabulary.BEFORE_OPENER)
    ends_sentence &= ~has(before, vocabulary.OPENER) & has(last, vocabulary.BEFORE_OPENER)
    theirs = flags[ids]
    fits = has(last, vocabulary.BEFORE_WORD) & has(theirs, vocabulary.WORD)
    fits |= ends_sentence & has(theirs, vocabulary.OPENER)
    is_new = (ids.int()[:, :, None] != tokens[:, None]).all(dim=2)
    return Facts(is_open & fits & ~in_prompt, evidence.float(), is_new)


def ground_pool(current: Tensor, facts: Facts, table: Tensor) -> Tensor:
    """The guided logits of each row's best tokens, [rows, tokens]."""
    alpha, log_beta, novelty, *_ = table.split(1, dim=1)
    scores = current + alpha * facts.evidence + novelty * facts.is_new
    plausible = pool.plausible(current, current.isfinite(), log_beta)
    return trade.trade(current, scores, facts.movable & plausible)


def working_bytes(rows: int, tokens: int) -> int:
    """No less than the temporaries of a step: each token against each said one, and the rest."""
    return rows * LONGEST * (2 * tokens + 40) + trade.working_bytes(rows)
