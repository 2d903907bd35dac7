"""One grounded step on the pool, for many rows at once. docs/algorithm.md defines it."""

import math
from typing import NamedTuple

from torch import Tensor

from resdec_vllm.core.grounding.words import CAPITAL, LETTERS, OTHER, PAUSE, WORD
from resdec_vllm.core.params import RowParams
from resdec_vllm.core.step import memberships

RECALLED = 512  # the answer's last tokens, which count as said
QUOTABLE = 4096  # the prompt's last tokens, from which copying is left alone


class Facts(NamedTuple):
    """What is known of each token in the pool, [rows, tokens]."""

    is_word: Tensor  # false throughout a row that is to stay as it is
    evidence: Tensor
    is_new: Tensor


class Context(NamedTuple):
    """Token ids, where -1 is none."""

    prompt: Tensor  # [rows, any], its quotable tokens
    said: Tensor  # [rows, any], the recalled tokens in any order
    last_two: Tensor  # [rows, 2], of the answer


def facts_of(ids: Tensor, evidence: Tensor, context: Context, kinds: Tensor) -> Facts:
    """Words move only in running prose, and only if one of them leads and is not being copied.

    So digits, punctuation, the end of an answer, and what follows a colon, a quote or a list's
    number all stay as they are. So do the first two tokens, which settle what the answer is about.
    """
    prompt, said, last_two = context
    ids = ids.int()
    # A padding draft's id may lie outside the vocabulary.
    before, last = kinds[last_two.clamp(0, len(kinds) - 1)].split(1, dim=1)
    in_prose = (last >= LETTERS) | ((last == PAUSE) & (before != OTHER))
    follows = (prompt[:, :-2] == last_two[:, :1]) & (prompt[:, 1:-1] == last_two[:, 1:])
    is_copying = (follows & (prompt[:, 2:] == ids[:, :1])).any(dim=1, keepdim=True)
    theirs = kinds[ids]
    moves = (last_two[:, :1] >= 0) & in_prose & ~is_copying & (theirs[:, :1] == WORD)
    is_new = (ids[:, :, None] != said[:, None]).all(dim=2)
    return Facts(moves & (theirs >= CAPITAL), evidence.float(), is_new)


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
    """No less than the temporaries of a step: each token against each said one, and the rest."""
    return rows * (RECALLED * (2 * tokens + 40) + QUOTABLE * 12)
