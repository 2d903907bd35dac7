"""The grounded method as a logits processor."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from resdec_vllm.core.grounding.step import (
    QUOTABLE,
    RECALLED,
    Context,
    Facts,
    facts_of,
    ground_pool,
)
from resdec_vllm.core.params import GroundedParams
from resdec_vllm.core.pool import top_keys, unpack
from resdec_vllm.generation.sight import Sight


class GroundedStep(NamedTuple):
    """One step on each row's pool."""

    ids: Tensor
    current: Tensor
    facts: Facts
    guided: Tensor


class GroundedGuide:
    """Serves one call of `generate`. `kinds_of` takes the vocabulary's size, as `token_kinds`."""

    def __init__(
        self,
        params: GroundedParams,
        sight: Sight,
        kinds_of: Callable[[int], Tensor],
        observe: Callable[[GroundedStep], None] | None = None,
    ) -> None:
        self._params, self._sight, self._kinds_of, self._observe = params, sight, kinds_of, observe
        self._kinds = torch.empty(0)
        self._prompt_length: int | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self._prompt_length is None:
            self._prompt_length = input_ids.shape[1]
            self._kinds = self._kinds_of(scores.shape[1]).to(scores.device)
        said = pad(input_ids[:, self._prompt_length :], (2, 0), value=-1)[:, -RECALLED:]
        ids, current = unpack(top_keys(scores, None, self._params.candidates))
        evidence = self._sight.evidence
        # Sampling several answers repeats each prompt.
        rows = torch.arange(len(scores)) * len(evidence) // len(scores)
        theirs = evidence[rows[:, None], ids.to(evidence.device)].to(scores.device)
        prompt = input_ids[:, : self._prompt_length][:, -QUOTABLE:]
        facts = facts_of(ids, theirs, Context(prompt, said, said[:, -2:]), self._kinds)
        guided = ground_pool(current, facts, current.new_tensor([self._params.as_row()]))
        if self._observe:
            self._observe(GroundedStep(ids, current, facts, guided))
        whole = torch.full_like(scores, -math.inf).scatter_(1, ids, guided)
        return whole.where(self._sight.has_image[rows, None].to(scores.device), scores)
