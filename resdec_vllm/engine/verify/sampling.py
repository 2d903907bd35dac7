"""Checking answers after they are sent, for the metrics alone."""

import asyncio
from collections import defaultdict
from contextlib import aclosing
from typing import Any

from resdec_vllm.engine.verify.verifier import Verifier
from resdec_vllm.serving.metrics import SAMPLE, metrics
from resdec_vllm.verification.streaming import Events, chunk_in

# Each holds its request's pictures in memory.
_MOST_AT_ONCE = 4
_running: set[asyncio.Task[None]] = set()


def observed(response: Any, verifier: Verifier, engine: Any) -> Any:
    """`response`, whole or streamed, exactly as it is."""
    if not verifier.has_picture:
        return response
    if not hasattr(response, "choices"):
        return _observed_stream(response, verifier, engine)
    _check_later(response.choices[0].message.content or "", verifier, engine)
    return response


async def _observed_stream(events: Events, verifier: Verifier, engine: Any) -> Events:
    pieces = defaultdict(list)
    async with aclosing(events):
        async for event in events:
            if chunk := chunk_in(event):
                [choice] = chunk["choices"]
                pieces[choice["index"]].append(choice["delta"].get("content") or "")
                # A handler that translates the stream need not read it to its end.
                if choice["index"] == 0 and choice.get("finish_reason"):
                    _check_later("".join(pieces[0]), verifier, engine)
            yield event


def _check_later(answer: str, verifier: Verifier, engine: Any) -> None:
    """Of a request's several answers, the first stands for all."""

    async def check() -> None:
        with verifier.asker:
            await verifier.verify(answer)

    room = engine.vllm_config.scheduler_config.max_num_seqs
    if len(_running) >= _MOST_AT_ONCE or 2 * engine.get_num_unfinished_requests() >= room:
        metrics().verify.shed.inc()
        return
    verifier.counted_as = SAMPLE
    _running.add(task := asyncio.create_task(check()))
    task.add_done_callback(_running.discard)
