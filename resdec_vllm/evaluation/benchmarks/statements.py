"""An English sentence with no yes or no, read by whether it affirms or denies the question."""

import re
from collections.abc import Sequence

from resdec_vllm.evaluation.benchmarks.reading import UNCLEAR, is_english

WORD = re.compile(r"[^\W_]+(?:'[a-z]+)?")
NEGATION = re.compile(
    r"n't\b|\b(no|not|none|cannot|never|neither|nothing|nobody|nowhere|zero|lacks?|absent|missing"
    r"|without|rather than|instead of|(free|devoid|absence) of)\b"
)
_TOKEN = re.compile(rf"{WORD.pattern}|[^\w\s]")
_DENYING_VALUE = re.compile(r"\b(false|null)\b|(?<![\w.,])(?<!\d:)0(?![.,:]?\w)")
# A comma in a list, as in "no cat, dog, or bird", does not end a negation's reach.
_CLAUSE_END = re.compile(r";| (?:but|and|though) |,(?!(?:(?! but | is | are )[^;])* n?or )")
# Words that add no place: "in the image", and all but the side of "to the left".
_NO_PLACE = re.compile(
    r"(^| )(in|on|within|from) (the|this|that|your)( provided| given)?"
    r" (image|imange|picture|photo(graph)?|scene|frame)\b| (on|to|at) the(?= (left|right)\b)"
)
_FILLER = set(
    """a an the any some is are was were do does there there's it it's they this that these of
    image imange picture photo""".split()  # noqa: SIM905
)
PLURALS = {"people": "person", "men": "man", "women": "woman", "children": "child"}
PLURALS |= {"mice": "mouse", "knives": "knife", "buses": "bus"}
# A negation reaches through these, to what is seen or not. "Can't" leaves "ca".
_OF_SEEING = set(
    """see seen visible present show shown contain include included depict depicted feature find
    found appear seem exist think believe have ha be to sign evidence real really actual actually
    clearly here anywhere at all scene frame photograph provided given pictured part view sight
    captured featured displayed detected i can ca one count number whatsoever""".split()  # noqa: SIM905
)
_RELATIONS = set(
    """in on at by with without under over above below beneath underneath behind beside near next
    inside outside between among against along across around atop off into onto from
    through""".split()  # noqa: SIM905
)
# Any other word after a noun may make another thing of it, as in "dog bowl".
_AFTER_A_NOUN = (
    _RELATIONS
    | _OF_SEEING
    | _FILLER
    | set("and or nor which who whose as for has too either rather instead".split())  # noqa: SIM905
)
_IMITATIONS = {"toy", "stuffed", "fake", "hot", "statue", "figurine", "sculpture"}
_SUPPOSED = re.compile(
    r"\b(if|whether|ask(s|ed|ing)?|question|maybe|perhaps|possibl[ey]|(look|check)\w* for"
    r"|(may|might|could|would)( not)? (be|have))\b"
)
# What leads into a remark on something: "with no collar", "that is not brown".
_ASIDE = re.compile(r"\b(with|(that|which|who)('s| \w+)?) ?$")
_THERE_IS = re.compile(r"\W*there\b")
# The rest of "not one dog, but two".
_QUANTITY = re.compile(r"\W*(\d+|two|three|four|five|several|many|multiple)\W*")


def read(sentence: str, question: str, *, opens: bool) -> str | None:
    """Both are in lower case. It is None if no clause is about the question.

    Only a sentence that `opens` the answer can leave its subject out, as "There is one." does.
    """
    asked = _content(_NO_PLACE.sub("", question))
    if NEGATION.search(question):
        return UNCLEAR
    if not is_english(f"{question} {sentence}"):
        # In another language, any word that is added could be a negation.
        exact = {(*asked,): "yes", ("no", *asked): "no", ("none",): "no"}
        return exact.get((*_content(sentence),), UNCLEAR) if asked else UNCLEAR
    sentence = _DENYING_VALUE.sub("no", _NO_PLACE.sub("", sentence))
    clauses = [sentence] if "and" in asked else filter(WORD.search, _CLAUSE_END.split(sentence))
    readings = {_clause(each, asked, opens and not at) for at, each in enumerate(clauses)} - {None}
    return UNCLEAR if len(readings) > 1 else next(iter(readings), None)


