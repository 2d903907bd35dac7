"""Grounded decoding, which prefers words that the image positions support and that are new."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from resdec_vllm.methods.base import Method, Parameter
from resdec_vllm.methods.grounded.prompts import asks_for_a_description
from resdec_vllm.runtime.limits import MAX_TRADED, log_of

if TYPE_CHECKING:
    from resdec_vllm.methods.explanation import Trace
    from resdec_vllm.methods.grounded.explanation import Change
    from resdec_vllm.methods.grounded.processor import Processor
    from resdec_vllm.runtime.generate_call import Call
    from resdec_vllm.runtime.state import State, Worker


@dataclass(frozen=True)
class Grounded(Method):
    name = "grounded"
    title = "Grounded decoding"
    search_stages = ("alpha", "novelty"), ("beta",)
    reads_image = only_trades = True

    alpha: float = Parameter(0.4, 0, 1, "The weight of a word's evidence.", (0.2, 0.4, 0.6)).field()
    beta: float = Parameter(
        0.03, 0, 1, "Words below this share of the best probability stay.", (0.01, 0.03, 0.1)
    ).field()
    novelty: float = Parameter(2.5, 0, 5, "The bonus for a new word.", (1.5, 2.5, 3.5)).field()

    @property
    def pool_size(self) -> int:
        return MAX_TRADED

    @property
    def min_p(self) -> float:
        return self.beta

    def applies_to(self, prompt: str, constrained: bool) -> bool:
        return asks_for_a_description(prompt, constrained)

    def as_row(self) -> tuple[float, ...]:
        return self.alpha, log_of(self.beta), self.novelty

    @classmethod
    def new_state(cls, worker: Worker) -> State:
        from resdec_vllm.methods.grounded.state import GroundedState

        return GroundedState(worker)

    def logits_processor(self, call: Call) -> Processor:
        from resdec_vllm.methods.grounded.processor import Processor

        return Processor(self, call)

    def explain(self, trace: Trace) -> Mapping[int, Change]:
        from resdec_vllm.methods.grounded.explanation import changes_of

        return changes_of(trace)
