"""Changing vLLM's functions, after checking that they are what we take them for."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from importlib.util import find_spec
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

import wrapt

from resdec_vllm.engine.version import SUPPORTED, IncompatibleVllmError


class Patch(NamedTuple):
    """Calls of the target go to `wrapper(original, *args, **kwargs)`."""

    # As "module:path(its, first, parameters)". With no brackets, `wrapper` is a method to add.
    target: str
    wrapper: Callable[..., Any]
    process: str = ""
    reason: str = ""

    def install(self) -> None:
        """Importing the module here would load worker code in the API process, and upset the
        order of imports that vLLM's CPU worker relies on.
        """
        module = self.target.partition(":")[0]
        try:
            found = find_spec(module) is not None
        except ModuleNotFoundError:
            found = False
        if not found:
            raise unexpected(module, "is missing")
        wrapt.register_post_import_hook(self._apply, module)

    def _apply(self, module: ModuleType) -> None:
        where, wraps, parameters = self.target.partition("(")
        path, _, name = where.partition(":")[2].rpartition(".")
        try:
            owner = attrgetter(path)(module) if path else module
            if not wraps:
                return setattr(owner, name, self.wrapper)
            original = getattr(owner, name)
        except AttributeError:
            raise unexpected(where, "is missing") from None
        found, wanted = [*inspect.signature(original).parameters], re.findall(r"\w+", parameters)
        if found[: len(wanted)] != wanted:
            raise unexpected(where, f"takes {found}, not {wanted}")

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return self.wrapper(original, *args, **kwargs)

        setattr(owner, name, wrapped)


def require_fields(dataclass_type: type, names: Iterable[str]) -> None:
    if missing := set(names) - {field.name for field in fields(dataclass_type)}:
        raise unexpected(dataclass_type.__name__, f"lacks {', '.join(sorted(missing))}")


def unexpected(where: str, problem: str) -> IncompatibleVllmError:
    return IncompatibleVllmError(
        f"resdec-vllm cannot attach to this vLLM: {where} {problem}. "
        f"It needs an unmodified vLLM {SUPPORTED}."
    )
