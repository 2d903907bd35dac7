"""The kept text, what was removed, and where each offset went."""

from bisect import bisect_right
from typing import NamedTuple

from resdec_vllm.verification.editing.source import Source


class Removal(NamedTuple):
    """A slice of the original answer that was removed."""

    start: int
    text: str


class Output:
    """Is told what to keep, from left to right. What that passes over is removed."""

    def __init__(self, source: Source) -> None:
        self.removals: list[Removal] = []
        self._source = source
        self._ready: list[str] = []
        self._read = 0
        self._written = 0
        # For each stretch: its start in the original, its removal, and its start there.
        self._stretches: list[tuple[int, int | None, int]] = []

    def keep(self, start: int, end: int, replacement: str | None = None) -> None:
        if start == end:
            return
        self.remove_to(start)
        text = replacement or self._source.text(start, end)
        self._stretches.append((start, None, self._written))
        self._ready.append(text)
        self._read = end
        self._written += len(text)

    def remove_to(self, end: int) -> None:
        if end > self._read:
            self._stretches.append((self._read, len(self.removals), 0))
            self.removals.append(Removal(self._read, self._source.text(self._read, end)))
            self._read = end

    def take(self) -> str:
        text = "".join(self._ready)
        self._ready.clear()
        return text

    def place(self, offset: int) -> tuple[int | None, int]:
        index = bisect_right(self._stretches, offset, key=lambda stretch: stretch[0])
        start, removal, there = self._stretches[index - 1]
        return removal, there + offset - start
