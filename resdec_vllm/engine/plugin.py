"""What vLLM's entry points load.

vLLM only logs a plugin's import error, so nothing that can fail happens on import of this module.
"""

from functools import cache

from resdec_vllm.engine.version import require_supported_vllm


@cache
def register() -> None:
    """The general plugin, which vLLM runs in each of its processes."""
    require_supported_vllm()
    from resdec_vllm.engine import patches
    from resdec_vllm.serving.settings import current_settings

    settings = current_settings()  # A bad setting stops the server before it loads a model.
    for patch in patches.PATCHES:
        patch.install()
    if settings.guard == "on":
        patches.install_guard()


def __getattr__(name: str) -> type:
    """The logits processor, which vLLM loads even when VLLM_PLUGINS shuts `register` out.

    Registering here too lets such a server refuse `decoding` instead of ignoring it.
    """
    if name != "ResDecProcessor":
        raise AttributeError(name)
    register()
    from resdec_vllm.engine.processor import ResDecProcessor

    return ResDecProcessor
