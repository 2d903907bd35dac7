"""The compact history: each position's best logits. It is approximate, and reads no weights."""

from collections.abc import Callable

import torch
from torch import Tensor

from resdec_vllm.core import pool
from resdec_vllm.core.heads import whole_rows_bytes
from resdec_vllm.core.history.ring import History, Outputs
from resdec_vllm.core.params import MAX_WINDOW


class LogitHistory(History):
    """A token that a past position did not keep counts as the lowest one that it did."""

    tokens_per_write = 64

    def __init__(
        self,
        slots: int,
        compute_logits: Callable[[Tensor], Tensor],
        like: Tensor,
        width: int,
        draft_tokens: int = 0,
    ) -> None:
        """`like` is any batch of the model's final hidden states."""
        super().__init__(slots, draft_tokens, like.device)
        self._compute_logits = compute_logits
        probe = compute_logits(like[:1].clone())
        self._vocab = probe.shape[1]
        self._width = min(width, self._vocab)
        cells = len(self._tags)
        self._ids = probe.new_zeros(cells, self._width, dtype=torch.int32)  # ascending
        self._values = probe.new_zeros(cells, self._width)
        self._lowest = probe.new_zeros(cells, 1)
        # Meaningful during the step that wrote the cell.
        self._logit_row = torch.zeros_like(self._tags)
        self.description = f"approximate history of the top {self._width} logits"
        kept = self._ids, self._values, self._lowest, self._logit_row, self._tags
        self.reserved_bytes = sum(tensor.nbytes for tensor in kept)

    def write_bytes(self) -> int:
        tokens = min(self.tokens_per_write, len(self._tags))
        ranking = pool.working_bytes(tokens, self._vocab, self._width)
        return whole_rows_bytes(tokens, self._vocab) + ranking

    def read_bytes(self, rows: int) -> int:
        return rows * MAX_WINDOW * self._ids[0].nbytes

    def _store(
        self, cells: Tensor, outputs: Outputs, tokens: Tensor | slice, in_prompt: bool
    ) -> None:
        row_of_token = self._tags.new_zeros(len(outputs.states))
        row_of_token[outputs.logit_tokens] = torch.arange(len(outputs.logits), device=self.device)
        rows = row_of_token[tokens]
        if in_prompt:
            logits = self._compute_logits(outputs.states[tokens].clone())
        else:
            logits = outputs.logits.index_select(0, rows)
        best = pool.top_tokens(logits.float(), self._width)
        ids = best.sort(dim=1).values
        self._ids.index_copy_(0, cells, ids.int())
        self._values.index_copy_(0, cells, logits.gather(1, ids).to(self._values.dtype))
        self._lowest.index_copy_(0, cells, logits.gather(1, best[:, -1:]).to(self._lowest.dtype))
        self._logit_row.index_copy_(0, cells, rows)

    def _look_up(self, cells: Tensor, ids: Tensor, outputs: Outputs) -> Tensor:
        past, now = cells[:, :-1], cells[:, -1:]
        kept = self._ids[past]
        wanted = ids.int()[:, None].expand(-1, past.shape[1], -1).contiguous()
        column = torch.searchsorted(kept, wanted).clamp_max_(self._width - 1)
        found = kept.gather(2, column) == wanted
        history = self._values[past[:, :, None], column].where(found, self._lowest[past])
        # The current position's whole row is still at hand, so it needs no approximation.
        current = outputs.logits[self._logit_row[now], ids]
        return torch.cat([history.float(), current.float()[:, None]], dim=1)
