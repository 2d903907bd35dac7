"""Server modes in which a method cannot be exact. The server runs, and refuses its requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from vllm import envs
from vllm.exceptions import VLLMValidationError

from resdec_vllm.core.params import AnyParams, GroundedParams, Params
from resdec_vllm.decoding import FIELD, DecodingError, Reason
from resdec_vllm.metrics import metrics
from resdec_vllm.settings import PLUGIN_NAME, WINDOW_LIMIT, current_settings

if TYPE_CHECKING:
    from vllm.config import VllmConfig


def bad_request(error: DecodingError) -> Exception:
    """Every rejection passes here once."""
    metrics().count_rejection(error)
    translated: Exception = VLLMValidationError(str(error), parameter=error.field)
    return translated


@contextmanager
def as_bad_request() -> Iterator[None]:
    try:
        yield
    except DecodingError as error:
        raise bad_request(error) from None


def refusal(params: AnyParams, when: str, reason: Reason = "unsupported") -> DecodingError:
    return DecodingError(FIELD, f'cannot be "{params.method}" {when}', reason, params.method)


def require_available(params: AnyParams, config: "VllmConfig | None") -> None:
    if why := why_refused(params.method, config):
        raise refusal(params, f"on this server: {why}", "unavailable")
    if isinstance(params, Params) and params.window > (limit := current_settings().max_window):
        raise DecodingError(
            f"{FIELD}.window",
            f"must be at most {limit} on this server ({WINDOW_LIMIT}), got {params.window}",
            "over_limit",
            params.method,
        )


def why_refused(method: str, config: "VllmConfig | None") -> str | None:
    if method == "standard":
        return None
    why = why_unavailable(config)
    if method == GroundedParams.method and config is not None:
        return why or why_not_grounded(config)
    return why


def why_unavailable(config: "VllmConfig | None") -> str | None:
    """Without a config, only this process's environment is judged."""
    if envs.VLLM_PLUGINS is not None and PLUGIN_NAME not in envs.VLLM_PLUGINS:
        return f"VLLM_PLUGINS does not name the plugin {PLUGIN_NAME}"
    if envs.VLLM_USE_RUST_FRONTEND:
        return "vLLM's Rust front end cannot read the decoding field"
    return None if config is None else _why_not_with(config)


def why_not_grounded(config: "VllmConfig") -> str | None:
    if config.model_config.is_encoder_decoder:
        return "an encoder-decoder model has no logits at its images' positions"
    if config.model_config.skip_tokenizer_init:
        return "with --skip-tokenizer-init it cannot tell which tokens are words"
    model_type, media = (
        config.model_config.hf_config.model_type,
        config.model_config.multimodal_config,
    )
    # The flag is on for every model, but only this one acts on it.
    if model_type == "deepseek_v41" and config.cache_config.swa_bounded_replay:
        return "this model skips its late layers at an image, unless --no-swa-bounded-replay is set"
    # Other models interleave timestamps with a pruned video, in places that only the model knows.
    if media and media.is_multimodal_pruning_enabled() and model_type != "qwen2_5_vl":
        return "with --video-pruning-rate it cannot tell a video's positions from its timestamps"
    return None


def _why_not_with(config: "VllmConfig") -> str | None:
    # Resolving the platform loads plugins, which must not happen while this one is loading.
    from vllm.platforms import current_platform as platform

    known_runner = platform.is_cuda_alike() or platform.is_xpu() or platform.is_cpu()
    if not known_runner or platform.uses_standalone_cpu_model_runner():
        return "this platform does not sample through vLLM's GPU model runner"
    if config.model_config.runner_type == "pooling":
        return "a pooling model generates no tokens"
    if config.model_config.is_diffusion:
        return "diffusion models replace the sampler"
    if config.parallel_config.enable_batch_sharded_sampling:
        return "with --enable-batch-sharded-sampling no rank sees a request's whole history"
    if config.cache_config.kv_sharing_fast_prefill:
        return "--kv-sharing-fast-prefill skips the prompt positions that it needs"
    speculation = config.speculative_config
    if speculation and (method := speculation.rejection_sample_method) in ("fly", "synthetic"):
        return f"the rejection_sample_method {method} accepts drafts that ResDec would not draw"
    if adapts_head(config):
        return "LoRA on lm_head changes the output head from request to request"
    return None


def adapts_head(config: "VllmConfig") -> bool:
    lora = config.lora_config
    if lora is None:
        return False
    if lora.target_modules is None:
        return bool(lora.enable_embedding_modules)
    return any("lm_head" in name for name in lora.target_modules)
