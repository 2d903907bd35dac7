"""The model runner's part: hand the processor the model and its final hidden states."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from resdec_vllm.engine.hooks import Hook


def _attached_processor(runner: Any, hidden_states: Tensor) -> Any:
    """Our logits processor, ready for use, or None where this runner cannot use it.

    Only a forward pass shows what the model's hidden states are like, so the first one attaches
    it. That is vLLM's profiling or warm-up run, which comes before the KV cache is sized.
    """
    if not hasattr(runner, "resdec_processor"):
        from resdec_vllm.engine.processor import ResDecProcessor

        processors = getattr(runner.sampler, "logits_processors", ())
        ours = next((each for each in processors if isinstance(each, ResDecProcessor)), None)
        attached = ours is not None and ours.attach(runner.model, hidden_states)
        runner.resdec_processor = ours if attached else None
    return runner.resdec_processor


def _profile_sampler(original: Callable[..., None], runner: Any, hidden_states: Tensor) -> None:
    _attached_processor(runner, hidden_states)
    original(runner, hidden_states)


def _sample(
    original: Callable[..., Any],
    runner: Any,
    hidden_states: Tensor,
    input_batch: Any,
    grammar_output: Any,
) -> Any:
    # `sample` runs after any CUDA graph has been replayed, and sees every scheduled token.
    if processor := _attached_processor(runner, hidden_states):
        processor.record(hidden_states, input_batch)
    return original(runner, hidden_states, input_batch, grammar_output)


_RUNNER = "vllm.v1.worker.gpu.model_runner"
HOOKS = (
    Hook(_RUNNER, "GPUModelRunner._dummy_sampler_run", ("self", "hidden_states"), _profile_sampler),
    Hook(
        _RUNNER,
        "GPUModelRunner.sample",
        ("self", "hidden_states", "input_batch", "grammar_output"),
        _sample,
    ),
)
