"""A request's prompt as vLLM rendered it, with its pictures fetched and decoded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass
class Captured:
    # Processing tells vLLM's cache that the engine has the pictures, so a prompt that will not be
    # sent must stop short of it.
    will_be_sent: bool
    prompt: Any = None  # a `TokensPrompt`
    engine_input: Any = None


_current: ContextVar[Captured | None] = ContextVar("captured", default=None)


@contextmanager
def capturing(will_be_sent: bool) -> Iterator[Captured]:
    before = _current.set(captured := Captured(will_be_sent))
    try:
        yield captured
    finally:
        _current.reset(before)


def process_for_engine(
    original: Callable[..., Any], renderer: Any, prompt: Any, *args: Any, **kwargs: Any
) -> Any:
    if (captured := _current.get()) is None:
        return original(renderer, prompt, *args, **kwargs)

    async def capture() -> Any:
        captured.prompt = prompt
        if not captured.will_be_sent:
            return {"type": "token", "prompt_token_ids": prompt.get("prompt_token_ids", [])}
        captured.engine_input = await original(renderer, prompt, *args, **kwargs)
        return captured.engine_input

    return capture()
