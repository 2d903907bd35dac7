"""Whether a free answer gives a short truth, such as a name, a count or a measure.

Only an answer that plainly says something else is wrong. One that comes near is unclear.
"""

import re
import unicodedata
from decimal import Decimal
from difflib import SequenceMatcher
from functools import cache
from typing import Literal

from resdec_vllm.evaluation.benchmarks.numbers import ordinals, spellings
from resdec_vllm.evaluation.benchmarks.polar import is_open, leading_word
from resdec_vllm.evaluation.benchmarks.reading import is_english, opening
from resdec_vllm.evaluation.benchmarks.statements import NEGATION, PLURALS
from resdec_vllm.evaluation.benchmarks.terms import plain
from resdec_vllm.evaluation.benchmarks.units import UNITS

Match = Literal["right", "wrong", "unclear"]
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_FILLER = set(
    """it it's its is are was they they're this that there there's i see can in of image picture
    photo shows answer final says reads""".split()  # noqa: SIM905
)
_HEDGE = re.compile(r"\b(or|than|least|most|over|under|between|up to)\b|[<>\u2264\u2265]")
_NONE = re.compile(r"\b(no|none|not any|nobody)\b|n't (see )?any\b")
_NOTHING = ("none", "nothing", "nobody", "no 1")
# Beside a number, these make another amount of it. So do the ordinals: "two thirds".
_SCALING = set("quarter halve pair couple cent k b bn mn mil lakh crore".split())  # noqa: SIM905
_STRUCTURED = re.compile(r"\d[-/:.x]\d")  # as a date, a time or a score is


def match(text: str, truth: str, question: str) -> Match:
    found = _match(plain(text), plain(truth), question)
    # 1.500 and 1,500 each mean two things, so the other meanings must not fit either.
    others = ((True, False), (False, True)) if re.search(r"\d[.,]\d{3}", text + truth) else ()
    for ours, theirs in others if found == "wrong" else ():
        said, wanted = plain(text, comma_first=ours), plain(truth, comma_first=theirs)
        if _match(said, wanted, question) != "wrong":
            return "unclear"
    return found


def _match(said: str, truth: str, question: str) -> Match:
    if said == truth:
        return "right"
    if not said:
        return "unclear"
    numbers, rest = _numbers_and_rest(truth)
    leads = bool(numbers) and (truth.split()[0] in UNITS or truth.split()[0] not in rest)
    if len(numbers) == 1 and leads:
        return _quantity(said, numbers[0], rest, question)
    counts, others = _numbers_and_rest(said)
    if truth in _NOTHING and (counts or _NONE.search(said)):
        return _quantity(said, Decimal(0), [], question)
    if counts and not numbers and truth not in others:
        # The truth may be a number in other words. In English, "fire" is not Danish for four.
        if not is_english(opening(question)):
            return "right" if len(counts) == 1 and _is_spelled(counts[0], truth) else "unclear"
        if _is_spelled(counts[0], truth) or not set(others) - _FILLER:
            return "unclear"
    return _phrase(said, truth, question)


def _quantity(said: str, value: Decimal, unit: list[str], question: str) -> Match:
    numbers, rest = _numbers_and_rest(said)
    given, asked = _numbers_and_rest(plain(opening(question)))
    # "In 2020 there were 5" repeats a number of the question.
    found = set(numbers) - set(given) or set(numbers)
    if not found:
        if _NONE.search(said) and not re.search(r"\bno (idea|way|sé)\b", said):
            return "right" if value == 0 else "unclear"
        return "right" if _is_spelled(value, said) else "unclear"
    if len(found) > 1 or _HEDGE.search(said) or NEGATION.search(re.split(r"\d", said)[0]):
        return "unclear"
    if (_scaling(rest) ^ _scaling(unit)) - set(map(_symbol, asked)):
        return "unclear"
    ours, theirs = _units(rest), _units(unit)
    named = {_symbol(word) for word in (*rest, *asked)}
    has_the_unit = all(_symbol(word) in named for word in unit)
    if found == {value}:
        return (
            "wrong" if ours - theirs and theirs - ours else "right" if has_the_unit else "unclear"
        )
    # It may be the same amount in another unit: 5000 g for 5 kg, or 50% for 0.5.
    has_another = (ours and theirs and ours != theirs) or (set(rest) - _FILLER and not has_the_unit)
    [number] = found
    if numbers.count(number) > 1:  # "twenty twenty"
        return "unclear"
    # The M of 1.5M reads as metres.
    is_scaled = "%" in ours ^ theirs or (ours != theirs and _digits(number) == _digits(value))
    return "unclear" if has_another or is_scaled or _is_rounded(number, value) else "wrong"


