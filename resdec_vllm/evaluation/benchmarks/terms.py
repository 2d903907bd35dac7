"""A short text in one form, whatever its case, articles, punctuation and way to write numbers."""

import re
import unicodedata

from resdec_vllm.evaluation.benchmarks.numbers import in_digits, value_of
from resdec_vllm.evaluation.benchmarks.units import UNITS

_SIGNS = str.maketrans(
    {"\u2044": "/", "\u066b": ".", "\u066c": ",", "\u2019": "'", "\u3002": " "}
    | dict.fromkeys("\u2010\u2012\u2013\u2014\u2212", "-")
)
_BEFORE_FRACTION = re.compile(r"(?=[\u00bc-\u00be\u2150-\u215e])")
_DIGIT = re.compile(r"\d")
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?: \d{3})+(?!\d)")
_INNER_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")
# A symbol, or a script that is written without spaces, needs no space beside a number.
_SET_APART = re.compile(r"[%°$€£¥]|(?<=\d)(?=[\u0e00-\ud7af])|(?<=[\u0e00-\ud7af])(?=\d)")
_WITH_UNIT = re.compile(r"(.*\d)-?([a-z/]+)")
_AROUND = "\"'`*_()[]{}\u2018\u201c\u201d\u00ab\u00bb\u00a1\u00bf\u300c\u300d"
_AFTER = ".,;:!?\u0964"


def plain(text: str, *, comma_first: bool = False) -> str:
    text = unicodedata.normalize("NFKC", _BEFORE_FRACTION.sub(" ", text)).casefold()
    text = _DIGIT.sub(lambda digit: str(int(digit[0])), text.translate(_SIGNS))
    text = _SPACED_THOUSANDS.sub(lambda number: number[0].replace(" ", ""), text)
    text = _SET_APART.sub(r" \g<0> ", _INNER_HYPHEN.sub(" ", text)).replace("per cent", "%")
    terms = [term for word in text.split() for term in _terms_of(word)]
    # An "a" at the end is no article, as in "vitamin A".
    kept = [term for term in terms[:-1] if term not in ("a", "an", "the")] + terms[-1:]
    return " ".join(in_digits(kept, comma_first=comma_first))


def _terms_of(word: str) -> list[str]:
    term = word.lstrip(_AROUND).rstrip(_AROUND + _AFTER)
    found = _WITH_UNIT.fullmatch(term[:40])
    if found and found[0] == term and found[2] in UNITS and value_of(found[1]) is not None:
        return list(found.groups())
    return [term] if term else []
