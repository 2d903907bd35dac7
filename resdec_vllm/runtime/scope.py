"""The rows and steps of one call of `generate` at which a method may act."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from resdec_vllm.runtime import pool, prompts, trade
from resdec_vllm.runtime.limits import MAX_TRADED
from resdec_vllm.runtime.vocabulary import Vocabulary, read_vocabulary

if TYPE_CHECKING:
    from resdec_vllm.methods.base import Method

Processor = Callable[[Tensor, Tensor], Tensor]


class Scope:
    """`eligible` has an entry for each prompt. `may_mask` says that a grammar could be at work."""

    def __init__(
        self,
        method: Method,
        tokenizer: Any | None,
        eligible: Tensor | None = None,
        may_mask: bool = False,
    ) -> None:
        self._method, self._tokenizer = method, tokenizer
        self._eligible, self._may_mask = eligible, may_mask
        self._applies: Tensor | None = None
        self.is_constrained = torch.tensor(False)  # [rows, 1], from the first step on

    def vocabulary(self, scores: Tensor) -> Vocabulary:
        return _vocabulary_of(self._tokenizer, scores.shape[1], scores.device)

    def around(self, processor: Processor) -> Processor:
        def limited(input_ids: Tensor, scores: Tensor) -> Tensor:
            self._begin_step(input_ids, scores)
            return self._limit(scores, processor(input_ids, scores))

        return limited

    def _begin_step(self, input_ids: Tensor, scores: Tensor) -> None:
        if self._applies is None:
            self.is_constrained = scores.new_zeros(len(scores), 1, dtype=torch.bool)
        if self._may_mask:
            # transformers does not say which processor is a grammar, but one bars most tokens.
            self.is_constrained |= 2 * scores.isneginf().sum(1, keepdim=True) > scores.shape[1]
        if self._applies is None:
            self._applies = self._judge(input_ids).to(scores.device)[:, None]

    def _limit(self, scores: Tensor, guided: Tensor) -> Tensor:
        """What is left of the whole rows that a method made of `scores`."""
        assert self._applies is not None
        if self._may_mask and self.is_constrained.any():
            guided = self._within_free_strings(scores, guided).where(self.is_constrained, guided)
        return guided.where(self._applies, scores)

    def _judge(self, ids: Tensor) -> Tensor:
        applies = torch.ones(len(ids), dtype=torch.bool)
        if self._tokenizer is not None:
            rows = zip(ids.tolist(), self.is_constrained.flatten().tolist(), strict=True)
            applies = torch.tensor(
                [prompts.applies(self._method, row, self._tokenizer, held) for row, held in rows]
            )
        if self._eligible is None:
            return applies
        # Sampling several answers repeats each prompt.
        return applies & self._eligible.cpu().repeat_interleave(len(ids) // len(self._eligible))

    def _within_free_strings(self, scores: Tensor, guided: Tensor) -> Tensor:
        if self._tokenizer is None:
            return scores
        ids, _ = pool.unpack(pool.top_keys(scores, None, MAX_TRADED))
        rows, vocabulary = torch.arange(len(ids), device=ids.device), self.vocabulary(scores)
        traded = trade.within_free_strings(scores, rows, ids, guided.gather(1, ids), *vocabulary)
        return scores.scatter(1, ids, traded.to(scores))


@lru_cache(maxsize=4)
def _vocabulary_of(tokenizer: Any, size: int, device: torch.device) -> Vocabulary:
    return read_vocabulary(tokenizer, size).to(device)
