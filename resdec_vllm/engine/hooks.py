"""Wrapping vLLM's functions, after checking that they are what we take them for."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from importlib.util import find_spec
from operator import attrgetter
from types import ModuleType
from typing import Any

import wrapt

from resdec_vllm.engine.version import SUPPORTED, IncompatibleVllmError


@dataclass(frozen=True)
class Hook:
    """Calls of `module.target` go to `wrapper(original, *args, **kwargs)`."""

    module: str
    target: str
    leading_parameters: tuple[str, ...]
    wrapper: Callable[..., Any]

    def install(self) -> None:
        _once_imported(self.module, self._wrap)

    def _wrap(self, module: ModuleType) -> None:
        where = f"{self.module}.{self.target}"
        original = _find(module, self.target)
        parameters = tuple(inspect.signature(original).parameters)
        if parameters[: len(self.leading_parameters)] != self.leading_parameters:
            raise unexpected(where, f"takes {parameters}, not {self.leading_parameters}")

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return self.wrapper(original, *args, **kwargs)

        owner, _, name = self.target.rpartition(".")
        setattr(attrgetter(owner)(module) if owner else module, name, wrapped)


@dataclass(frozen=True)
class Addition:
    """`module.owner` gains a method."""

    module: str
    owner: str
    name: str
    method: Callable[..., Any]

    def install(self) -> None:
        _once_imported(
            self.module, lambda module: setattr(_find(module, self.owner), self.name, self.method)
        )


def _once_imported(module: str, change: Callable[[ModuleType], None]) -> None:
    """Importing it here would load worker code in the API process, and upset the order of
    imports that vLLM's CPU worker relies on.
    """
    try:
        found = find_spec(module) is not None
    except ModuleNotFoundError:
        found = False
    if not found:
        raise unexpected(module, "is missing")
    wrapt.register_post_import_hook(change, module)


def _find(module: ModuleType, path: str) -> Any:
    try:
        return attrgetter(path)(module)
    except AttributeError:
        raise unexpected(f"{module.__name__}.{path}", "is missing") from None


def require_fields(dataclass_type: type, names: Iterable[str]) -> None:
    if missing := set(names) - {field.name for field in fields(dataclass_type)}:
        raise unexpected(dataclass_type.__name__, f"lacks {', '.join(sorted(missing))}")


def unexpected(where: str, problem: str) -> IncompatibleVllmError:
    return IncompatibleVllmError(
        f"resdec-vllm cannot attach to this vLLM: {where} {problem}. "
        f"It needs an unmodified vLLM {SUPPORTED}."
    )
