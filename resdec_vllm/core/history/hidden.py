"""The exact history: final hidden states, turned back into logits by the output head."""

from torch import Tensor

from resdec_vllm.core.heads import Head
from resdec_vllm.core.history.ring import History, Outputs
from resdec_vllm.core.params import MAX_WINDOW


class HiddenHistory(History):
    tokens_per_write = 1024

    def __init__(self, slots: int, head: Head, like: Tensor, draft_tokens: int = 0) -> None:
        """`like` is any batch of the model's final hidden states: it gives shape, type, device."""
        super().__init__(slots, draft_tokens, like.device)
        self._head = head
        self._states = like.new_zeros(len(self._tags), *like.shape[1:])
        self.description = f"{head.description} head"
        self.reserved_bytes = self._states.nbytes + self._tags.nbytes

    def write_bytes(self) -> int:
        return self._states[: self.tokens_per_write].nbytes

    def read_bytes(self, rows: int) -> int:
        states = rows * (MAX_WINDOW + 1)
        return states * self._states[0].nbytes + self._head.working_bytes(states)

    def _store(
        self, cells: Tensor, outputs: Outputs, tokens: Tensor | slice, in_prompt: bool
    ) -> None:
        self._states.index_copy_(0, cells, outputs.states[tokens].to(self._states.dtype))

    def _look_up(self, cells: Tensor, ids: Tensor, outputs: Outputs) -> Tensor:
        states = self._states.index_select(0, cells.flatten()).unflatten(0, cells.shape)
        return self._head.project(states, ids)
