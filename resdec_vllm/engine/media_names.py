"""The guard's rule for media that a client names itself: a name holds only under its `cache_salt`.

vLLM keys its processor, engine and encoder caches by such a name, whoever sent it, so one client
could read another's image, or put its own in that place. Only the prefix cache has the salt.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from vllm.exceptions import VLLMValidationError

from resdec_vllm.engine.hooks import Hook


def _salted(names: Any, salt: Any) -> dict[str, list[str | None]]:
    """Each modality's names. A digest cannot be made to equal another salt's, or a content hash."""
    from vllm.multimodal.parse import parse_mm_uuids

    def digest(name: Any) -> str:
        return hashlib.sha256(json.dumps([salt, name]).encode()).hexdigest()

    return {
        modality: [None if name is None else digest(name) for name in each]
        for modality, each in parse_mm_uuids(names).items()
    }


def _salt_uuids(original: Callable[..., Any], renderer: Any, prompt: Any, **kwargs: Any) -> Any:
    """Every route's media passes here, with its salt, on the way to the first cache."""
    if uuids := prompt.get("multi_modal_uuids"):
        prompt = prompt | {"multi_modal_uuids": _salted(uuids, prompt.get("cache_salt"))}
    return original(renderer, prompt, **kwargs)


def _salt_hashes(original: Callable[..., Any], handler: Any, request: Any) -> Any:
    """The token route takes processed media, with hashes that nothing checks against the data."""
    # The type is asked, because a client can give other requests any attribute.
    if "features" in getattr(type(request), "model_fields", ()) and (features := request.features):
        _require_data(features)
        features.mm_hashes = _salted(features.mm_hashes, request.cache_salt)
    return original(handler, request)


def _require_data(features: Any) -> None:
    """The engine keeps no data under a salted hash, and would answer its absence with a 500."""
    sources = features.kwargs_data, features.kwargs_refs, features.mm_metadata
    for modality, hashes in features.mm_hashes.items():
        given = [source[modality] for source in sources if source]
        if any(all(items[i] is None for items in given) for i in range(len(hashes))):
            raise VLLMValidationError(
                "This server does not look media up by its hash. "
                "Send each item's kwargs_data, or its uuid in content_parts.",
                parameter="features",
            )


HOOKS = (
    *(
        Hook("vllm.renderers.base", f"BaseRenderer.{name}", ("self", "prompt"), _salt_uuids)
        for name in ("_process_tokens", "_process_tokens_async")
    ),
    Hook(
        "vllm.entrypoints.serve.engine.serving",
        "BaseServing._check_model",
        ("self", "request"),
        _salt_hashes,
    ),
)
