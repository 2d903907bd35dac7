"""Grounded decoding, which prefers words that the image positions support and that are new."""

from dataclasses import dataclass

from resdec_vllm.methods.base import Method, Parameter
from resdec_vllm.methods.grounded.prompts import asks_for_a_description
from resdec_vllm.runtime.limits import MAX_TRADED, log_of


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
