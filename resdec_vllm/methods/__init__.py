"""The decoding methods, one in each folder. A new one needs only a place in `METHODS`."""

from resdec_vllm.methods.base import Method
from resdec_vllm.methods.grounded import Grounded
from resdec_vllm.methods.resdec import ResDec

__all__ = ["DEFAULT", "METHODS", "STANDARD", "Method"]

METHODS: dict[str, type[Method]] = {each.name: each for each in (ResDec, Grounded)}
# What a `decoding` object means when it names no method.
DEFAULT: type[Method] = ResDec
# No method at all.
STANDARD = "standard"
