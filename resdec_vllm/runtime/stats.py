"""What the steps did, for a server's metrics.

The device notes each row. The notes are copied to the host without waiting, and read later.
"""

import time
from collections import Counter, deque
from typing import Any

import torch
from torch import Tensor

from resdec_vllm.runtime.slots import HostIndex
from resdec_vllm.runtime.stages import stage

# A note is an int64: a slot, a position, and in its last byte a flag and a window's length.
_SLOT, _POSITION, _CHANGED = 48, 8, 128
# A prime, so that answers of a round length are not always timed at the same token.
_STEPS_PER_TIMING = 13
# Nobody takes the timings of an offline engine.
_MOST_TIMINGS = 10_000


@stage(1, 2, 2, 1)
def note_rows(places: Tensor, ids: Tensor, guided: Tensor, windows: Tensor | None) -> Tensor:
    best = guided[:, :1]
    changed = ((guided > best) | ((guided == best) & (ids < ids[:, :1]))).any(dim=1)
    outcome = changed * _CHANGED + (0 if windows is None else windows)
    return (places[:, 0] << _SLOT) + (places[:, 1] << _POSITION) + outcome


class StepStats:
    def __init__(self, slots: HostIndex, device: torch.device, timed: bool = False) -> None:
        """`slots` has an entry for each request of the step."""
        self._slots, self._timed = slots.tolist(), timed
        self._event = _HostEvent if device.type == "cpu" else _device_event
        self._notes: list[tuple[str, Tensor]] = []
        self._laps: list[tuple[str, Any, Any]] = []
        self._last: Any = None

    def start(self) -> None:
        if self._timed:
            self._last = self._event()

    def lap(self, method: str) -> None:
        """The work since the start, or the last lap, was this method's."""
        if self._timed:
            self._laps.append((method, self._last, now := self._event()))
            self._last = now

    def add(self, method: str, notes: Tensor) -> None:
        self._notes.append((method, notes.to("cpu", non_blocking=True)))

    def finish(self, drawn: Tensor) -> None:
        """`drawn` is how many tokens each request got.

        That is none for a prompt's chunk, and fewer than its rows if a draft was rejected.
        """
        self._drawn = drawn.to("cpu", non_blocking=True, copy=True)
        self.copied: Any = self._event()

    def seconds(self) -> dict[str, float]:
        seconds: dict[str, float] = {}
        for method, start, end in self._laps:
            seconds[method] = seconds.get(method, 0) + start.elapsed_time(end) / 1000
        return seconds

    def count_into(self, tokens: Counter[tuple[str, bool, int]]) -> None:
        left = dict(zip(self._slots, self._drawn.tolist(), strict=False))
        for method, notes in self._notes:
            # In order of slot and position, without the repeats that pad a pass.
            for note in sorted(set(notes.tolist())):
                if left.get(slot := note >> _SLOT):
                    left[slot] -= 1
                    tokens[method, note & _CHANGED > 0, note % _CHANGED] += 1


class Stats:
    """A worker's totals since they were last taken."""

    def __init__(self) -> None:
        self._steps = 0
        self._pending: deque[StepStats] = deque()
        # By method, whether it gave another token the best logit, and the past positions it used.
        self._tokens: Counter[tuple[str, bool, int]] = Counter()
        self._seconds: deque[tuple[str, float]] = deque(maxlen=_MOST_TIMINGS)

    def new_step(self, slots: HostIndex, device: torch.device) -> StepStats:
        self._steps += 1
        return StepStats(slots, device, timed=self._steps % _STEPS_PER_TIMING == 1)

    def add(self, step: StepStats, drawn: Tensor) -> None:
        """The device may still be working on this step, or on earlier ones."""
        step.finish(drawn)
        self._pending.append(step)
        while self._pending and self._pending[0].copied.query():
            self._count_oldest()

    def take(self) -> dict[str, list[Any]]:
        """Waits for the device."""
        while self._pending:
            self._pending[0].copied.synchronize()
            self._count_oldest()
        tokens, self._tokens = self._tokens, Counter()
        seconds = [self._seconds.popleft() for _ in range(len(self._seconds))]
        return {"tokens": [(*key, count) for key, count in tokens.items()], "seconds": seconds}

    def _count_oldest(self) -> None:
        step = self._pending.popleft()
        step.count_into(self._tokens)
        self._seconds.extend(step.seconds().items())


class _HostEvent:
    """Stands in for `torch.Event`, which a CPU lacks."""

    def __init__(self) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, later: "_HostEvent") -> float:
        return (later.seconds - self.seconds) * 1000

    def query(self) -> bool:
        return True


def _device_event() -> torch.Event:
    event = torch.Event(enable_timing=True)
    event.record()
    return event
