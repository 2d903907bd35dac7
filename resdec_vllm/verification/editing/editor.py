"""Take text in, give passages out, and release what is kept once they are decided."""

from collections import deque
from typing import Any

from resdec_vllm.verification.editing.json_cuts import choose_cuts
from resdec_vllm.verification.editing.layout import Layout
from resdec_vllm.verification.editing.outline import Outline
from resdec_vllm.verification.editing.output import Output, Removal
from resdec_vllm.verification.editing.pieces import Passage
from resdec_vllm.verification.editing.schema import Schema
from resdec_vllm.verification.editing.source import Source
from resdec_vllm.verification.editing.splitter import Splitter


class Editor:
    """Edits one answer. No result depends on its chunks, or on when the decisions come.

    A passage's text is a slice of the answer, except that in a JSON string each escape is as many
    spaces, and the escape of a letter is that letter and five "_".

    Some doubted passages stay: a table's header, a heading with kept text under it, and a JSON
    string that is in no array, that `schema` needs, or whose JSON does not parse.
    """

    def __init__(self, schema: dict[str, Any] | None = None) -> None:
        self._schema = None if schema is None else Schema(schema)
        self._source = Source()
        self._splitter = Splitter(self._source, expects_json=schema is not None)
        self._reader = self._splitter.run()
        self._output = Output(self._source)
        self._outline = Outline(Layout(self._source, self._output))
        self._doubts: deque[bool] = deque()
        self._undecided = 0
        self._finished = False

    def feed(self, text: str) -> list[Passage]:
        """Add text, and return the passages that are now complete."""
        if self._source.closed:
            raise ValueError("the answer is closed")
        self._source.chars.extend(text)
        return self._read()

    def close(self) -> list[Passage]:
        """End the answer, and return its last passages."""
        self._source.closed = True
        return self._read()

    def decide(self, doubted: bool) -> None:
        """Give the fate of the oldest undecided passage."""
        if not self._undecided:
            raise ValueError("no passage is undecided")
        self._undecided -= 1
        self._doubts.append(doubted)
        self._edit()

    def take(self) -> str:
        """The kept text that has become final since the last call."""
        return self._output.take()

    @property
    def has_code(self) -> bool:
        """Whether a fenced block held anything but JSON. Such text gives no passage."""
        return self._splitter.has_code

    @property
    def removals(self) -> list[Removal]:
        return self._output.removals

    def place(self, offset: int) -> tuple[int | None, int]:
        """Where a passage's character ended up: in which removal, if any, and at what offset."""
        return self._output.place(offset)

    def _read(self) -> list[Passage]:
        next(self._reader, None)
        passages = self._splitter.passages.copy()
        self._splitter.passages.clear()
        self._undecided += len(passages)
        self._edit()
        return passages

    def _edit(self) -> None:
        pieces = self._splitter.pieces
        while pieces and pieces[0].passages <= len(self._doubts):
            piece = pieces.popleft()
            doubts = [self._doubts.popleft() for _ in range(piece.passages)]
            if document := piece.document:
                text = self._source.text(document.start, document.end)
                self._outline.add(piece, False, choose_cuts(text, document, doubts, self._schema))
            else:
                self._outline.add(piece, any(doubts))
        if self._source.closed and not pieces and not self._finished:
            self._finished = True
            self._outline.finish()
