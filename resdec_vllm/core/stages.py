"""A step is a few stages: functions of tensors alone, which are called through a `Run`."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Run(Protocol):
    """Calls a stage, or something faster that gives the same result."""

    def __call__(self, stage: Callable[..., Result], /, *arguments: Any) -> Result: ...


def plainly(stage: Callable[..., Result], /, *arguments: Any) -> Result:
    return stage(*arguments)
