"""Output heads: from hidden states back to the logits of a few chosen tokens."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from resdec_vllm.core.params import MAX_CANDIDATES

# Heads work through a batch in pieces of about this size, whatever the batch's size.
WORKSPACE_BYTES = 64 * 2**20
# A CPU pays little for more pieces, and gains when one stays in its cache.
CPU_WORKSPACE_BYTES = 4 * 2**20


class Head(Protocol):
    description: str
    workspace_bytes: int

    def working_bytes(self, states: int) -> int:
        """No less than the temporaries of projecting that many states, the result aside."""

    def project(self, states: Tensor, ids: Tensor) -> Tensor:
        """Float32 logits [rows, positions, tokens] of `ids` [rows, tokens] at `states`."""


class LinearHead:
    """Multiplies by the chosen tokens' weight rows alone.

    It works in the model head's own type and order (bias, soft cap, scale), to round as it does.
    """

    description = "linear"

    def __init__(
        self,
        weight: Tensor,
        *,
        bias: Tensor | None = None,
        soft_cap: float | None = None,
        scale: float = 1.0,
        dtype: torch.dtype | None = None,
    ) -> None:
        self._weight, self._bias = weight, bias
        self._soft_cap, self._scale = soft_cap, scale
        self._dtype = dtype or weight.dtype
        budget = CPU_WORKSPACE_BYTES if weight.is_cpu else WORKSPACE_BYTES
        capacity = max(budget // weight[0].nbytes, MAX_CANDIDATES)
        self._workspace = weight.new_empty(capacity, weight.shape[1])
        self.workspace_bytes = self._workspace.nbytes

    def working_bytes(self, states: int) -> int:
        if self._dtype == self._weight.dtype:
            return 0
        converted = len(self._workspace) + states
        return converted * self._weight.shape[1] * self._dtype.itemsize

    def project(self, states: Tensor, ids: Tensor) -> Tensor:
        rows = len(self._workspace) // ids.shape[1]
        pieces = zip(states.split(rows), ids.split(rows), strict=True)
        logits = torch.cat([self._multiply(*piece) for piece in pieces])
        if self._soft_cap is not None:
            logits.div_(self._soft_cap).tanh_().mul_(self._soft_cap)
        if self._scale != 1.0:
            logits.mul_(self._scale)
        return logits.float()

    def _multiply(self, states: Tensor, ids: Tensor) -> Tensor:
        gathered = self._workspace[: ids.numel()]
        torch.index_select(self._weight, 0, ids.flatten(), out=gathered)
        states, weights = states.to(self._dtype), gathered.view(*ids.shape, -1).to(self._dtype).mT
        if self._bias is None:
            return states.bmm(weights)
        return self._bias[ids][:, None].to(self._dtype).baddbmm(states, weights)


class ShardedHead:
    """One rank's share of a head that is split by token. All ranks must call it alike."""

    def __init__(self, shard: Head, owned: range, all_reduce: Callable[[Tensor], Tensor]) -> None:
        self._shard, self._owned, self._all_reduce = shard, owned, all_reduce
        self.description = f"sharded {shard.description}"
        self.workspace_bytes = shard.workspace_bytes

    def working_bytes(self, states: int) -> int:
        return self._shard.working_bytes(states)

    def project(self, states: Tensor, ids: Tensor) -> Tensor:
        mine = (ids >= self._owned.start) & (ids < self._owned.stop)
        logits = self._shard.project(states, (ids - self._owned.start).where(mine, 0))
        return self._all_reduce(logits.where(mine[:, None], 0.0))


class OpaqueHead:
    """Exact for any head, at the price of whole logit rows for every past position."""

    description = "opaque (slower: whole logit rows)"
    workspace_bytes = 0

    def __init__(self, compute_logits: Callable[[Tensor], Tensor], vocab: int) -> None:
        self._compute_logits, self._vocab = compute_logits, vocab
        self._states_per_call = max(1, WORKSPACE_BYTES // (vocab * torch.float32.itemsize))

    def working_bytes(self, states: int) -> int:
        return whole_rows_bytes(min(states, self._states_per_call), self._vocab)

    def project(self, states: Tensor, ids: Tensor) -> Tensor:
        rows, positions = states.shape[:2]
        pieces = zip(
            states.flatten(0, 1).split(self._states_per_call),
            ids.repeat_interleave(positions, dim=0).split(self._states_per_call),
            strict=True,
        )
        logits = [self._compute_logits(some).gather(1, their_ids) for some, their_ids in pieces]
        return torch.cat(logits).view(rows, positions, -1).float()


def whole_rows_bytes(rows: int, vocab: int) -> int:
    """What a model's `compute_logits` is allowed: its result, and two copies on the way there."""
    return 3 * rows * vocab * torch.float32.itemsize


def reproduces(head: Head, compute_logits: Callable[[Tensor], Tensor], like: Tensor) -> bool:
    """Whether `head` gives the model's logits for every token, on random states like `like`."""
    noise = torch.randn(4, like.shape[1], generator=torch.Generator().manual_seed(0))
    noise = noise.to(like)
    ids = torch.arange(compute_logits(noise.clone()).shape[1], device=like.device)
    # Small logits show a bias, and large ones a cap, so aim for both whatever the weights' size.
    unit, zero = head.project(torch.stack([noise, 0 * noise]), ids[:MAX_CANDIDATES].expand(2, -1))
    states = noise * (noise.new_tensor([[0.1], [3], [10], [100]]) / (unit - zero).std())
    expected = compute_logits(states.clone())
    pieces = [head.project(states[None], some[None])[0] for some in ids.split(MAX_CANDIDATES)]
    found = torch.cat(pieces, dim=1)
    # Sums taken in another order differ by a rounding or two of the head's type.
    tolerance = max(2 * torch.finfo(expected.dtype).eps, 1e-4)
    magnitude = found.abs() + found.abs().mean(dim=1, keepdim=True)
    # A token that the model always masks never enters a pool.
    masked = expected.isneginf().all(dim=0)
    return bool((((found - expected).abs() <= tolerance * magnitude) | masked).all())
