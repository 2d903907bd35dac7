"""Numbers, in digits with any country's separators and in words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_WORDS = {word: at for at, word in enumerate(_SMALL)} | {
    word: 10 * at for at, word in enumerate(_TENS, 2)
}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
# By default a point is decimal. A comma is too, unless it can be one between thousands.
_WITH_POINT = re.compile(
    r"(-?)([1-9]\d{0,2}(?:[,']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|[1-9]\d*|0?)(?:\.(\d+))?"
)
_WITH_COMMA = re.compile(r"(-?)([1-9]\d{0,2}(?:[.']\d{3})+|[1-9]\d*|0)(?:,(\d+))?")
_FRACTION = re.compile(r"(-?\d{1,2})/([1-9]\d?)")
_LONGEST = 24  # characters; a longer run of digits is a code, which arithmetic would round


def value_of(term: str, *, comma_first: bool = False) -> Decimal | None:
    """`comma_first` reads 1,500 as one and a half, and 1.500 as fifteen hundred."""
    if len(term) > _LONGEST or not term[-1:].isdigit():
        return None
    if fraction := _FRACTION.fullmatch(term):
        return Decimal(fraction[1]) / Decimal(fraction[2])
    for pattern in (_WITH_COMMA, _WITH_POINT) if comma_first else (_WITH_POINT, _WITH_COMMA):
        if found := pattern.fullmatch(term):
            sign, whole, decimals = found.groups("")
            return Decimal(f"{sign}{re.sub(r'[^0-9]', '', whole) or 0}.{decimals or 0}")
    return None


def in_digits(terms: Sequence[str], *, comma_first: bool = False) -> Iterator[str]:
    """The terms, with each number as one term in one form. Number words are read in English."""
    at = 0
    while at < len(terms):
        sign = -1 if terms[at] in ("minus", "negative") else 1
        value, end = _number_at(terms, at + (sign < 0), comma_first)
        if value is None:
            yield terms[at]
            at += 1
        else:
            yield f"{(sign * value).normalize() + 0:f}"
            at = end


def _number_at(terms: Sequence[str], at: int, comma_first: bool) -> tuple[Decimal | None, int]:
    """The longest number that starts at `at`, and where it ends."""

    def term(offset: int = 0) -> str:
        return terms[at + offset] if at + offset < len(terms) else ""

    start, done, group = at, Decimal(0), value_of(term(), comma_first=comma_first)
    # Only a smaller number can follow: "twenty one" is one number, and "one twenty" is two.
    room, largest = 100, 10**12
    if term() == "half":
        group = Decimal("0.5")
    if group is not None:
        at, room = at + 1, 0
    while True:
        word = term()
        if word in _WORDS and _WORDS[word] < room and (at == start or word != "zero"):
            group, room = (group or Decimal(0)) + _WORDS[word], 10 if word in _TENS else 0
        elif word in _SCALES and _SCALES[word] < largest and (room < 100 or at == start or group):
            scaled = (Decimal(1) if group is None else group) * _SCALES[word]
            if _SCALES[word] > 100:
                done, group, largest = done + scaled, Decimal(0), _SCALES[word]
            elif scaled >= 10**4:
                break
            else:
                group = scaled
            room = 100
        elif group is None:
            return None, start
        elif word == "and" and room == 100 and term(1) in _WORDS:
            pass
        elif (word, term(1)) == ("and", "half"):
            group, room, at = group + Decimal("0.5"), 0, at + 1
        elif word == "point" and term(1) in _SMALL[:10]:
            place = Decimal(1)
            while term(1) in _SMALL[:10]:
                place, at = place / 10, at + 1
                group += place * _WORDS[term()]
            room = 0
        elif _FRACTION.fullmatch(word) and 0 < (part := value_of(word) or 0) < 1 <= group:
            group, room = group + part, 0
        else:
            break
        at += 1
    return done + (group or 0), at


@cache
def ordinals() -> dict[str, int]:
    """In English, up to the hundredth."""
    from num2words import num2words  # type: ignore[import-untyped]

    return {num2words(n, to="ordinal").removeprefix("one "): n for n in range(1, 101)}


@lru_cache(maxsize=1024)
def spellings(value: Decimal) -> set[str]:
    """In every language that num2words knows."""
    from num2words import CONVERTER_CLASSES, num2words

    found = set()
    number = int(value) if value == int(value) else float(value)
    for language in CONVERTER_CLASSES if abs(value) < 10**6 else ():
        with suppress(Exception):  # each language fails in its own way on what it cannot spell
            found.add(num2words(number, lang=language))
    return found
