"""Reading one request's probes from a server's engine."""

import asyncio
import time
from contextlib import aclosing
from functools import cache
from typing import Any
from uuid import uuid4

from resdec_vllm.engine.answers import is_internal
from resdec_vllm.engine.log import logger
from resdec_vllm.engine.verify.capture import Captured
from resdec_vllm.engine.verify.prompts import Prompts, sampling_params
from resdec_vllm.verification.probes import Outcome, Probe
from resdec_vllm.verification.tokens import Expansion

MOST_IN_FLIGHT = 64
_USUAL_PROMPT = 2048  # tokens, with a picture


def _limit(engine: Any) -> int:
    """Probes count against the limits past which vLLM refuses requests, so they take a quarter."""
    config = engine.vllm_config.scheduler_config
    requests, tokens = config.max_num_queued_reqs, config.max_num_queued_tokens
    limits = [config.max_num_seqs, MOST_IN_FLIGHT]
    limits += [requests // 4] if requests else []
    limits += [tokens // 4 // _USUAL_PROMPT] if tokens else []
    return max(1, int(min(limits)))


@cache
def _in_flight(engine: Any) -> asyncio.Semaphore:
    """All requests' probes. So a new request waits in the engine for one step's worth at most."""
    return asyncio.Semaphore(_limit(engine))


class Reader:
    def __init__(self, engine: Any, prompts: Prompts, captured: Captured, **routing: Any) -> None:
        """`routing` is the request's adapter, priority and data-parallel rank."""
        self._engine, self._prompts, self._routing = engine, prompts, routing
        # A request queues no more probes than can fly, so that it takes turns with the others.
        self._queued = asyncio.Semaphore(_limit(engine))
        self._rendering = asyncio.Lock()
        self._processed: list[tuple[Expansion, dict[str, Any]]] = []
        self._has_failed = False
        if captured.engine_input:
            self._remember(captured.prompt, captured.engine_input)

    async def read(self, probe: Probe) -> Outcome:
        is_internal.set(True)  # in this probe's own task
        async with self._queued, _in_flight(self._engine):
            try:
                try:
                    return await self._read(probe)
                except Exception:
                    # The engine may have evicted a picture that we took to be in its cache.
                    self._processed.clear()
                    return await self._read(probe)
            except Exception:
                if not self._has_failed:
                    logger.exception("A question about an answer failed.")
                self._has_failed = True
                return "failed"

    async def _read(self, probe: Probe) -> Outcome:
        async with self._rendering:
            prompt, ending = await asyncio.to_thread(self._prompts.of, probe)
            given = await self._engine_input(prompt)
        tokens = [*given["prompt_token_ids"], *ending]
        if len(tokens) >= self._engine.model_config.max_model_len:
            if self._fills_cache(given):
                # Processing has noted that the engine has these pictures, which it never will.
                hashes = [each for kind in given["mm_hashes"].values() for each in kind]
                self._engine.renderer.queue_mm_cache_invalidations(hashes)
            return "context_full"
        given = given | {"prompt_token_ids": tokens, "arrival_time": time.time()}
        given.pop("prompt", None)
        name = f"verify-{uuid4().hex}"
        outputs = self._engine.generate(given, sampling_params(), name, **self._routing)
        async with aclosing(outputs):  # Closing it is what aborts the request.
            *_, last = [output async for output in outputs]
        return self._prompts.reading(last)

    async def _engine_input(self, prompt: dict[str, Any]) -> dict[str, Any]:
        for expansion, processed in self._processed:
            same_media = processed["mm_hashes"].keys() == prompt["multi_modal_data"].keys()
            if same_media and (tokens := expansion.of(prompt["prompt_token_ids"])) is not None:
                return processed | {"prompt_token_ids": tokens}
        fresh: dict[str, Any] = await self._engine.renderer.process_for_engine_async(
            prompt, time.time()
        )
        self._remember(prompt, fresh)
        return fresh

    def _fills_cache(self, processed: dict[str, Any]) -> bool:
        """Whether it carries pictures to the engine's cache, which they should reach just once."""
        from vllm.multimodal.cache.base import MultiModalProcessorOnlyCache

        cache = self._engine.renderer.mm_processor_cache
        carries = any(item is not None for each in processed["mm_kwargs"].values() for item in each)
        return carries and not isinstance(cache, MultiModalProcessorOnlyCache | None)

    def _remember(self, prompt: dict[str, Any], processed: dict[str, Any]) -> None:
        if not self._fills_cache(processed):
            spans = (span for each in processed["mm_placeholders"].values() for span in each)
            end = max(span.offset + span.length for span in spans)
            expansion = Expansion(prompt["prompt_token_ids"], processed["prompt_token_ids"], end)
            self._processed.append((expansion, processed))
