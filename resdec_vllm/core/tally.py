"""What one step did, for a server's metrics.

The device notes each row. The notes follow the step to the host, and are read with its tokens.
"""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from resdec_vllm.core.params import GroundedParams, Params
from resdec_vllm.core.slots import HostIndex

# A note is an int64: a slot, a position, and in its last byte two flags and a window's length.
_SLOT, _POSITION = 48, 8
_GROUNDED, _CHANGED = 128, 64


class Count(NamedTuple):
    method: str
    changed: bool  # whether the method gave another token the best logit
    window: int  # past positions that were aggregated; 0 if none were
    tokens: int


class Report(NamedTuple):
    counts: list[Count]
    seconds: dict[str, float]  # by method, and only of a timed step


def note_rows(places: Tensor, ids: Tensor, guided: Tensor, windows: Tensor | None) -> Tensor:
    """One note for each row of a pass. A grounded pass has no `windows`."""
    best = guided[:, :1]
    changed = ((guided > best) | ((guided == best) & (ids < ids[:, :1]))).any(dim=1)
    outcome = changed * _CHANGED + (_GROUNDED if windows is None else windows)
    return (places[:, 0] << _SLOT) + (places[:, 1] << _POSITION) + outcome


class Tally:
    def __init__(self, slots: HostIndex, device: torch.device, timed: bool = False) -> None:
        """`slots` has an entry for each request of the step."""
        self._slots, self._timed = slots.tolist(), timed
        self._moment = _HostMoment if device.type == "cpu" else _device_moment
        self._notes: list[Tensor] = []
        self._laps: list[tuple[bool, Any, Any]] = []
        self._last: Any = None

    def start(self) -> None:
        if self._timed:
            self._last = self._moment()

    def lap(self, grounded: bool) -> None:
        """The work since the start, or the last lap, was this method's."""
        if self._last is not None:
            self._laps.append((grounded, self._last, now := self._moment()))
            self._last = now

    def add(self, notes: Tensor) -> None:
        self._notes.append(notes.to("cpu", non_blocking=True))

    def report(self, drawn: Iterable[int]) -> Report:
        """Call it once the device has finished the step.

        `drawn` is how many tokens each request got: none for a prompt's chunk, and fewer than its
        rows if a draft was rejected. Its other rows are left out.
        """
        seconds: dict[str, float] = {}
        for grounded, start, end in self._laps:
            method = _method(grounded)
            seconds[method] = seconds.get(method, 0) + start.elapsed_time(end) / 1000
        return Report(self._count(drawn), seconds)

    def _count(self, drawn: Iterable[int]) -> list[Count]:
        left = dict(zip(self._slots, drawn, strict=True))
        totals: dict[int, int] = {}
        # In order of slot and position, without the repeats that pad a pass.
        for note in sorted({note for part in self._notes for note in part.tolist()}):
            if left.get(slot := note >> _SLOT):
                left[slot] -= 1
                totals[note & 0xFF] = totals.get(note & 0xFF, 0) + 1
        return [
            Count(_method(outcome >= _GROUNDED), outcome & _CHANGED > 0, outcome % _CHANGED, tokens)
            for outcome, tokens in totals.items()
        ]


def _method(grounded: bool) -> str:
    return GroundedParams.method if grounded else Params.method


class _HostMoment:
    def __init__(self) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, later: "_HostMoment") -> float:
        """In milliseconds, as a device's events have it."""
        return (later.seconds - self.seconds) * 1000


def _device_moment() -> torch.Event:
    event = torch.Event(enable_timing=True)
    event.record()
    return event
