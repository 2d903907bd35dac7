"""The engine core's part: a prefix-cache hit must leave what a method reads to be computed."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from resdec_vllm.core.params import Params
from resdec_vllm.decoding import parse_flat
from resdec_vllm.engine.evidence_cache import EvidenceCache, VisualPrompt, cached_rows
from resdec_vllm.engine.hooks import Hook
from resdec_vllm.engine.media import only_picture
from resdec_vllm.engine.refusals import require_available


def _admit(original: Callable[[Any], int | None], request: Any) -> int | None:
    """Runs as a request is built. An error fails it alone; in a worker it would stop the engine."""
    limit = original(request)
    params = parse_flat(request.sampling_params and request.sampling_params.extra_args)
    request.resdec_window = request.resdec_prompt = None
    if params is None:
        return limit
    # The front end may be Rust, or on a machine with another environment.
    require_available(params, None)
    if isinstance(params, Params):
        request.resdec_window = params.window
    elif span := only_picture(request.mm_features):
        request.resdec_prompt = VisualPrompt(span)
    else:
        return limit
    # Any limit turns off reading from KV connectors, whose hits cannot be cut short.
    return sys.maxsize if limit is None else limit


def _longest_hit(tokens: int, window: int) -> int:
    return max(0, tokens - window - 1)


def _limit_cache_hit(original: Callable[..., int], request: Any, bound: int | None = None) -> int:
    limit = original(request, bound)
    if request.resdec_window:
        # Output counts too, so a preempted request resumes from the cache.
        return min(limit, _longest_hit(request.num_tokens, request.resdec_window))
    if request.resdec_prompt:
        return int(min(limit, request.resdec_prompt.longest_hit))
    return limit


def _look_up_evidence(
    original: Callable[..., Any], scheduler: Any, request: Any, *args: Any, **kwargs: Any
) -> Any:
    if request.resdec_prompt and (rows := cached_rows(scheduler.vllm_config)):
        if not hasattr(scheduler, "resdec_evidence"):
            scheduler.resdec_evidence = EvidenceCache(rows)
        scheduler.resdec_evidence.look_up(request)
    return original(scheduler, request, *args, **kwargs)


def _send_orders(original: Callable[..., None], scheduler: Any, scheduler_output: Any) -> None:
    original(scheduler, scheduler_output)
    if cache := getattr(scheduler, "resdec_evidence", None):
        orders = cache.orders_for(scheduler_output, scheduler.requests)
        if any(orders):
            scheduler_output.resdec_orders = orders


def _reset_evidence(original: Callable[..., Any], scheduler: Any, *args: Any, **kwargs: Any) -> Any:
    """The weights may have changed, or images were computed after KV that failed to load."""
    if cache := getattr(scheduler, "resdec_evidence", None):
        cache.clear()
    return original(scheduler, *args, **kwargs)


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


_REQUEST, _SCHEDULER = "vllm.v1.request", "vllm.v1.core.sched.scheduler"
HOOKS = (
    Hook(_REQUEST, "Request.get_prefix_cache_hit_limit", ("self",), _admit),
    Hook(_REQUEST, "Request.get_max_cache_hit_length", ("self", "bound"), _limit_cache_hit),
    Hook(
        _SCHEDULER, "Scheduler._get_local_prefix_cache_hit", ("self", "request"), _look_up_evidence
    ),
    Hook(
        _SCHEDULER, "Scheduler._update_after_schedule", ("self", "scheduler_output"), _send_orders
    ),
    Hook(_SCHEDULER, "Scheduler.reset_prefix_cache", ("self",), _reset_evidence),
    Hook(_SCHEDULER, "Scheduler._handle_invalid_blocks", ("self",), _reset_evidence),
    Hook(
        "vllm.v1.core.single_type_kv_cache_manager",
        "SlidingWindowManager.cache_blocks",
        ("self", "request", "num_tokens", "retention_interval", "replay_boundaries"),
        _retain_blocks,
    ),
)
