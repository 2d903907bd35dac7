"""Where a request's last positions live, whatever is kept of them."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from resdec_vllm.core.params import MAX_WINDOW

_EMPTY = torch.iinfo(torch.int64).min


class Outputs(NamedTuple):
    """What one forward pass gave."""

    states: Tensor  # [tokens, ...], the final hidden states
    logits: Tensor  # [rows, vocab], the model's own, for the tokens that are drawn from
    logit_tokens: Tensor  # [rows], the token that each row belongs to


class History(ABC):
    """Position `p` of a slot lives in cell `p % length` of its ring, tagged with `p`.

    The tags make the order of writes irrelevant: prompt chunks, and drafts that are rejected and
    written again, need no bookkeeping.
    """

    description: str
    reserved_bytes: int
    tokens_per_write: int

    def __init__(self, slots: int, draft_tokens: int, device: torch.device) -> None:
        self.rows_per_request = 1 + draft_tokens
        self.length = MAX_WINDOW + self.rows_per_request
        self.device = device
        self._tags = torch.full((slots * self.length,), _EMPTY, device=device)

    def forget(self, slot_mask: Tensor) -> None:
        self._tags.view(-1, self.length).masked_fill_(slot_mask[:, None], _EMPTY)

    def write(
        self,
        slots: Tensor,
        positions: Tensor,
        outputs: Outputs,
        tokens: Tensor | slice,
        in_prompt: bool,
    ) -> None:
        """Keep `tokens` of a forward pass. One slot's positions must span less than the ring.

        `in_prompt` says that some of them may be prompt tokens, which have no row of logits.
        """
        cells = self._cells(slots, positions)
        self._store(cells, outputs, tokens, in_prompt)
        self._tags.index_copy_(0, cells, positions.long())

    def read(
        self, slots: Tensor, positions: Tensor, window: int, ids: Tensor, outputs: Outputs
    ) -> tuple[Tensor, Tensor]:
        """Raw logits [rows, window + 1, tokens] of `ids` up to `positions`, and which exist."""
        wanted = positions[:, None] + torch.arange(-window, 1, device=self.device)
        cells = self._cells(slots[:, None], wanted)
        recorded = self._tags[cells] == wanted
        # A missing position reads the current one, so an earlier request's state never leaves.
        return self._look_up(cells.where(recorded, cells[:, -1:]), ids, outputs), recorded

    def _cells(self, slots: Tensor, positions: Tensor) -> Tensor:
        return (positions.long() % self.length).add_(slots, alpha=self.length)

    @abstractmethod
    def write_bytes(self) -> int:
        """No less than the temporaries of one write."""

    @abstractmethod
    def read_bytes(self, rows: int) -> int:
        """No less than the temporaries of one read, but for those no larger than its result."""

    @abstractmethod
    def _store(
        self, cells: Tensor, outputs: Outputs, tokens: Tensor | slice, in_prompt: bool
    ) -> None: ...

    @abstractmethod
    def _look_up(self, cells: Tensor, ids: Tensor, outputs: Outputs) -> Tensor: ...