def _scaling(words: list[str]) -> set[str]:
    return {word for word in map(_symbol, words) if word in _SCALING or word in ordinals()}


def _digits(number: Decimal) -> tuple[int, ...]:
    return number.normalize().as_tuple().digits


def _is_rounded(one: Decimal, other: Decimal) -> bool:
    """Whether one is the other with fewer decimals, as 0.33 is 1/3."""
    fewer, more = sorted(len(f"{each:f}".partition(".")[2]) for each in (one, other))
    return fewer < more and abs(one - other) < (Decimal(10) ** -fewer if fewer else Decimal("0.5"))


def _phrase(said: str, truth: str, question: str) -> Match:
    words, wanted, asked = said.split(), truth.split(), plain(question)
    if f" {truth} " in f" {said} ":
        # "The car is red" adds only the question's words, which may not offer the truth itself.
        echoed = () if f" {truth} " in f" {asked} " else plain(opening(question)).split()
        added = set(words) - set(wanted) - {"a", *_FILLER} - (set(echoed) - {"or", "and", "not"})
        return "unclear" if added else "right"
    if leading_word(said) and not is_open(question):  # the truth may be an unknown yes or no
        return "unclear"
    if _STRUCTURED.search(f"{truth} {said}") and _shape(said) != _shape(truth):
        return "unclear"
    # "Not closed" may mean open, and "None" no dogs.
    return "unclear" if NEGATION.search(said) or _is_near(said, truth) else "wrong"


def _is_near(said: str, truth: str) -> bool:
    """Another spelling, order, inflection or script, an abbreviation, or only a part."""
    ours, theirs = (
        [bare for word in each.split() if word not in _FILLER and (bare := _bare(word))]
        for each in map(_ordinals_in_digits, (said, truth))
    )
    if not (ours and theirs):
        return False
    joined, target = "".join(ours), "".join(theirs)
    if joined == target or _script(joined) != _script(target):
        return True
    if not target.isascii() and target in joined:  # some scripts have no spaces
        return True

    def within(some: list[str], others: list[str]) -> bool:
        return all(any(_alike(word, other) for other in others) for word in some)

    return any(
        within(some, others) or _has_initials(some, others)
        for some, others in ((ours, theirs), (theirs, ours))
    )


def _has_initials(words: list[str], others: list[str]) -> bool:
    """As "extra large" has those of XL, and "United States" most of USA's."""
    initials = "".join("x" if word == "extra" else word[0] for word in words)
    return len(initials) > 1 and any(
        1 < len(other) <= 4 and (other in initials or other[:-1] == initials) for other in others
    )


def _alike(one: str, other: str) -> bool:
    if one == other or any(map(str.isdigit, one + other)):
        return one == other
    short, long = sorted((one[:30], other[:30]), key=len)
    # An abbreviation is a word's start, as Jan is, or a few of its letters, as TV is.
    if len(short) <= 4 and long.startswith(short):
        return True
    if re.fullmatch("..|[^aeiou]{3,4}", short) and re.match(".*".join(short), long):
        return True
    return SequenceMatcher(None, one[:30], other[:30]).ratio() >= 0.75


def _ordinals_in_digits(text: str) -> str:
    for spelled, number in _plain_ordinals():
        text = f" {text} ".replace(f" {spelled} ", f" {number} ").strip()
    return text


@cache
def _plain_ordinals() -> list[tuple[str, int]]:
    """With "twenty-first" before "first"."""
    return [(plain(spelled), number) for spelled, number in reversed(ordinals().items())]


def _bare(word: str) -> str:
    """Without accents, punctuation, leading zeros, an ordinal's ending or an odd plural."""
    word = re.sub(r"(?<!\d)0+(?=\d)|(?<=\d)(st|nd|rd|th)$", "", PLURALS.get(word, word))
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word)))


def _script(text: str) -> str:
    return unicodedata.name(next(filter(str.isalpha, text), "a"), "").partition(" ")[0]


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _numbers_and_rest(text: str) -> tuple[list[Decimal], list[str]]:
    words = text.split()
    numbers = [Decimal(word) for word in words if _NUMBER.fullmatch(word)]
    return numbers, [word for word in words if not _NUMBER.fullmatch(word)]


def _is_spelled(value: Decimal, text: str) -> bool:
    return text in map(plain, spellings(value))


def _units(words: list[str]) -> set[str]:
    return {UNITS[word] for word in words if word in UNITS}


def _symbol(word: str) -> str:
    return UNITS.get(word, word.removesuffix("s"))
