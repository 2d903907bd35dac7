"""The engine core's part: a prefix-cache hit must leave the window's positions to be computed."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from resdec_vllm.decoding import parse_flat
from resdec_vllm.engine.hooks import Hook
from resdec_vllm.engine.refusals import require_available


def _admit(original: Callable[[Any], int | None], request: Any) -> int | None:
    """Runs as a request is built. An error fails it alone; in a worker it would stop the engine."""
    limit = original(request)
    params = parse_flat(request.sampling_params and request.sampling_params.extra_args)
    request.resdec_window = params and params.window
    if params is None:
        return limit
    # The front end may be Rust, or on a machine with another environment.
    require_available(params, None)
    # Any limit turns off reading from KV connectors, whose hits cannot be cut short.
    return sys.maxsize if limit is None else limit


def _longest_hit(tokens: int, window: int) -> int:
    return max(0, tokens - window - 1)


def _limit_cache_hit(original: Callable[..., int], request: Any, bound: int | None = None) -> int:
    limit = original(request, bound)
    if request.resdec_window:
        # Output counts too, so a preempted request resumes from the cache.
        return min(limit, _longest_hit(request.num_tokens, request.resdec_window))
    return limit


def _retain_blocks(
    original: Callable[..., None],
    manager: Any,
    request: Any,
    *args: Any,
    replay_boundaries: Sequence[int],
    **kwargs: Any,
) -> None:
    """Sliding-window layers cache only what a hit on the whole prompt needs. Ours ends earlier."""
    if request.resdec_window:
        ours = _longest_hit(request.num_prompt_tokens, request.resdec_window)
        replay_boundaries = (*replay_boundaries, ours)
    original(manager, request, *args, replay_boundaries=replay_boundaries, **kwargs)


_REQUEST = "vllm.v1.request"
HOOKS = (
    Hook(_REQUEST, "Request.get_prefix_cache_hit_limit", ("self",), _admit),
    Hook(_REQUEST, "Request.get_max_cache_hit_length", ("self", "bound"), _limit_cache_hit),
    Hook(
        "vllm.v1.core.single_type_kv_cache_manager",
        "SlidingWindowManager.cache_blocks",
        ("self", "request", "num_tokens", "retention_interval", "replay_boundaries"),
        _retain_blocks,
    ),
)
