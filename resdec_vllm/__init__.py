"""Residual Decoding (ResDec) for stock vLLM. Each name imports only what it needs, when used."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["generate", "guide_logits", "sampling_params", "verify"]

_HOMES = {
    "generate": "resdec_vllm.generation.api",
    "guide_logits": "resdec_vllm.methods.resdec.whole_rows",
    "sampling_params": "resdec_vllm.engine.offline",
    "verify": "resdec_vllm.verifying",
}

if TYPE_CHECKING:
    from resdec_vllm.engine.offline import sampling_params
    from resdec_vllm.generation.api import generate
    from resdec_vllm.methods.resdec.whole_rows import guide_logits
    from resdec_vllm.verifying import verify
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]
