"""Finding the cheapest exact way to a vLLM model's logits for a few tokens."""

from typing import Any

from torch import Tensor
from vllm.distributed import tensor_model_parallel_all_reduce
from vllm.model_executor.layers.logits_processor import LogitsProcessor
from vllm.model_executor.layers.vocab_parallel_embedding import VocabParallelEmbedding

from resdec_vllm.runtime.heads import Head, LinearHead, OpaqueHead, ShardedHead, reproduces


def find_head(model: Any, dummy_states: Tensor, vocab: int) -> Head:
    """A linear head if it reproduces the model's own `compute_logits`, else that function."""
    head = _linear_head(model, dummy_states)
    if head is not None and reproduces(head, model.compute_logits, dummy_states):
        return head
    return OpaqueHead(model.compute_logits, vocab)


def _linear_head(model: Any, dummy_states: Tensor) -> Head | None:
    # Models keep their head under many names, but nearly all pass it to this one layer.
    calls: list[tuple[Any, ...]] = []
    layers = [each for each in model.modules() if isinstance(each, LogitsProcessor)]
    handles = [
        layer.register_forward_pre_hook(
            lambda layer, args, kwargs: calls.append(_head_call(layer, *args, **kwargs)),
            with_kwargs=True,
        )
        for layer in layers
    ]
    try:
        model.compute_logits(dummy_states[:1].clone())
    finally:
        for handle in handles:
            handle.remove()
    if len(calls) != 1:
        return None

    layer, lm_head, bias = calls[0]
    weight = getattr(lm_head, "weight", None)
    if not (
        isinstance(lm_head, VocabParallelEmbedding)
        and isinstance(weight, Tensor)
        and weight.dtype == dummy_states.dtype
        and weight.device == dummy_states.device
        and weight.shape == (lm_head.num_embeddings_per_partition, *dummy_states.shape[1:])
    ):
        return None
    head = LinearHead(
        weight, bias=bias, soft_cap=layer.soft_cap, scale=layer.scale, dtype=layer.head_dtype
    )
    if lm_head.tp_size == 1:
        return head
    shard = lm_head.shard_indices
    owned = range(shard.org_vocab_start_index, shard.org_vocab_end_index)
    return ShardedHead(head, owned, tensor_model_parallel_all_reduce)


def _head_call(
    layer: Any,
    lm_head: Any = None,
    hidden_states: Any = None,
    embedding_bias: Tensor | None = None,
    *_: Any,
    **__: Any,
) -> tuple[Any, Any, Tensor | None]:
    return layer, lm_head, embedding_bias
