"""Residual Decoding (ResDec) for stock vLLM. Importing this package needs torch alone."""

from resdec_vllm.core.replay import guide_logits

__all__ = ["guide_logits"]
