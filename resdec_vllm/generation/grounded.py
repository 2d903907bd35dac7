"""The grounded method as a logits processor."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from resdec_vllm.core.grounding.step import LONGEST, Answer, Facts, facts_of, ground_pool
from resdec_vllm.core.params import GroundedParams
from resdec_vllm.core.pool import top_keys, unpack
from resdec_vllm.generation.scope import Scope
from resdec_vllm.generation.sight import Sight


class GroundedStep(NamedTuple):
    """One step on each row's pool."""

    ids: Tensor
    current: Tensor
    facts: Facts
    guided: Tensor


class GroundedGuide:
    """Serves one call of `generate`."""

    def __init__(
        self,
        params: GroundedParams,
        scope: Scope,
        sight: Sight,
        observe: Callable[[GroundedStep], None] | None = None,
    ) -> None:
        self._params, self._scope, self._sight, self._observe = params, scope, sight, observe
        self._prompt_length: int | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self._prompt_length is None:
            self._prompt_length = input_ids.shape[1]
            self._set_up(input_ids, scores)
        self._scope.begin_step(input_ids, scores)
        said = input_ids[:, self._prompt_length :]
        length = said.new_full((len(said), 1), said.shape[1])
        answer = Answer(pad(said[:, :LONGEST], (0, 1)), length, self._scope.is_constrained)
        ids, current = unpack(top_keys(scores, None, self._params.candidates))
        known = self._evidence.gather(1, ids), self._in_prompt.gather(1, ids)
        facts = facts_of(ids, *known, answer, self._scope.vocabulary(scores).flags)
        guided = ground_pool(current, facts, self._table)
        if self._observe:
            self._observe(GroundedStep(ids, current, facts, guided))
        return self._scope.limit(scores, scores.scatter(1, ids, guided.to(scores)))

    def _set_up(self, prompts: Tensor, scores: Tensor) -> None:
        evidence, vocab = self._sight.evidence, scores.shape[1]
        # Sampling several answers repeats each prompt.
        self._evidence = evidence.to(scores.device).repeat_interleave(
            len(scores) // len(evidence), 0
        )
        # An image's placeholder may lie outside the vocabulary, and then marks a spare column.
        columns = prompts.where((prompts >= 0) & (prompts < vocab), vocab)
        nothing = scores.new_zeros(len(scores), vocab + 1, dtype=torch.bool)
        self._in_prompt = nothing.scatter_(1, columns, True)
        self._table = scores.new_tensor([self._params.as_row()], dtype=torch.float32)
