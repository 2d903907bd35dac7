"""ResDec for vLLM's offline `LLM.generate` and `LLM.chat`."""

from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, Any

from resdec_vllm.engine.version import require_supported_vllm
from resdec_vllm.serving.decoding import FIELD, Decoding, flatten
from resdec_vllm.serving.near_misses import refuse_near_misses

if TYPE_CHECKING:
    from vllm import SamplingParams


def sampling_params(
    decoding: Decoding | None = "resdec",
    *,
    extra_args: Mapping[str, Any] | None = None,
    **sampling: Any,
) -> "SamplingParams":
    """`vllm.SamplingParams(**sampling)`, with a `decoding` value as the server takes it.

    A bad value raises `ValueError`.
    """
    _require_plugin()
    from vllm import SamplingParams

    refuse_near_misses({FIELD: decoding}, extra_args, "extra_args")
    arguments = flatten(decoding, extra_args)[1] or dict(extra_args or {})
    return SamplingParams(extra_args=arguments or None, **sampling)


@cache
def _require_plugin() -> None:
    require_supported_vllm()
    if not metadata.entry_points(group="vllm.logits_processors", name="resdec"):
        raise RuntimeError(
            "resdec-vllm is importable but not installed, so vLLM would ignore `decoding`. "
            "Install it with pip or uv."
        )
