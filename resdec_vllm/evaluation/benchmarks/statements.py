"""An English sentence with no yes or no, read by whether it affirms or denies the question."""

import re
from collections.abc import Sequence

from resdec_vllm.evaluation.benchmarks.reading import UNCLEAR, is_english

WORD = re.compile(r"[^\W_]+(?:'[a-z]+)?")
NEGATION = re.compile(
    r"n't\b|\b(no|not|none|cannot|never|neither|nothing|nobody|nowhere|zero|lacks?|absent|missing"
    r"|without|rather than|instead of|(free|devoid|absence) of)\b"
)
# A comma in a list, as in "no cat, dog, or bird", does not end a negation's reach.
_CLAUSE_END = re.compile(r";| (?:but|and|though) |,(?!(?:(?! but | is | are )[^;])* n?or )")
_FILLER = set(
    """a an the any some one is are was were do does there there's it it's they this that these in
    of on image imange picture photo""".split()  # noqa: SIM905
)
# A negation reaches through these, to what is seen or not.
_OF_SEEING = set(
    """see seen visible present show shown contain include included depict depicted feature find
    found appear seem exist think believe have be to sign evidence real actual actually clearly
    here anywhere at all scene frame photograph provided given pictured part view sight
    captured featured displayed detected""".split()  # noqa: SIM905
)
# What leads into a remark on something: "with no collar", "that is not brown".
_ASIDE = re.compile(r"\b(with|(that|which|who)('s| \w+)?) ?$")
_THERE_IS = re.compile(r"\W*there\b")
_NOTHING_THERE = re.compile(r"\W*(no\b|there\b|i\b|(the|this) (image|picture|photo))")


def read(sentence: str, question: str) -> str:
    """Both are in lower case. The clause that counts repeats the question's words, in order."""
    asked = _content(question)
    if NEGATION.search(question):
        return UNCLEAR
    if not is_english(f"{question} {sentence}"):
        # In another language, any word that is added could be a negation.
        exact = {(*asked,): "yes", ("no", *asked): "no", ("none",): "no"}
        return exact.get((*_content(sentence),), UNCLEAR) if asked else UNCLEAR
    for clause in *_CLAUSE_END.split(sentence), sentence:
        if _repeats(clause, asked):
            readings = [_effect(clause, each, asked) for each in NEGATION.finditer(clause)]
            if UNCLEAR in readings or readings.count("no") > 1:
                return UNCLEAR
            return "no" if "no" in readings else "yes"
    if negations := list(NEGATION.finditer(sentence)):
        return "no" if any(_denies(sentence, each, asked) for each in negations) else UNCLEAR
    is_bare = not any(_content(sentence)) and re.match(r"\W*(there|it|they)[ ']\w", sentence)
    return "yes" if is_bare else UNCLEAR  # as "There is one." is


def _effect(clause: str, negation: re.Match[str], asked: Sequence[str]) -> str:
    """In a clause that repeats the question. It is "yes" if something else is denied."""
    before, after = clause[: negation.start()], clause[negation.end() :]
    if _aims_at(after, asked):
        return "no"
    if _repeats(before, asked):
        # "The dog has no collar" takes the dog for granted, and "A dog is not ..." may not.
        granted = _THERE_IS.match(before) or re.search(rf"\bthe {re.escape(asked[0])}", before)
        if _is_aside(before, negation):
            return "yes"
        if re.match(r"( \w+ly)? (visible|present|shown|seen|depicted|pictured|found)\b", after):
            return "no"
        may_be_absent = re.match(
            r"( be)? (\w{3,}ed|there|here|part|among|anywhere|within)\b", after
        )
        return "yes" if granted and not may_be_absent else UNCLEAR
    if _is_aside(before, negation):
        if re.search(r"\bn?or\b", after):  # "a room with no cat or dog"
            return "no"
        # "A man with no hat walks a dog", and not "a room with no brown dog".
        reaches = re.match(rf"( an?| any)?( (?!an? |the )\w+){{1,2}} {re.escape(asked[0])}", after)
        return UNCLEAR if reaches or not _content(before) else "yes"
    if _repeats(after, asked) and _is_about_else(after, asked[0]):
        return UNCLEAR
    return "no"


def _denies(sentence: str, negation: re.Match[str], asked: Sequence[str]) -> bool:
    """In a sentence that puts the question in other words, if at all."""
    before, after = sentence[: negation.start()], sentence[negation.end() :]
    if _aims_at(_CLAUSE_END.split(after)[0], asked):
        return True
    # "There are no people" answers a question about a person.
    is_bare = not set(_content(before)) - {"i", "can"} - _OF_SEEING
    return bool(is_bare and _NOTHING_THERE.match(sentence) and not _is_about_else(after, ""))


def _aims_at(after: str, asked: Sequence[str]) -> bool:
    """Whether what follows a negation is the question's own matter, or nothing more."""
    rest = (word for word in _content(after) if word in asked or word not in _OF_SEEING)
    return (first := next(rest, None)) is None or first in asked


def _is_aside(before: str, negation: re.Match[str]) -> bool:
    is_preposition = negation[0] in ("without", "rather than", "instead of")
    return is_preposition or bool(_ASIDE.search(before[-40:]))


def _is_about_else(after: str, word: str) -> bool:
    """As in "no collar on the dog", where the dog is taken for granted."""
    place = r"(?!image|picture|photo|scene|frame)"
    return bool(re.search(rf"\b(on|around|by|near|beside|to) the {place}{re.escape(word)}", after))


def _repeats(text: str, asked: Sequence[str]) -> bool:
    said = iter(_content(text))
    return bool(asked) and all(word in said for word in asked)


def _content(text: str) -> list[str]:
    words = (word for word in WORD.findall(text) if word not in _FILLER)
    return [word.removesuffix("s").removesuffix("'") for word in words]
