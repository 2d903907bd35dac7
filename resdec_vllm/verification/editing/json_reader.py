"""Find JSON in an answer, and its strings. It may be cut off or malformed."""

import re
from collections.abc import Callable

from resdec_vllm.verification.editing.pieces import Array, Document, Element, Passage, Span
from resdec_vllm.verification.editing.source import Reader, Source, is_blank

PUNCTUATION = frozenset("[]{},:")
PLAIN = re.compile(r"[][{},:]|true|false|null|-?\d[\d.eE+-]*")
ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{0,4})|.|$)", re.DOTALL)


def _same_length(escape: re.Match[str]) -> str:
    """Spaces, or a letter and five "_", which keep its word in one piece and are no letters."""
    if len(escape[0]) == 6 and (letter := chr(int(escape[1], 16))).isalpha():
        return letter.ljust(6, "_")
    return " " * len(escape[0])


class JsonReader:
    def __init__(self, source: Source, found: Callable[[Passage], None]) -> None:
        self._source = source
        self._found = found
        self._prose_until = 0  # so that nested brackets are not each tried again

    def starts(self, start: int, *, alone: bool = False) -> Reader[bool]:
        """Whether JSON starts here. With no string it must be `alone` on its line, unlike "[1]"."""
        source = self._source
        if start < self._prose_until or (yield from source.at(start)) not in ("[", "{"):
            return False
        depth, end = 0, start
        while True:
            at, end = yield from self._token(end)
            token = source.text(at, end)
            if token.startswith('"'):
                after = yield from source.at((yield from source.skip(end, str.isspace)))
                if after in ("", ":", ",", "]"):
                    return True
            if not PLAIN.fullmatch(token):
                break
            depth += (token in "[{") - (token in "]}")
            if not depth:
                after = yield from source.at((yield from source.skip(end, is_blank)))
                if alone and after in ("", "\n"):
                    return True
                break
        self._prose_until = at
        return False

    def read(self, start: int) -> Reader[Document]:
        source = self._source
        document = Document(start, start)
        # Each open array, or None for an object, with the innermost element around it.
        stack: list[tuple[Array | None, Element | None]] = []
        previous = ""
        while True:
            at, end = yield from self._token(document.end)
            token = source.text(at, end)
            if not token or token[0] == "`":
                return document
            if token[0] != '"' and source.chars[at - 1] == "\n" and not PLAIN.fullmatch(token):
                return document  # never closed, and prose follows
            array, holder = stack[-1] if stack else (None, None)
            if token in ("]", "}"):
                stack.pop()
                if array:
                    array.end = at
                if stack and (outer := stack[-1][0]):
                    outer.elements[-1].end = end
            elif token not in (",", ":"):
                if array:
                    holder = Element(array, at, end)
                    array.elements.append(holder)
                if token in ("[", "{"):
                    stack.append((Array(end, end) if token == "[" else None, holder))
                elif token[0] == '"' and (array or previous == ":" or not stack):
                    inside = ESCAPE.sub(_same_length, token[1:]).removesuffix('"')
                    if inside:
                        document.holders.append(holder)
                        self._found(Passage(at + 1, inside))
            previous, document.end = token, end
            if not stack:
                return document

    def _token(self, offset: int) -> Reader[Span]:
        source = self._source
        start = yield from source.skip(offset, str.isspace)
        char = yield from source.at(start)
        if char in PUNCTUATION:
            return start, start + 1
        if char != '"':
            end = yield from source.skip(
                start, lambda c: not (c in PUNCTUATION or c == '"' or c.isspace())
            )
            return start, end
        end, escaped = start + 1, False
        # A string cannot hold a line break, so a missing quote spoils one line only.
        while (char := (yield from source.at(end))) not in ("", "\n"):
            end += 1
            if char == '"' and not escaped:
                break
            escaped = char == "\\" and not escaped
        return start, end