def _clause(clause: str, asked: Sequence[str], opens: bool) -> str | None:
    if _SUPPOSED.search(clause):
        return None
    negations = list(NEGATION.finditer(clause))
    if (rest := _after_restating(clause, asked)) is not None:
        readings = [_effect(clause, each, asked) for each in negations]
        if UNCLEAR in readings or readings.count("no") > 1:
            return UNCLEAR
        if "no" in readings:
            return "no"
        if _IMITATIONS.intersection(_content(" ".join(rest))[:1]):  # "The dog is a toy."
            return UNCLEAR
        # In "dog: unknown" the question's word is only a key.
        value = re.search(r"[:=]\W*(.*)", " ".join(rest))
        return UNCLEAR if value and not re.match(r"true|present|[1-9]", value[1]) else "yes"
    if _QUANTITY.fullmatch(clause):
        return UNCLEAR
    said = set(_content(NEGATION.sub(" ", clause)))
    if not negations:
        is_bare = said <= {"one"} and re.match(r"\W*(there|it|they)[ ']\w", clause)
        return "yes" if is_bare and opens else None
    # A part of the question may be denied, as in "It is not red", but nothing besides.
    if said - {*asked, "with"} - _OF_SEEING:
        return None
    is_plain = len(negations) == 1 and "or" not in asked and (opens or said & {*asked})
    return "no" if is_plain else UNCLEAR


def _effect(clause: str, negation: re.Match[str], asked: Sequence[str]) -> str:
    """In a clause that restates the question. It is "yes" if something else is denied."""
    before, after = clause[: negation.start()], clause[negation.end() :]
    is_aside = negation[0] in ("without", "rather than", "instead of") or _ASIDE.search(
        before[-40:]
    )
    matter = next((word for word in _content(after) if word in asked or word not in _OF_SEEING), "")
    first = re.escape(asked[0])
    if (between := _after_restating(before, asked)) is not None:
        # "The dog has no collar" takes the dog for granted, and "A dog is not ..." may not.
        granted = _THERE_IS.match(before) or re.search(rf"\bthe {first}", before)
        if is_aside:
            return "yes" if matter else UNCLEAR
        if not matter or re.match(
            r"( \w+ly)? (visible|present|shown|seen|\w*pic\w+|found)\b", after
        ):
            if set(_content(" ".join(between))) <= _OF_SEEING:
                return "no"
            # What is unseen may be a part of it: "a dog whose face is not visible".
            is_a_part = re.search(rf"\b(whose|its|{first}'s) ", before)
            return "yes" if granted and is_a_part else UNCLEAR
        may_be_absent = re.match(
            r"( be)? (\w{3,}ed|there|here|part|among|anywhere|within)\b", after
        )
        return "yes" if granted and not may_be_absent else UNCLEAR
    if matter in ("", *asked):
        return "no"
    if is_aside:
        if re.search(r"\bn?or\b", after):  # "a room with no cat or dog"
            return "no"
        # "A man with no hat walks a dog", and not "a room with no brown dog".
        reaches = re.match(rf"( an?| any)?( (?!an? |the )\w+){{1,2}} {first}", after)
        return UNCLEAR if reaches or not _content(before) else "yes"
    # In "no collar on the dog", the dog is taken for granted.
    return UNCLEAR if re.search(rf"\bthe {first}", after) else "no"


def _after_restating(text: str, asked: Sequence[str]) -> list[str] | None:
    """What follows the question's words, if the text has them in their order and their sense."""
    words = _TOKEN.findall(text)
    stems = list(map(_stem, words))
    for start in (at for at, stem in enumerate(stems) if stem in asked[:1]):
        at, is_same = start, not _IMITATIONS.intersection(stems[max(start - 3, 0) : start])
        for word in asked[1:]:
            if word not in stems[at + 1 :]:
                return None
            gap = words[at + 1 : (at := stems.index(word, at + 1))]
            # "On the floor under the table" is not "on the table".
            links = [each for each in gap if each in _RELATIONS or each in ("is", "are", "isn't")]
            is_same = is_same and not _RELATIONS.intersection(links[-1:])
        if is_same and not _alters(words[at], "".join(words[at + 1 : at + 2]), text):
            return words[at + 1 :]
    return None


def _alters(last: str, following: str, text: str) -> bool:
    """As "bowl" does to "a dog", and "the desk" to "the light is on"."""
    if last in _RELATIONS:
        return following.isalpha()
    if not following.isalpha() or last.endswith("'s"):
        return following == "-"
    # After "there are", an s is a plural's and not a verb's.
    is_verb = re.fullmatch(r"\w{2,}ing|\w{3,}(ed|ly)", following) or (
        following.endswith("s") and not _THERE_IS.match(text)
    )
    return not (is_verb or following in _AFTER_A_NOUN or NEGATION.match(following))


def _content(text: str) -> list[str]:
    return [_stem(word) for word in WORD.findall(text) if word not in _FILLER]


def _stem(word: str) -> str:
    return PLURALS.get(word, word).removesuffix("s").removesuffix("'")
