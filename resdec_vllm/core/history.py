"""The last few final hidden states of every request, in a preallocated ring."""

import torch
from torch import Tensor

_EMPTY = torch.iinfo(torch.int64).min


class History:
    """Position `p` of a slot lives in cell `p % length`, tagged with `p`.

    The tags make the order of writes irrelevant: prompt chunks, and drafts that are rejected and
    written again, need no bookkeeping.
    """

    def __init__(self, slots: int, length: int, like: Tensor) -> None:
        self.length = length
        self._states = like.new_zeros(slots * length, *like.shape[1:])
        self._tags = torch.full((slots * length,), _EMPTY, device=like.device)
        self.reserved_bytes = self._states.nbytes + self._tags.nbytes

    def forget(self, slot_mask: Tensor) -> None:
        self._tags.view(-1, self.length).masked_fill_(slot_mask[:, None], _EMPTY)

    def write(self, slots: Tensor, positions: Tensor, states: Tensor) -> None:
        """Store states. One slot's positions in one call must span less than the ring."""
        cells = self._cells(slots, positions)
        self._states.index_copy_(0, cells, states.to(self._states.dtype))
        self._tags.index_copy_(0, cells, positions.long())

    def read(self, slots: Tensor, positions: Tensor, window: int) -> tuple[Tensor, Tensor]:
        """States [rows, window + 1, ...] that end at `positions`, and which were recorded."""
        wanted = positions[:, None] + torch.arange(-window, 1, device=positions.device)
        cells = self._cells(slots[:, None], wanted)
        recorded = self._tags[cells] == wanted
        # A missing position reads the current one, so an earlier request's state never leaves.
        cells = cells.where(recorded, cells[:, -1:])
        return self._states.index_select(0, cells.flatten()).unflatten(0, cells.shape), recorded

    def _cells(self, slots: Tensor, positions: Tensor) -> Tensor:
        return (positions.long() % self.length).add_(slots, alpha=self.length)
