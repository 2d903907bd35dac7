"""One grounded step on the pool, for many rows at once. docs/algorithm.md defines it."""

import math
from typing import NamedTuple

from torch import Tensor

from resdec_vllm.core.grounding.words import CAPITAL, LETTERS, OTHER, PAUSE, WORD
from resdec_vllm.core.params import RowParams
from resdec_vllm.core.step import memberships

RECALLED = 512  # the answer's last tokens, which count as said


class Facts(NamedTuple):
    """What is known of each token in the pool, [rows, tokens]."""

    is_word: Tensor  # false throughout a row that is to stay as it is
    evidence: Tensor
    is_new: Tensor


def facts_of(ids: Tensor, evidence: Tensor, said: Tensor, last_two: Tensor, kinds: Tensor) -> Facts:
    """`said` [rows, any] has the recalled tokens in any order. In it and `last_two`, -1 is none.

    Words move only in running prose, and only if one of them leads. So digits, punctuation, the end
    of an answer, and what follows a colon, a quote or a list's number all stay as they are.
    """
    # A padding draft's id may lie outside the vocabulary.
    context = kinds[last_two.clamp(0, len(kinds) - 1)].where(last_two >= 0, OTHER)
    before, last = context.split(1, dim=1)
    in_prose = (last >= LETTERS) | ((last == PAUSE) & (before != OTHER))
    theirs = kinds[ids]
    is_word = in_prose & (theirs[:, :1] == WORD) & (theirs >= CAPITAL)
    return Facts(is_word, evidence.float(), (ids.int()[:, :, None] != said[:, None]).all(dim=2))


def ground_pool(current: Tensor, facts: Facts, table: Tensor) -> Tensor:
    """The guided logits of each row's best tokens, [rows, tokens], as `guide_pool` has them."""
    params = RowParams.from_table(table)
    members = memberships(current, params)
    words = members.head & facts.is_word
    scores = current + params.alpha * facts.evidence + params.novelty * facts.is_new
    scores = scores.where(words, -math.inf)
    # The winner takes the best word's logit, so words gain nothing on other tokens.
    shifted = scores - scores.amax(dim=1, keepdim=True) + current[:, :1]
    # Else a token that ties with the best could overtake the winner by its lower id.
    words_lead = words[:, :1] & (words | (current < current[:, :1])).all(dim=1, keepdim=True)
    return members.cut(shifted.where(words & words_lead, current))


def working_bytes(rows: int, tokens: int) -> int:
    """No less than the temporaries of a step: each token against each said one, and their ages."""
    return rows * RECALLED * (2 * tokens + 40)
