"""Decide which pieces stay, from what is under what."""

from collections.abc import Sequence
from dataclasses import dataclass

from resdec_vllm.verification.editing.layout import Layout
from resdec_vllm.verification.editing.pieces import Kind, Line, Piece, Span

# Each line is tried against every open scope, so lead-ins may not nest without end.
MAX_LEAD_DEPTH = 32


@dataclass(slots=True)
class Scope:
    """A heading, rule, list item or lead-in, while lines may still come under it."""

    piece: Piece
    index: int
    waiting: bool  # for something under it to be kept
    doubted: bool
    child: Line | None = None  # the first line under it

    def holds(self, line: Line) -> bool:
        own, child = self.piece.line, self.child
        if line.kind is Kind.RULE:
            return False
        if own.kind in (Kind.HEADING, Kind.RULE):
            return line.kind is not Kind.HEADING or line.level > own.level
        if line.indent > own.indent:
            return True
        if own.kind is Kind.ITEM:
            # Models often leave the bullets under "1. Fruit:" unindented.
            bullet = line.kind is Kind.ITEM and not line.number and line.indent == own.indent
            return bullet and self.piece.leads and bool(own.number)
        # A lead-in holds the block that follows it, or the run of sections.
        if child is None:
            return True
        if line.kind is Kind.HEADING:
            return child.kind is Kind.HEADING and line.level >= child.level
        if child.kind in (Kind.HEADING, Kind.LABEL):
            return True
        return line.kind is child.kind and (line.kind is Kind.ITEM or not line.after_blank)


class Outline:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._scopes: list[Scope] = []
        self._dropped: Scope | None = None  # the list item that is going whole
        self._last_went = False

    def add(self, piece: Piece, doubted: bool, cuts: Sequence[Span] = ()) -> None:
        line = piece.line
        if piece.first:
            self._enter(line)
        index = self._layout.add(piece)
        went_before, self._last_went = self._last_went, True
        if self._dropped:
            return
        item = piece.first and line.kind is Kind.ITEM
        if line.kind is Kind.RULE:
            # It would open the answer, or underline nothing.
            if not (went_before and (self._layout.empty or not line.after_blank)):
                self._open(piece, index, waiting=True, doubted=went_before)
        elif line.kind is Kind.HEADING:
            # Without it, its text would seem to belong to the heading before. So even a doubted
            # heading stays while anything under it does.
            self._open(piece, index, waiting=True, doubted=doubted)
        elif item and not piece.passages and not piece.document:
            # A bare marker, as at a cut, is not worth keeping a heading for.
            self._open(piece, index, waiting=True, doubted=went_before)
        elif doubted and not piece.header:
            if item:
                self._dropped = Scope(piece, index, waiting=False, doubted=True)
        elif piece.leads and len(self._scopes) < MAX_LEAD_DEPTH:
            self._open(piece, index, waiting=True, doubted=False)
        else:
            self._keep(index, cuts)
            if item:
                self._open(piece, index, waiting=False, doubted=False)

    def finish(self) -> None:
        self._close(0)
        self._layout.finish()

    def _open(self, piece: Piece, index: int, *, waiting: bool, doubted: bool) -> None:
        self._scopes.append(Scope(piece, index, waiting, doubted))
        self._last_went = doubted

    def _enter(self, line: Line) -> None:
        """Close the scopes that this line is not under."""
        if self._dropped and self._dropped.holds(line):
            return
        self._dropped = None
        for depth, scope in enumerate(self._scopes):
            if not scope.holds(line):
                self._close(depth)
                break
            scope.child = scope.child or line

    def _close(self, depth: int) -> None:
        while len(self._scopes) > depth:
            scope = self._scopes.pop()
            if scope.waiting and not scope.child and not scope.doubted:
                self._keep(scope.index)

    def _keep(self, index: int, cuts: Sequence[Span] = ()) -> None:
        waiting = []
        for scope in reversed(self._scopes):
            if not scope.waiting:
                break
            scope.waiting = False
            waiting.append(scope.index)
        for above in reversed(waiting):
            self._layout.keep(above)
        self._layout.keep(index, cuts)
        self._last_went = False
