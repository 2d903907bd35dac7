"""What a decoding method provides. The interface is not public.

A method's folder has its class, and `state.py`, `processor.py` and `explanation.py`. Those are
imported when they are first needed, so that commands which run no model start without torch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

if TYPE_CHECKING:
    from resdec_vllm.methods.explanation import Change, Trace
    from resdec_vllm.runtime.generate_call import Call
    from resdec_vllm.runtime.state import State, Worker


class Parameter(NamedTuple):
    """It is an integer if its default is."""

    default: float
    minimum: int
    maximum: int
    help: str
    grid: tuple[float, ...]  # what `resdec tune` tries
    setting: str | None = None  # the server's setting that lowers the maximum

    def field(self) -> Any:
        return field(default=self.default, metadata={"parameter": self})

    @property
    def is_integer(self) -> bool:
        return isinstance(self.default, int)

    @property
    def accepted(self) -> str:
        kind = "an integer" if self.is_integer else "a number"
        return f"{kind} from {self.minimum} to {self.maximum}"

    def accepts(self, value: Any) -> bool:
        is_typed = isinstance(value, Integral if self.is_integer else Real)
        return is_typed and not isinstance(value, bool) and self.minimum <= value <= self.maximum


@dataclass(frozen=True)
class Method(ABC):
    """A subclass is a method, and its instance is one request's parameters."""

    name: ClassVar[str]
    title: ClassVar[str]
    # The parameters that `resdec tune` searches together, in turn.
    search_stages: ClassVar[tuple[tuple[str, ...], ...]]
    # It reads the model's states at the positions of the prompt's one picture, and decodes a
    # prompt with none or several as standard.
    reads_image: ClassVar[bool] = False
    # It only lets words trade logits. Otherwise it also cuts each token that it gives no logit.
    only_trades: ClassVar[bool] = False

    @classmethod
    @cache
    def parameters(cls) -> Mapping[str, Parameter]:
        return {each.name: each.metadata["parameter"] for each in fields(cls)}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From accepted values, each in its parameter's type."""
        return cls(**{k: type(cls.parameters()[k].default)(v) for k, v in values.items()})

    @property
    @abstractmethod
    def pool_size(self) -> int:
        """How many of the best tokens it looks at."""

    @property
    def past_positions(self) -> int:
        """How many positions before the current one it reads, which no cache hit may skip."""
        return 0

    @property
    def min_p(self) -> float:
        """Of the baseline that it is compared with when sampling."""
        return 0

    def applies_to(self, prompt: str, constrained: bool) -> bool:
        """`constrained` says that a grammar holds the answer to its format."""
        return True

    def as_row(self) -> tuple[float, ...]:
        """What its step reads from the slot table."""
        return tuple(vars(self).values())

    @classmethod
    def new_state(cls, worker: Worker) -> State:
        """What serves all its requests in an engine."""
        state: State = import_module(f"{cls.__module__}.state").MethodState(worker)
        return state

    def logits_processor(self, call: Call) -> Any:
        """What serves one call of `generate` in transformers."""
        return import_module(f"{self.__module__}.processor").Processor(self, call)

    def explain(self, trace: Trace) -> dict[int, Change]:
        """Why each token in `trace.steps` changed."""
        return dict(import_module(f"{self.__module__}.explanation").changes_of(trace))
