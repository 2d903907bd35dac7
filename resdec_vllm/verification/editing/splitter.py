"""Split an answer into pieces, line by line, as it comes."""

import re
from collections import deque

from resdec_vllm.verification.editing.json_reader import JsonReader
from resdec_vllm.verification.editing.pieces import Kind, Line, Passage, Piece
from resdec_vllm.verification.editing.sentences import COLONS, SentenceReader
from resdec_vllm.verification.editing.source import Reader, Source, is_blank

BOLD_LEVEL = 7  # a line in bold is a heading below "######"
MARKS = frozenset("#-+*•=_.) \t\r0123456789")
MARKER = re.compile(
    r"(?:(?P<hashes>#{1,6})(?:\s+|$)|(?P<bullet>[-+*•])(?:\s+|$))?"
    r"(?:(?:\*\*)?(?P<number>\d{1,3})[.)](?:\s+|$))?"
)
RULE = re.compile(r"[-*_=]{3,}")
BOLD = re.compile(r"\*\*[^*]*[^*.!?]\*\*:?")


class Splitter:
    def __init__(self, source: Source, *, expects_json: bool) -> None:
        self.passages: list[Passage] = []
        self.pieces: deque[Piece] = deque()
        self.has_code = False
        self._source = source
        self._expects_json = expects_json
        self._json = JsonReader(source, self.passages.append)
        self._sentences = SentenceReader(source, self._json)

    def run(self) -> Reader[None]:
        source = self._source
        end, previous = 0, None
        while True:
            body = yield from source.skip(end, lambda char: char.isspace() or char == ">")
            if not (yield from source.at(body)):
                return
            gap = source.text(end, body)
            prefix = gap.rpartition("\n")[2]
            indent = len(prefix.replace(">", "").expandtabs(4))
            # Many models start with one space, which nests nothing.
            line = Line(body - len(prefix), body, indent if indent > 1 else 0, gap.count("\n") > 1)
            end = yield from self._line(line, previous)
            previous = line

    def _line(self, line: Line, previous: Line | None) -> Reader[int]:
        source, body = self._source, line.body
        char = source.chars[body]
        if char in "`~" and (end := (yield from source.skip(body, char.__eq__))) - body >= 3:
            return (yield from self._fence(line, source.text(body, end)))
        if char == "|":
            line.kind = Kind.ROW
            end = yield from source.line_end(body)
            piece = self._add(
                line, body, end, body if source.text(body, end).strip("|-: ") else end
            )
            piece.header = line.after_blank or not previous or previous.kind is not Kind.ROW
            return end
        if char == '"' and self._expects_json and not previous:
            return (yield from self._prose(line, (yield from self._document(line, body, body)), 0))

        end = yield from source.skip(body, MARKS.__contains__)
        marks = source.text(body, end)
        after = yield from source.at(end)
        if after in ("", "\n") and RULE.fullmatch("".join(marks.split())):
            line.kind = Kind.RULE
            return self._add(line, body, source.trim(body, end), end).end
        marker = MARKER.match(marks + after.strip())
        assert marker  # every part of it is optional
        if marker["number"] and not marker["bullet"]:
            line.number = (body + marker.start("number"), body + marker.end("number"))
        text = body + marker.end()
        if marker[0]:
            line.kind = Kind.ITEM
        if marker["hashes"]:
            line.kind, line.level = Kind.HEADING, len(marker["hashes"])
        if marker["hashes"] or (yield from source.at(text)) in ("", "\n"):
            return self._add(line, body, (yield from source.line_end(body)), text).end
        return (yield from self._prose(line, body, text))

    def _prose(self, line: Line, end: int, text: int) -> Reader[int]:
        """Read the rest of a line from `end`. Its marker, if it has one, ends at `text`."""
        source = self._source
        while True:
            start = yield from source.skip(end, is_blank)
            if (yield from source.at(start)) in ("", "\n"):
                return end
            text = max(text, start)
            if (yield from self._json.starts(text, alone=text == line.body)):
                end = yield from self._document(line, start, text)
                continue
            # In "**1. Name**" the marker opens the emphasis.
            bold = source.text(start, text).find("**")
            end = yield from self._sentences.end(text if bold < 0 else start + bold)
            leads = yield from self._classify(line, start, end)
            self._add(line, start, end, text).leads = leads

    def _classify(self, line: Line, start: int, end: int) -> Reader[bool]:
        """Whether a sentence is a lead-in. If it is a whole line, that may change its kind."""
        source = self._source
        text = source.text(start, end)
        title = start == line.body and not line.indent and BOLD.fullmatch(text)
        if not (title or text.rstrip("*_").endswith(COLONS)):
            return False
        if (yield from source.at((yield from source.skip(end, is_blank)))) not in ("", "\n"):
            return False
        if title:
            line.kind, line.level = Kind.HEADING, BOLD_LEVEL
        elif start == line.body and line.kind is Kind.TEXT:
            line.kind = Kind.LABEL
        return not title

    def _fence(self, line: Line, fence: str) -> Reader[int]:
        source = self._source
        line.kind = Kind.CODE
        name = yield from source.skip(line.body + len(fence), is_blank)
        end = source.trim(line.body, (yield from source.skip(name, str.isalnum)))
        language = source.text(name, end).lower()
        self._add(line, line.body, end, end)
        named_json = language.startswith("json")
        may_be_json = named_json or not language
        while True:
            start = yield from source.skip(end, str.isspace)
            if not (yield from source.at(start)):
                return end
            if may_be_json and (yield from self._json.starts(start)):
                end = yield from self._document(line, start, start)
                continue
            may_be_json = named_json
            end = yield from source.line_end(start)
            self._add(line, start, end, end)
            self.has_code |= bool(source.text(start, end).strip(fence[0]))
            if source.text(start, end).endswith(fence):
                return end

    def _document(self, line: Line, start: int, text: int) -> Reader[int]:
        document = yield from self._json.read(text)
        self.pieces.append(
            Piece(line, start, document.end, len(document.holders), document=document)
        )
        return document.end

    def _add(self, line: Line, start: int, end: int, text: int) -> Piece:
        """Add a piece, whose passage is what it has from `text` on."""
        if text < end:
            self.passages.append(Passage(text, self._source.text(text, end)))
        self.pieces.append(Piece(line, start, end, int(text < end)))
        return self.pieces[-1]
