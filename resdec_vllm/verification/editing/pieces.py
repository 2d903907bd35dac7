"""What an answer is split into."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

Span = tuple[int, int]


class Passage(NamedTuple):
    """A sentence, heading, table row or JSON string, at a code-point offset in the answer."""

    start: int
    text: str


class Kind(Enum):
    TEXT = auto()
    LABEL = auto()  # a line that is only a lead-in
    ITEM = auto()
    HEADING = auto()
    RULE = auto()
    ROW = auto()
    CODE = auto()


@dataclass(slots=True)
class Line:
    """A line, with any that continue its sentence, its JSON or its fenced code."""

    start: int
    body: int  # after the indent and any ">"
    indent: int
    after_blank: bool
    kind: Kind = Kind.TEXT
    level: int = 0  # of a heading
    number: Span | None = None  # the digits of a numbered item or heading


@dataclass(eq=False, slots=True)
class Element:
    """An element of a JSON array."""

    array: "Array"
    start: int
    end: int


@dataclass(eq=False, slots=True)
class Array:
    start: int  # inside the brackets
    end: int
    elements: list[Element] = field(default_factory=list)


@dataclass(slots=True)
class Document:
    """A JSON value, with the innermost array element around each of its passages."""

    start: int
    end: int
    holders: list[Element | None] = field(default_factory=list)


@dataclass(slots=True)
class Piece:
    """Text that stays or goes as one. Between pieces there is only white space and ">"."""

    line: Line
    start: int
    end: int
    passages: int
    leads: bool = False  # ends its line with a colon
    header: bool = False  # of a table
    document: Document | None = None

    @property
    def first(self) -> bool:
        return self.start == self.line.body
