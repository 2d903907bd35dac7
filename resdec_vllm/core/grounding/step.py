"""One grounded step on the pool, for many rows at once. docs/algorithm.md defines it."""

import math
from typing import NamedTuple

from torch import Tensor

from resdec_vllm.core.grounding.words import OTHER, WORD
from resdec_vllm.core.params import RowParams
from resdec_vllm.core.step import memberships

OPENING = 8  # the answer's first tokens, which are read and never changed
RECALLED = 512  # the answer's last tokens, which count as said


class Facts(NamedTuple):
    """What is known of each token in the pool, [rows, tokens]."""

    movable: Tensor
    evidence: Tensor
    unsaid: Tensor


def movable_words(
    current: Tensor, kinds: Tensor, previous_kind: Tensor, answered: Tensor, table: Tensor
) -> Tensor:
    """The tokens that may trade places: the head's words, in running prose, if one leads.

    So digits, punctuation, the end of an answer and what follows a colon or a quote stay as they
    are. `previous_kind` and `answered`, the answer's length so far, are [rows, 1].
    """
    words = memberships(current, RowParams.from_table(table)).head & (kinds == WORD)
    has_rivals = words[:, :1] & (words.sum(dim=1, keepdim=True) > 1)
    return words & has_rivals & (previous_kind != OTHER) & (answered >= OPENING)


def ground_pool(
    current: Tensor, raw: Tensor, movable: Tensor, evidence: Tensor, unsaid: Tensor, table: Tensor
) -> Tensor:
    """The guided logits of each row's best tokens, [rows, tokens].

    `raw` [rows, positions, tokens] begins with the model's own logits over the opening.
    """
    params = RowParams.from_table(table)
    support = evidence + opening_support(raw)
    scores = (current + params.alpha * support + params.novelty * unsaid).where(movable, -math.inf)
    # The winner takes the best word's logit, so words gain nothing on other tokens.
    shifted = scores - scores.amax(dim=1, keepdim=True) + current[:, :1]
    is_sound = (shifted.isfinite() == movable).all(dim=1, keepdim=True)
    return memberships(current, params).cut(shifted.where(movable & is_sound, current))


def opening_support(raw: Tensor) -> Tensor:
    return raw[:, :OPENING].mean(dim=1)
