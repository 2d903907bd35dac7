"""The grounded method as a logits processor."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from resdec_vllm.core.grounding.step import OPENING, RECALLED, Facts, ground_pool, movable_words
from resdec_vllm.core.params import GroundedParams
from resdec_vllm.core.pool import top_keys, unpack
from resdec_vllm.generation.hooks import after_each_pass, language_model_of, require_one_pass
from resdec_vllm.generation.sight import Sight


class GroundedStep(NamedTuple):
    """One step on each row's pool."""

    ids: Tensor
    current: Tensor
    raw: Tensor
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
        self._opening: list[Tensor] = []
        self._newest = self._kinds = torch.empty(0)
        self._answered = self._passes = 0

    @contextmanager
    def watching(self, model: Any) -> Iterator[None]:
        with after_each_pass(language_model_of(model), self._after):
            yield

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        require_one_pass(self._passes, in_prompt=not self._answered)
        if not self._answered:
            self._kinds = self._kinds_of(scores.shape[1]).to(scores.device)
        if self._answered < OPENING:
            self._opening.append(self._newest.to(scores, copy=True))
        # Sampling several answers repeats each prompt.
        rows = torch.arange(len(scores)) * len(self._sight.evidence) // len(scores)
        step = self._step(input_ids, scores, rows)
        self._answered, self._passes = self._answered + 1, 0
        if self._observe:
            self._observe(step)
        guided = torch.full_like(scores, -math.inf).scatter_(1, step.ids, step.guided)
        return guided.where(self._sight.has_image[rows, None].to(scores.device), scores)

    def _after(self, output: Any) -> None:
        self._passes += 1
        self._newest = output.logits[:, -1]

    def _step(self, input_ids: Tensor, scores: Tensor, rows: Tensor) -> GroundedStep:
        ids, current = unpack(top_keys(scores, None, self._params.candidates))
        table, kinds = current.new_tensor([self._params.as_row()]), self._kinds
        said = input_ids[:, input_ids.shape[1] - min(self._answered, RECALLED) :]
        previous = kinds[input_ids[:, -1:].clamp_max(len(kinds) - 1)]
        evidence = self._sight.evidence
        facts = Facts(
            movable_words(current, kinds[ids], previous, ids.new_tensor(self._answered), table),
            evidence[rows[:, None], ids.to(evidence.device)].to(scores.device),
            (ids[:, :, None] != said[:, None]).all(dim=2),
        )
        raw = torch.stack([each.gather(1, ids) for each in self._opening], dim=1)
        return GroundedStep(ids, current, raw, facts, ground_pool(current, raw, *facts, table))
