"""Stand-ins for a model: an output head, and hidden states for any request and position."""

import torch
from torch import Tensor


class RandomModel:
    """The worst case: logits with a standard deviation of 3, and pools with nothing in common."""

    def __init__(self, vocab: int, hidden: int, dtype: torch.dtype, device: str) -> None:
        self.weight = torch.empty(vocab, hidden, dtype=dtype, device=device)
        self.weight.normal_(std=3 / hidden**0.5)

    def compute_logits(self, states: Tensor) -> Tensor:
        return states @ self.weight.T

    def states(self, batch: int, positions: range) -> Tensor:
        return torch.randn(batch, len(positions), self.weight.shape[1]).to(self.weight)


class RecordedModel(RandomModel):
    """A small model's real logits, from a head that is padded or cut to any size.

    Added columns meet zeros in the states, and added tokens are too unlikely to enter a pool.
    """

    def __init__(
        self,
        recording: tuple[Tensor, Tensor],
        vocab: int,
        hidden: int,
        dtype: torch.dtype,
        device: str,
    ) -> None:
        super().__init__(vocab, hidden, dtype, device)
        weight, self._recorded = recording
        if hidden < weight.shape[1]:
            raise ValueError(f"the recorded model's hidden size, {weight.shape[1]}, is the least")
        self.weight.mul_(0.01)
        self.weight[: len(weight), : weight.shape[1]] = weight[:vocab]

    def states(self, batch: int, positions: range) -> Tensor:
        """Each request follows the recording from a place of its own."""
        count, width = self._recorded.shape
        starts = torch.randperm(count, generator=torch.Generator().manual_seed(0))
        places = starts[torch.arange(batch) % count, None] + torch.tensor(positions)
        padding = 0, self.weight.shape[1] - width
        return torch.nn.functional.pad(self._recorded[places % count], padding).to(self.weight)
