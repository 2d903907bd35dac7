"""Output heads: from hidden states back to the logits of a few chosen tokens."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from resdec_vllm.runtime.limits import MAX_POOL
from resdec_vllm.runtime.stages import Run, eager, stage

# Heads work through a batch in pieces of about this size, whatever the batch's size.
WORKSPACE_BYTES = 64 * 2**20
# A CPU pays little for more pieces, and gains when one stays in its cache.
CPU_WORKSPACE_BYTES = 4 * 2**20


class Head(Protocol):
    description: str

    def working_bytes(self, cells: int, state_bytes: int, fused: bool) -> int:
        """No less than the temporaries of projecting that many cells, the result aside."""

    def project(self, states: Tensor, cells: Tensor, ids: Tensor, run: Run) -> Tensor:
        """Float32 logits [rows, positions, tokens] of `ids` [rows, tokens] at `states[cells]`."""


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

    def working_bytes(self, cells: int, state_bytes: int, fused: bool) -> int:
        if fused:
            return 0
        converted = (
            self._dtype != self._weight.dtype and self._weight.shape[1] * self._dtype.itemsize
        )
        return (_rows_per_piece(self._weight) + cells) * (state_bytes + converted)

    def project(self, states: Tensor, cells: Tensor, ids: Tensor, run: Run) -> Tensor:
        logits = run(gather_dot, self._weight, self._bias, states, cells, ids, self._dtype)
        if self._soft_cap is not None:
            logits.div_(self._soft_cap).tanh_().mul_(self._soft_cap)
        if self._scale != 1.0:
            logits.mul_(self._scale)
        return logits.float()


@stage(0, 0, 0, 2, 2, 0)
def gather_dot(
    weight: Tensor,
    bias: Tensor | None,
    states: Tensor,
    cells: Tensor,
    ids: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    """`states[cells] @ weight[ids].mT + bias[ids]`, summed in float32 and rounded to `dtype`."""
    rows = min(len(ids), _rows_per_piece(weight) // ids.shape[1])
    workspace = weight.new_empty(rows * ids.shape[1], weight.shape[1])

    def multiply(cells: Tensor, ids: Tensor) -> Tensor:
        gathered = torch.index_select(weight, 0, ids.flatten(), out=workspace[: ids.numel()])
        left = states.index_select(0, cells.flatten()).unflatten(0, cells.shape).to(dtype)
        right = gathered.unflatten(0, ids.shape).to(dtype).mT
        return (
            left.bmm(right) if bias is None else bias[ids][:, None].to(dtype).baddbmm(left, right)
        )

    return torch.cat(list(map(multiply, cells.split(rows), ids.split(rows))))


def _rows_per_piece(weight: Tensor) -> int:
    budget = CPU_WORKSPACE_BYTES if weight.is_cpu else WORKSPACE_BYTES
    return max(budget // (weight.shape[1] * weight.itemsize), MAX_POOL)


class ShardedHead:
    """One rank's share of a head that is split by token. All ranks must call it alike."""

    def __init__(self, shard: Head, owned: range, all_reduce: Callable[[Tensor], Tensor]) -> None:
        self._shard, self._owned, self._all_reduce = shard, owned, all_reduce
        self.description = f"sharded {shard.description}"

    def working_bytes(self, cells: int, state_bytes: int, fused: bool) -> int:
        return self._shard.working_bytes(cells, state_bytes, fused)

    def project(self, states: Tensor, cells: Tensor, ids: Tensor, run: Run) -> Tensor:
        mine = (ids >= self._owned.start) & (ids < self._owned.stop)
        logits = self._shard.project(states, cells, (ids - self._owned.start).where(mine, 0), run)
        return self._all_reduce(logits.where(mine[:, None], 0.0))


class OpaqueHead:
    """Exact for any head, at the price of whole logit rows for every past position."""

    description = "opaque (slower: whole logit rows)"

    def __init__(self, compute_logits: Callable[[Tensor], Tensor], vocab: int) -> None:
        self._compute_logits, self._vocab = compute_logits, vocab
        self._states_per_call = max(1, WORKSPACE_BYTES // (vocab * torch.float32.itemsize))

    def working_bytes(self, cells: int, state_bytes: int, fused: bool) -> int:
        states = min(cells, self._states_per_call)
        return states * state_bytes + whole_rows_bytes(states, self._vocab)

    def project(self, states: Tensor, cells: Tensor, ids: Tensor, run: Run) -> Tensor:
        pieces = zip(
            cells.flatten().split(self._states_per_call),
            ids.repeat_interleave(cells.shape[1], dim=0).split(self._states_per_call),
            strict=True,
        )
        logits = [self._compute_logits(states[some]).gather(1, theirs) for some, theirs in pieces]
        return torch.cat(logits).view(*cells.shape, -1).float()


def whole_rows_bytes(rows: int, vocab: int) -> int:
    """What a model's `compute_logits` is allowed: its result, and two copies on the way there."""
    return 3 * rows * vocab * torch.float32.itemsize


def summing_tolerance(dtype: torch.dtype) -> float:
    """Sums taken in another order differ by a rounding or two of their type."""
    return max(2 * torch.finfo(dtype).eps, 1e-4)


def reproduces(
    head: Head, compute_logits: Callable[[Tensor], Tensor], dummy_states: Tensor
) -> bool:
    """Whether `head` gives the model's logits for every token, on random states."""
    noise = torch.randn(4, dummy_states.shape[1], generator=torch.Generator().manual_seed(0))
    noise = noise.to(dummy_states)
    ids = torch.arange(compute_logits(noise.clone()).shape[1], device=dummy_states.device)

    def project(states: Tensor, ids: Tensor) -> Tensor:
        cells = torch.arange(len(states), device=dummy_states.device)
        return head.project(states, cells[None], ids[None], eager)[0]

    # Small logits show a bias, and large ones a cap, so aim for both whatever the weights' size.
    unit, zero = (project(each, ids[:MAX_POOL]) for each in (noise, 0 * noise))
    states = noise * (noise.new_tensor([[0.1], [3], [10], [100]]) / (unit - zero).std())
    expected = compute_logits(states.clone())
    found = torch.cat([project(states, some) for some in ids.split(MAX_POOL)], dim=1)
    tolerance = summing_tolerance(expected.dtype)
    magnitude = found.abs() + found.abs().mean(dim=1, keepdim=True)
    # A token that the model always masks never enters a pool.
    masked = expected.isneginf().all(dim=0)
    return bool((((found - expected).abs() <= tolerance * magnitude) | masked).all())
