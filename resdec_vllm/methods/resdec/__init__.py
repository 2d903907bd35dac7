"""Residual Decoding (CVPR 2026), which mixes the logits of past positions into the current ones."""

from dataclasses import dataclass

from resdec_vllm.methods.base import Method, Parameter
from resdec_vllm.runtime.limits import MAX_POOL, log_of

MAX_WINDOW = 16


@dataclass(frozen=True)
class ResDec(Method):
    name = "resdec"
    title = "ResDec"
    search_stages = ("alpha", "beta"), ("window", "candidates")

    alpha: float = Parameter(0.5, 0, 1, "The weight of past positions.", (0.1, 0.25, 0.5)).field()
    beta: float = Parameter(
        0.1, 0, 1, "Tokens below this share of the best probability are cut.", (0.03, 0.1, 0.3)
    ).field()
    window: int = Parameter(
        8, 1, MAX_WINDOW, "How many past positions are read.", (2, 8, 16), setting="max_window"
    ).field()
    candidates: int = Parameter(
        128, 2, MAX_POOL, "How many of the best tokens are compared.", (32, 128, 512)
    ).field()

    @property
    def pool_size(self) -> int:
        return self.candidates

    @property
    def past_positions(self) -> int:
        return self.window

    @property
    def min_p(self) -> float:
        return self.beta

    def as_row(self) -> tuple[float, ...]:
        return self.alpha, log_of(self.beta), self.window, self.candidates
