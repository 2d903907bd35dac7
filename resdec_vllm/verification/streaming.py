"""Verifying a chat completion's server-sent events while they flow."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from functools import partial
from typing import Any, NamedTuple

from resdec_vllm.verification.asking import Asker
from resdec_vllm.verification.check import Check
from resdec_vllm.verification.probes import Outcome, Probe
from resdec_vllm.verification.results import Verification

Events = AsyncGenerator[str, None]
Chunk = dict[str, Any]
# Takes an answer's result, and the seconds that it came after the answer's last token.
OnResult = Callable[[Verification, float], None]
_PREFIX = "data: "
_HEAD = "id", "object", "created", "model", "usage"
# These describe a chunk's tokens, so they travel with its text and not with its finish reason.
_WITH_TEXT = "delta", "logprobs", "token_ids"


def chunk_in(event: str) -> Chunk | None:
    """None for an event with no choice: the usage, an error, or "[DONE]"."""
    data = event.removeprefix(_PREFIX)
    chunk: Chunk = json.loads(data) if data.startswith("{") else {}
    return chunk if chunk.get("choices") else None


def _event(chunk: Chunk, choice: Chunk) -> str:
    data = json.dumps(chunk | {"choices": [choice]}, ensure_ascii=False, separators=(",", ":"))
    return f"{_PREFIX}{data}\n\n"


class _Choice:
    """One of a request's `n` answers. vLLM sends each in chunks of its own."""

    def __init__(self, index: int, check: Check) -> None:
        self.check = check
        self.closed_at: float | None = None
        self._empty: Chunk = {"index": index, "delta": {}, "logprobs": None, "finish_reason": None}
        self._head: Chunk = {}
        self._last: Chunk | None = None

    def passed_on(self, event: str, chunk: Chunk) -> Iterator[str]:
        """What can be sent at once of a chunk whose text the check has been fed."""
        [choice] = chunk["choices"]
        self._head = {key: chunk[key] for key in _HEAD if key in chunk}
        delta, text = choice["delta"], self.check.take()
        if choice.get("finish_reason") is not None:
            self._last = chunk
            early = {key: choice[key] for key in _WITH_TEXT if key in choice}
            chunk["choices"] = [choice | dict.fromkeys(early) | {"delta": {}}]
            chunk, choice = self._head, self._empty | early
        elif text == (delta.get("content") or ""):
            yield event
            return
        if text or delta.get("content"):
            choice["delta"] = delta | {"content": text}
        if any(choice["delta"].values()) or choice.get("logprobs") or choice.get("token_ids"):
            yield _event(chunk, choice)

    def released(self, on_result: OnResult) -> Iterator[str]:
        """What has waited for the check. Once that is done, the last chunk has its result."""
        if text := self.check.take():
            yield _event(self._head, self._empty | {"delta": {"content": text}})
        if self.closed_at and self.check.is_done:
            on_result(result := self.check.result(), time.monotonic() - self.closed_at)
            # A stream that broke off has no finish reason.
            last = self._last or self._head | {"choices": [self._empty]}
            yield _event(last, last["choices"][0] | {"verification": result.model_dump()})


class _Read(NamedTuple):
    choice: int
    probe: Probe
    outcome: Outcome
    is_shared: bool


async def verified(
    events: Events, new_check: Callable[[], Check], asker: Asker, on_result: OnResult
) -> Events:
    """Checks work in a thread, one call at a time, so that other streams need not wait for them."""
    inbox: asyncio.Queue[str | _Read | None] = asyncio.Queue()  # None ends the events
    choices: dict[int, _Choice] = {}
    tail: list[str] = []

    async def receive() -> None:
        try:
            async with aclosing(events):
                async for event in events:
                    inbox.put_nowait(event)
        finally:
            inbox.put_nowait(None)

    def post(index: int, probe: Probe, is_shared: bool, reading: asyncio.Future[Outcome]) -> None:
        if not reading.cancelled():
            inbox.put_nowait(_Read(index, probe, reading.result(), is_shared))

    async def feed(index: int, text: str, last: bool) -> None:
        if last:
            choices[index].closed_at = time.monotonic()
        for probe in await asyncio.to_thread(choices[index].check.feed, text, last):
            reading, is_shared = asker.ask(probe)
            reading.add_done_callback(partial(post, index, probe, is_shared))

    def released(index: int) -> Iterator[str]:
        yield from choices[index].released(on_result)
        if choices[index].check.is_done:
            del choices[index]

    receiving, has_ended = asyncio.create_task(receive()), False
    try:
        with asker:
            while choices or not has_ended:
                item, ready = await inbox.get(), list[str]()
                if item is None:
                    has_ended = True
                    for index in [i for i, choice in choices.items() if not choice.closed_at]:
                        await feed(index, "", last=True)
                        ready += released(index)
                elif isinstance(item, _Read):
                    if item.choice in choices:
                        await asyncio.to_thread(choices[item.choice].check.settle, *item[1:])
                        ready += released(item.choice)
                elif (chunk := chunk_in(item)) is None:
                    tail.append(item)
                else:
                    [given] = chunk["choices"]
                    if (index := given["index"]) not in choices:
                        choices[index] = _Choice(index, new_check())
                    is_last = given.get("finish_reason") is not None
                    await feed(index, given["delta"].get("content") or "", is_last)
                    ready += *choices[index].passed_on(item, chunk), *released(index)
                for event in ready:
                    yield event
        await receiving
        for event in tail:
            yield event
    finally:
        receiving.cancel()
