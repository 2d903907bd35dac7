"""The model runner's part: hand the processor the model and its final hidden states."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from resdec_vllm.engine.hooks import Hook, unexpected
from resdec_vllm.engine.refusals import why_unavailable


def _attached_processor(runner: Any, hidden_states: Tensor) -> Any:
    """Our logits processor, ready for use, or None where this runner cannot use it.

    Only a forward pass shows what the model's hidden states are like, so the first one attaches
    it. That is vLLM's profiling or warm-up run, which comes before the KV cache is sized.
    """
    if not hasattr(runner, "resdec_processor"):
        runner.resdec_processor = _attach(runner, hidden_states)
    return runner.resdec_processor


def _attach(runner: Any, hidden_states: Tensor) -> Any:
    from resdec_vllm.engine.processor import ResDecProcessor, logger

    if reason := why_unavailable(runner.vllm_config):
        logger.warning_once("ResDec is not available: %s.", reason)
        return None
    for processor in getattr(runner.sampler, "logits_processors", ()):
        if isinstance(processor, ResDecProcessor):
            processor.attach(runner.model, hidden_states)
            return processor
    raise unexpected(type(runner.sampler).__name__, "does not run the ResDec logits processor")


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


def _shutdown(original: Callable[[Any], None], runner: Any) -> None:
    # The runner can outlive its model, and the head would keep the weights on the device.
    if processor := getattr(runner, "resdec_processor", None):
        processor.detach()
    original(runner)


_RUNNER = "vllm.v1.worker.gpu.model_runner"
HOOKS = (
    Hook(_RUNNER, "GPUModelRunner._dummy_sampler_run", ("self", "hidden_states"), _profile_sampler),
    Hook(
        _RUNNER,
        "GPUModelRunner.sample",
        ("self", "hidden_states", "input_batch", "grammar_output"),
        _sample,
    ),
    Hook(_RUNNER, "GPUModelRunner.shutdown", ("self",), _shutdown),
)
