"""Plain torch stand-ins for vLLM's compiled CPU operators. Signatures follow `_cpu_ops.py`."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor


def register_operators() -> None:
    operators: Any = torch.ops._C
    operators.init_cpu_memory_env = operators.get_scheduler_metadata = lambda *_: None
    operators.cpu_topk_topp_exact = _top_k_top_p
    operators.cpu_attn_reshape_and_cache = _write_cache
    operators.cpu_attention_with_kv_cache = _attend
    # Their layers look these up, but with custom operators off they never call them.
    operators.gelu_new = operators.gelu_fast = operators.gelu_quick = None


def _top_k_top_p(logits: Tensor, k: Tensor | None, p: Tensor | None) -> None:
    from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch

    logits.copy_(apply_top_k_top_p_pytorch(logits, k, p))


def _write_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slots: Tensor, *_: Any
) -> None:
    """Caches are [blocks, kv_heads, block_size, head_dim]. A negative slot is padding."""
    if key_cache.dtype != key.dtype:
        raise NotImplementedError("The ResDec CPU platform has no quantised KV cache.")
    tokens = (slots >= 0).nonzero().squeeze(1)
    block_size = key_cache.shape[2]
    blocks, offsets = slots[tokens] // block_size, slots[tokens] % block_size
    key_cache[blocks, :, offsets] = key[tokens]
    value_cache[blocks, :, offsets] = value[tokens]


def _attend(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    output: Tensor,
    query_starts: Tensor,
    lengths: Tensor,
    scale: float,
    causal: bool,
    alibi_slopes: Tensor | None,
    sliding_window: int,
    block_table: Tensor,
    soft_cap: float,
    _scheduler_metadata: None,
    sinks: Tensor | None,
    dynamic_causal: Tensor | None,
    *_: Any,
) -> None:
    if soft_cap or any(each is not None for each in (alibi_slopes, sinks, dynamic_causal)):
        raise NotImplementedError(
            "The ResDec CPU platform has no ALiBi, soft cap, sinks or mixed masks in attention."
        )
    block_size = key_cache.shape[2]
    requests = zip(pairwise(query_starts.tolist()), lengths.tolist(), block_table, strict=False)
    for (start, end), length, blocks in requests:
        used = blocks[: math.ceil(length / block_size)]
        key, value = (
            cache[used].transpose(0, 1).flatten(1, 2)[None, :, :length]
            for cache in (key_cache, value_cache)
        )
        # The queries are the sequence's last tokens.
        distance = torch.arange(length - (end - start), length)[:, None] - torch.arange(length)
        visible = distance >= (0 if causal else -length)
        if sliding_window > 0:
            visible &= distance.abs() < sliding_window
        attended = torch.nn.functional.scaled_dot_product_attention(
            query[None, start:end].transpose(1, 2),
            key,
            value,
            visible,
            scale=scale,
            enable_gqa=True,
        )
        output[start:end] = attended[0].transpose(0, 1).reshape_as(output[start:end])
