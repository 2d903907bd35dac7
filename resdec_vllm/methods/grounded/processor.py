"""The grounded method as a logits processor."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from resdec_vllm.methods.grounded import Grounded
from resdec_vllm.methods.grounded.evidence import FLOOR, raise_evidence
from resdec_vllm.methods.grounded.step import LONGEST, Answer, Facts, facts_of, ground_pool
from resdec_vllm.runtime.generate_call import Call
from resdec_vllm.runtime.pool import top_keys, unpack


class Step(NamedTuple):
    """One step on each row's pool."""

    ids: Tensor
    current: Tensor
    facts: Facts
    guided: Tensor


class Processor:
    def __init__(self, params: Grounded, call: Call) -> None:
        self._params, self._call, self._scope = params, call, call.scope
        self._prompt_length: int | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self._prompt_length is None:
            self._prompt_length = input_ids.shape[1]
            self._set_up(input_ids, scores)
        said = input_ids[:, self._prompt_length :]
        length = said.new_full((len(said), 1), said.shape[1])
        answer = Answer(pad(said[:, :LONGEST], (0, 1)), length, self._scope.is_constrained)
        ids, current = unpack(top_keys(scores, None, self._params.pool_size))
        known = self._evidence.gather(1, ids), self._in_prompt.gather(1, ids)
        facts = facts_of(ids, *known, answer, self._scope.vocabulary(scores).flags)
        guided = ground_pool(current, facts, self._table)
        self._call.observe(Step(ids, current, facts, guided))
        return scores.scatter(1, ids, guided.to(scores))

    def _set_up(self, prompts: Tensor, scores: Tensor) -> None:
        image, vocab = self._call.image_states, scores.shape[1]
        assert image is not None
        by_row = image.by_row()
        evidence = scores.new_full((len(by_row), vocab), FLOOR, dtype=torch.float32)
        for row, states in zip(evidence, by_row, strict=True):
            if len(states):
                tokens = torch.arange(len(states), device=states.device)
                raise_evidence(row, image.compute_logits, states, tokens)
        # Sampling several answers repeats each prompt.
        self._evidence = evidence.repeat_interleave(len(scores) // len(evidence), 0)
        # An image's placeholder may lie outside the vocabulary, and then marks a spare column.
        columns = prompts.where((prompts >= 0) & (prompts < vocab), vocab)
        nothing = scores.new_zeros(len(scores), vocab + 1, dtype=torch.bool)
        self._in_prompt = nothing.scatter_(1, columns, True)
        self._table = scores.new_tensor([self._params.as_row()], dtype=torch.float32)
