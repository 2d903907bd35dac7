"""Whether a free answer gives a short truth, such as a name, a count or a measure.

Only an answer that plainly says something else is wrong. One that comes near is unclear.
"""

import re
import unicodedata
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Literal

from resdec_vllm.evaluation.benchmarks.numbers import spellings
from resdec_vllm.evaluation.benchmarks.polar import is_open, leading_word
from resdec_vllm.evaluation.benchmarks.reading import is_english, opening
from resdec_vllm.evaluation.benchmarks.statements import NEGATION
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
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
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
    ours, theirs = _units(rest), _units(unit)
    named = {_symbol(word) for word in (*rest, *asked)}
    has_the_unit = all(_symbol(word) in named for word in unit)
    if found == {value}:
        return (
            "wrong" if ours - theirs and theirs - ours else "right" if has_the_unit else "unclear"
        )
    # It may be the same amount in another unit: 5000 g for 5 kg, or 50% for 0.5.
    has_another = (ours and theirs and ours != theirs) or (set(rest) - _FILLER and not has_the_unit)
    return "unclear" if has_another or "%" in ours ^ theirs else "wrong"


def _phrase(said: str, truth: str, question: str) -> Match:
    words, wanted, asked = said.split(), truth.split(), plain(question)
    if f" {truth} " in f" {said} ":
        # "The car is red" adds only the question's words, which may not offer the truth itself.
        echoed = () if f" {truth} " in f" {asked} " else plain(opening(question)).split()
        added = set(words) - set(wanted) - {"a", *_FILLER} - (set(echoed) - {"or", "and", "not"})
        return "unclear" if added else "right"
    if leading_word(said) and not is_open(question):  # the truth may be an unknown yes or no
        return "unclear"
    if _STRUCTURED.search(truth) and _shape(said) != _shape(truth):
        return "unclear"
    return "unclear" if _is_near(words, wanted) else "wrong"


def _is_near(words: list[str], wanted: list[str]) -> bool:
    """Another spelling, order, inflection or script, or only a part."""
    ours, theirs = (
        [bare for word in each if word not in _FILLER and (bare := _bare(word))]
        for each in (words, wanted)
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

    return within(theirs, ours) or within(ours, theirs)


def _alike(one: str, other: str) -> bool:
    if one == other or any(map(str.isdigit, one + other)):
        return one == other
    return SequenceMatcher(None, one[:30], other[:30]).ratio() >= 0.75


def _bare(word: str) -> str:
    """Without accents, punctuation, leading zeros or an ordinal's ending."""
    if word in _ORDINALS:
        return str(_ORDINALS.index(word) + 1)
    word = re.sub(r"(?<!\d)0+(?=\d)|(?<=\d)(st|nd|rd|th)$", "", word)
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
