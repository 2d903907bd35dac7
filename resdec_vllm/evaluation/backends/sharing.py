"""Work that a batch's variants share: the prompt's pass."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any


class FirstCall:
    """In each `replayed` block, a method's first call gives what it gave in the first block."""

    def __init__(self, owner: Any, name: str, **overrides: Any) -> None:
        self._owner, self._name, self._overrides = owner, name, overrides
        self._result: Any = None

    @contextmanager
    def replayed(self, again: bool) -> Iterator[None]:
        """`again` says that another block will follow. Without one, nothing is copied."""
        original, first = getattr(self._owner, self._name), True

        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal first
            if not first:
                return original(*args, **kwargs)
            first = False
            if self._result is None:
                given = {name: self._overrides.get(name, value) for name, value in kwargs.items()}
                self._result = original(*args, **given)
            # Generation writes into the KV cache that it is handed.
            result, self._result = self._result, deepcopy(self._result) if again else None
            return result

        # `generate` reads the signature to decide what to pass.
        call.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
        setattr(self._owner, self._name, call)
        try:
            yield
        finally:
            setattr(self._owner, self._name, original)
