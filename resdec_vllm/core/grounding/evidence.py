"""A token's evidence: its highest log-probability at any of the prompt's image positions."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import HostIndex, SlotTable, send

FLOOR = -64.0
# Of a piece's float32 logits. Each piece reads the whole head, so small ones waste a GPU.
PIECE_BYTES = 128 * 2**20
_MOST_POSITIONS = 256


def positions_per_piece(vocab: int) -> int:
    return max(1, min(_MOST_POSITIONS, PIECE_BYTES // (vocab * torch.float32.itemsize)))


def log_probabilities(logits: Tensor) -> Tensor:
    """A position that is not finite gives no evidence."""
    return logits.log_softmax(dim=1, dtype=torch.float32).nan_to_num_(FLOOR)


def raise_evidence(
    row: Tensor, compute_logits: Callable[[Tensor], Tensor], states: Tensor, tokens: Tensor
) -> None:
    """Add what `states[tokens]` show to `row` [vocab]. The order and repeats make no difference."""
    for some in tokens.split(positions_per_piece(len(row))):
        highest = log_probabilities(compute_logits(states[some])).amax(dim=0)
        row.clamp_(min=highest.to(row))


class Evidence:
    """A row for each slot, and after those the cache's rows, which the caller deals out."""

    def __init__(
        self,
        table: SlotTable,
        cached: int,
        compute_logits: Callable[[Tensor], Tensor],
        like: Tensor,
    ) -> None:
        """`like` is any batch of the model's final hidden states."""
        self._table, self._compute_logits = table, compute_logits
        vocab = compute_logits(like[:1].clone()).shape[1]
        # No coarser than the logits of a 16-bit model.
        dtype = torch.float16 if like.itemsize == 2 else torch.float32
        self.rows = like.new_full((len(table) + cached, vocab), FLOOR, dtype=dtype)
        self._cache = self.rows[len(table) :]
        self._positions: dict[int, HostIndex] = {}

    def begin(self, slot: int, positions: HostIndex, cached_row: int | None = None) -> None:
        self._positions[slot] = positions
        if cached_row is None:
            self.rows[slot].fill_(FLOOR)
        else:
            self.rows[slot].copy_(self._cache[cached_row])

    def gather(self, states: Tensor, schedule: Schedule) -> None:
        """Read the image positions of one forward pass."""
        if not schedule.host_in_prompt.any():
            return
        grounded = self._table.prompt_lengths(schedule.host_slots) > 0
        for request in np.flatnonzero(grounded & schedule.host_in_prompt).tolist():
            slot, first = int(schedule.host_slots[request]), schedule.host_positions[request]
            positions = self._positions[slot]
            start, end = positions.searchsorted([first, first + schedule.host_lengths[request]])
            if start < end:
                offsets = send(positions[start:end] - first, states.device)
                tokens = schedule.starts[request] + offsets
                raise_evidence(self.rows[slot], self._compute_logits, states, tokens)

    def keep(self, slot: int, cached_row: int) -> None:
        self._cache[cached_row].copy_(self.rows[slot])

    def rehearse(self, like: Tensor) -> None:
        """The largest piece, for an engine that measures its peak memory."""
        tokens = like.new_zeros(positions_per_piece(self.rows.shape[1]), dtype=torch.int64)
        raise_evidence(self.rows[0], self._compute_logits, like, tokens)
