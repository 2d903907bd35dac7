"""Join the kept pieces, with the white space and the numbers that make them read as whole text."""

from collections.abc import Sequence

from resdec_vllm.verification.editing.output import Output
from resdec_vllm.verification.editing.pieces import Kind, Piece, Span
from resdec_vllm.verification.editing.source import Source


class Layout:
    def __init__(self, source: Source, output: Output) -> None:
        self._source = source
        self._output = output
        self._pieces: list[Piece] = []
        self._kept = -1  # the last piece that was kept
        # For each depth of list or heading: its last number, and how many of its entries went.
        self._counts: dict[tuple[Kind, int, int], tuple[int, int]] = {}

    @property
    def empty(self) -> bool:
        return self._kept < 0

    def add(self, piece: Piece) -> int:
        self._pieces.append(piece)
        return len(self._pieces) - 1

    def keep(self, index: int, cuts: Sequence[Span] = ()) -> None:
        """Write a piece without its `cuts`. The pieces since the last kept one are gone."""
        piece = self._pieces[index]
        for gone in self._pieces[self._kept + 1 : index]:
            self._renumber(gone, gone=True)
        self._separate(index)
        self._kept = index
        start = piece.start
        if (number := self._renumber(piece, gone=False)) and piece.line.number:
            self._output.keep(start, piece.line.number[0])
            self._output.keep(*piece.line.number, number)
            start = piece.line.number[1]
        for cut_start, cut_end in cuts:
            self._output.keep(start, cut_start)
            start = cut_end
        self._output.keep(start, piece.end)

    def finish(self) -> None:
        end = len(self._source.chars)
        start = self._pieces[-1].end if self._pieces else 0
        ends_line = self._source.text(start, end) in ("\n", "\r\n")
        if self._kept == len(self._pieces) - 1 or (ends_line and not self.empty):
            self._output.keep(start, end)
        self._output.remove_to(end)

    def _gap(self, index: int) -> Span:
        return self._pieces[index - 1].end if index else 0, self._pieces[index].start

    def _strength(self, index: int) -> tuple[int, bool, bool]:
        gap = self._source.text(*self._gap(index))
        return min(gap.count("\n"), 2), ">" not in gap, bool(gap)

    def _separate(self, index: int) -> None:
        """Of the gaps since the last kept piece, keep the one that separates most."""
        if index == self._kept + 1:
            self._output.keep(*self._gap(index))
            return
        if not self.empty:
            best = max(range(self._kept + 1, index + 1), key=self._strength)
            start, end = self._gap(best)
            if not self._pieces[best].first:
                self._output.keep(start, end)
                return
            self._output.keep(start, self._pieces[best].line.start)
        line = self._pieces[index].line
        if not self.empty or ">" in self._source.text(line.start, line.body) or line.indent:
            self._output.keep(line.start, line.body)

    def _renumber(self, piece: Piece, *, gone: bool) -> str | None:
        """Count a piece in its list, and return its number if that changes."""
        line = piece.line
        if not (piece.first and line.number):
            return None
        number = int(self._source.text(*line.number))
        depth = (line.kind, line.level, line.indent)
        last, missing = self._counts.get(depth, (0, 0))
        if number <= last:  # a new list
            missing = 0
        self._counts[depth] = (number, missing + gone)
        return str(number - missing) if missing else None
