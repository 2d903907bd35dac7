"""The one vLLM release line whose internals this package knows."""

from functools import cache
from importlib import metadata

SUPPORTED = "0.36"


class IncompatibleVllmError(RuntimeError):
    pass


@cache
def own_version() -> str:
    return metadata.version("resdec-vllm")


def require_supported_vllm() -> None:
    try:
        installed = metadata.version("vllm")
    except metadata.PackageNotFoundError:
        raise IncompatibleVllmError(
            f"resdec-vllm serves through vLLM {SUPPORTED}, which is not installed. "
            f"Run: uv pip install 'vllm=={SUPPORTED}.*'"
        ) from None
    if not installed.startswith(f"{SUPPORTED}."):
        raise IncompatibleVllmError(
            f"resdec-vllm works with vLLM {SUPPORTED} only, but vLLM {installed} is installed. "
            f"Install 'vllm=={SUPPORTED}.*', or uninstall resdec-vllm."
        )
