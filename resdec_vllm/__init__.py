"""Residual Decoding (ResDec) for stock vLLM. Importing this package needs only torch and NumPy."""

from typing import TYPE_CHECKING

from resdec_vllm.core.replay import guide_logits

__all__ = ["guide_logits", "sampling_params"]

if TYPE_CHECKING:
    from resdec_vllm.engine.offline import sampling_params
else:

    def __getattr__(name: str) -> object:
        if name != "sampling_params":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from resdec_vllm.engine.offline import sampling_params

        return sampling_params
