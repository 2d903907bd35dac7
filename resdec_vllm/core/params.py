"""Each method's parameters, for one request and for a batch of rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:  # commands that run no model start without torch
    from torch import Tensor

MIN_WINDOW = 1
MIN_CANDIDATES = 2
# What a server reserves memory for. The maths itself has no upper limits.
MAX_WINDOW = 16
MAX_CANDIDATES = 512
MAX_NOVELTY = 5


@dataclass(frozen=True)
class Params:
    method: ClassVar[str] = "resdec"

    alpha: float = 0.5
    beta: float = 0.1
    window: int = 8
    candidates: int = 128

    def __post_init__(self) -> None:
        _require_numbers(self, alpha=1, beta=1)
        for name, least in (("window", MIN_WINDOW), ("candidates", MIN_CANDIDATES)):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
                raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")

    def as_row(self) -> tuple[float, ...]:
        """The fields of `RowParams`."""
        return float(self.alpha), _log(self.beta), self.window, self.candidates, 0


@dataclass(frozen=True)
class GroundedParams:
    method: ClassVar[str] = "grounded"
    candidates: ClassVar[int] = 32

    alpha: float = 0.4
    beta: float = 0.03
    novelty: float = 2.5

    def __post_init__(self) -> None:
        _require_numbers(self, alpha=1, beta=1, novelty=MAX_NOVELTY)

    def as_row(self) -> tuple[float, ...]:
        return float(self.alpha), _log(self.beta), 0, self.candidates, float(self.novelty)


AnyParams = Params | GroundedParams


class RowParams(NamedTuple):
    """Each row's own parameters, as float32 columns of shape [rows, 1]."""

    alpha: Tensor
    log_beta: Tensor
    window: Tensor  # zero for a grounded row
    candidates: Tensor
    novelty: Tensor

    @classmethod
    def from_table(cls, table: Tensor) -> RowParams:
        """Later columns are not parameters."""
        return cls(*table.split(1, dim=1)[: len(cls._fields)])


def _require_numbers(params: AnyParams, **highest: int) -> None:
    for name, most in highest.items():
        value = getattr(params, name)
        if isinstance(value, bool) or not isinstance(value, Real) or value < 0 or not value <= most:
            raise ValueError(f"{name} must be a number from 0 to {most}, got {value!r}")


def _log(beta: float) -> float:
    """Taken on the host, where 1e-60 is not yet zero."""
    return math.log(beta) if beta else -math.inf
