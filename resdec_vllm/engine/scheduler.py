"""The engine core's part: a prefix-cache hit must leave the window's positions to be computed."""

from collections.abc import Callable
from typing import Any

from resdec_vllm.decoding import parse_flat
from resdec_vllm.engine.hooks import Hook
from resdec_vllm.engine.refusals import require_available


def _limit_cache_hit(original: Callable[[Any], int | None], request: Any) -> int | None:
    limit = original(request)
    # An error here fails this request alone; in the worker it would stop the engine.
    params = parse_flat(request.sampling_params and request.sampling_params.extra_args)
    if params is None:
        return limit
    # The front end may be Rust, or on a machine with another environment.
    require_available(None)
    ours: int = max(0, request.num_prompt_tokens - params.window - 1)
    return ours if limit is None else min(limit, ours)


HOOKS = (
    Hook("vllm.v1.request", "Request.get_prefix_cache_hit_limit", ("self",), _limit_cache_hit),
)
