"""The answer so far, for readers that wait for the rest of it."""

from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

T = TypeVar("T")

# A reader yields when it needs text that has not come. It never learns where a chunk ended, so
# its result cannot depend on that.
Reader: TypeAlias = Generator[None, None, T]


def is_blank(char: str) -> bool:
    """Whether this is white space within a line."""
    return char != "\n" and char.isspace()


class Source:
    def __init__(self) -> None:
        self.chars: list[str] = []  # a string would be copied on every append
        self.closed = False

    def text(self, start: int, end: int) -> str:
        return "".join(self.chars[start:end])

    def at(self, offset: int) -> Reader[str]:
        """The character at `offset`, or "" past the end of the answer."""
        while offset >= len(self.chars):
            if self.closed:
                return ""
            yield
        return self.chars[offset]

    def skip(self, offset: int, test: Callable[[str], bool]) -> Reader[int]:
        """The first offset from here on whose character fails `test`."""
        while (char := (yield from self.at(offset))) and test(char):
            offset += 1
        return offset

    def line_end(self, offset: int) -> Reader[int]:
        """Where the line's text ends, before any white space."""
        end = yield from self.skip(offset, lambda char: char != "\n")
        return self.trim(offset, end)

    def trim(self, start: int, end: int) -> int:
        while end > start and self.chars[end - 1].isspace():
            end -= 1
        return end
