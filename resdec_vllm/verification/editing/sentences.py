"""Find where a sentence ends."""

import re

from resdec_vllm.verification.editing.json_reader import JsonReader
from resdec_vllm.verification.editing.source import Reader, Source, is_blank

# A quote or bracket still open after this many characters is taken for a stray one.
MAX_QUOTED = 600
MAX_DEPTH = 16
# A shorter line was broken on purpose, not wrapped.
MIN_WRAPPED = 40

WIDE_STOPS = frozenset("。\uff01\uff1f\uff61")
STOPS = frozenset(".!?…।؟") | WIDE_STOPS
COLONS = (":", "\uff1a")
TWO_WAY = "\"'*_`"
PAIRS = dict(
    zip("([{“«「『【《\u2018\uff08" + TWO_WAY, ")]}”»」』】》\u2019\uff09" + TWO_WAY, strict=True)
)
CLOSERS = frozenset(PAIRS.values())
IN_WORDS = "'\u2019_"

NEVER_LAST = re.compile(
    r"(\b(Mrs?|Ms|Dr|Prof|Mt|[Ff]ig|vs|cf|approx|[Ee]\.g|[Ii]\.e)|(^|[:;,] )[*_]*\d\d?)\.$"
)
SELDOM_LAST = re.compile(r"(?<![\w'\u2019])([A-Za-z]|St|Jr|Sr|No|Inc|Co|Ltd|Ave)\.$")
OFTEN_LAST = re.compile(r"(\b(etc|ft|in|oz|lbs?|al|no)\.|\.\.|…|[^.!?])$")
# Words that start a sentence, and are no one's name.
OPENING = re.compile(r"An?|The|There|This|These|They|It|Its|He|She|His|Her|In|On|To|Some")


class SentenceReader:
    def __init__(self, source: Source, json: JsonReader) -> None:
        self._source = source
        self._json = json
        self._stray: set[int] = set()

    def end(self, start: int) -> Reader[int]:
        """The end of the sentence that starts here, without white space."""
        source = self._source
        opened: list[tuple[str, int]] = []  # the closer awaited, and where its opener is
        fallback = None  # the first end inside them, in case they never close
        last = ""  # the last character that is not a space or a closer
        offset = start
        while True:
            char = yield from source.at(offset)
            over = not char or (
                char == "\n" and not (yield from self._wraps(start, offset, opened))
            )
            if opened and (over or offset - opened[0][1] > MAX_QUOTED):
                if fallback is not None:
                    self._stray.update(at for _, at in opened)
                    return fallback
                opened.clear()
            if over or (
                char in "[{"
                and offset > start
                and not opened
                and (yield from self._starts_json(offset, last))
            ):
                return source.trim(start, offset)
            if char in PAIRS or char in CLOSERS:
                yield from self._track(offset, opened)
            offset += 1
            if char.isspace():
                if char == "\n" and opened and fallback is None:
                    fallback = source.trim(start, offset)
                last = last if last in COLONS else ""
                continue
            if char not in CLOSERS:
                last = char
            if last in STOPS and (yield from self._stops(start, offset)):
                if not opened:
                    return offset
                fallback = fallback or offset
            elif not opened:
                fallback = None

    def _starts_json(self, offset: int, last: str) -> Reader[bool]:
        """Whether JSON follows a preamble here. A plain list within a sentence is part of it."""
        pair = self._source.chars[offset] + (yield from self._source.at(offset + 1))
        if last in COLONS or pair[0] == "{" or pair in ("[{", "[\n", "[\r"):
            return (yield from self._json.starts(offset))
        return False

    def _wraps(self, start: int, offset: int, opened: list[tuple[str, int]]) -> Reader[bool]:
        """Whether the sentence goes on after this line break."""
        source = self._source
        end = source.trim(start, offset)
        if not opened and (end - start < MIN_WRAPPED or source.chars[end - 1] in COLONS):
            return False
        char = yield from source.at((yield from source.skip(offset + 1, is_blank)))
        return char.isalpha() if opened else char.islower()

    def _track(self, offset: int, opened: list[tuple[str, int]]) -> Reader[None]:
        """Open or close a quote, a bracket or emphasis."""
        char = self._source.chars[offset]
        before = self._source.chars[offset - 1] if offset else " "
        after = yield from self._source.at(offset + 1)
        awaited = [closer for closer, _ in opened]
        if char in IN_WORDS and before.isalnum() and after.isalnum():
            return
        doubled = char in "*_`" and opened[-1:] == [(char, offset - 1)]
        if char in awaited and not (char in TWO_WAY and (before.isspace() or doubled)):
            while opened.pop()[0] != char:
                pass
        elif char in PAIRS and offset not in self._stray and len(opened) < MAX_DEPTH:
            # Not inches, a product or a plural's apostrophe.
            if char in TWO_WAY and ((before.isascii() and before.isalnum()) or after.isspace()):
                return
            opened.append((PAIRS[char], offset))

    def _stops(self, start: int, end: int) -> Reader[bool]:
        """Whether the stop before `end`, with its closers, ends the sentence."""
        source = self._source
        after = yield from source.at(end)
        if source.chars[end - 1] in WIDE_STOPS:
            return after not in STOPS and (after not in CLOSERS or after in TWO_WAY)
        if not after.isspace():
            return False
        tail = source.text(max(start, end - 12), end)
        if NEVER_LAST.search(tail):
            return False
        seldom = SELDOM_LAST.search(tail)
        if not seldom and not OFTEN_LAST.search(tail):
            return True
        word = yield from source.skip(end, is_blank)
        char = yield from source.at(word)
        if seldom and char.isalnum():
            word_end = yield from source.skip(word, lambda c: c.isalnum() or c == ".")
            return bool(OPENING.fullmatch(source.text(word, word_end)))
        return not char.islower()
