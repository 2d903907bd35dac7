"""What holds for a server's whole life, which an API process asks its workers for once."""

from collections.abc import Awaitable, Callable
from importlib import metadata
from typing import Any

from resdec_vllm.core.params import GroundedParams, Params
from resdec_vllm.decoding import method_of
from resdec_vllm.engine.hooks import Addition, Hook
from resdec_vllm.engine.refusals import why_refused, why_unavailable
from resdec_vllm.engine.version import own_version
from resdec_vllm.metrics import METHODS, metrics
from resdec_vllm.settings import current_settings

_CALL = "resdec_describe_decoder"


def _describe_decoder(worker: Any) -> dict[str, Any] | None:
    """None from a worker that does not sample."""
    processor = getattr(worker.model_runner, "resdec_processor", None)
    if processor is None or (decoder := processor.decoder) is None:
        return None
    reserved = {Params.method: decoder.history.reserved_bytes}
    if decoder.grounder:
        reserved[GroundedParams.method] = decoder.grounder.reserved_bytes
    return {"reserved": reserved, "fused": decoder.is_fused}


async def _set_gauges(
    original: Callable[..., Awaitable[None]], engine_client: Any, *args: Any, **kwargs: Any
) -> None:
    await original(engine_client, *args, **kwargs)
    series, settings, config = metrics(), current_settings(), engine_client.vllm_config
    series.build.labels(
        version=own_version(),
        vllm_version=metadata.version("vllm"),
        default_method=method_of(settings.default_decoding),
        history=settings.history,
    ).set(1)
    for method in METHODS:
        series.available.labels(method).set(why_refused(method, config) is None)
    if why_unavailable(config):
        return
    for decoder in filter(None, await engine_client.collective_rpc(_CALL)):
        for method, reserved in decoder["reserved"].items():
            series.history.labels(method).set(reserved)
            series.fused.labels(method).set(decoder["fused"])


HOOKS = (
    Addition("vllm.v1.worker.worker_base", "WorkerBase", _CALL, _describe_decoder),
    Hook(
        "vllm.entrypoints.launchers.api_server.entry",
        "init_app_state",
        ("engine_client",),
        _set_gauges,
    ),
)
