"""Whether an answer says yes or no."""

import re

from resdec_vllm.evaluation.benchmarks import statements
from resdec_vllm.evaluation.benchmarks.polar_words import MEANINGS, folded
from resdec_vllm.evaluation.benchmarks.reading import LABEL, UNCLEAR, conclusion, opening
from resdec_vllm.evaluation.benchmarks.statements import NEGATION, WORD

_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n|(?<=[\u3002\u0964])")
_PAUSE = re.compile(r"[.,;:!()\u060c\u3001\u3002\u0964\u2013\u2014]| - ")
_MARKUP = " *_#>`\"'[]\u00a1\u00ab\u00bb\u201c\u201d\u300c\u300d"
_LABELLED = re.compile(rf"\b{LABEL}\W{{0,6}}(yes|no)\b")
_BOTH = re.compile(r"\b(yes ?(or|and|/) ?no|no ?(or|and|/) ?yes|(wait|actually),? yes)\b")
_DOUBT = re.compile(
    r"\b(not (sure|certain|clear|possible|able)|no (idea|way)|unsure|unclear|uncertain|unable"
    r"|doubt|unlikely"
    r"|(as|am|i'm) an? (text-based )?ai\b|the (cap)?ability to"
    r"|(impossible|hard|difficult) to|no (image|picture|photo) (is|was|has been|provided|attached))"
    r"|(n't|not) (know|tell|say|determine|answer|be determined|help|assist|view|process|access"
    r"|provide|have (enough|access|a specific|an image|an answer)|see (\w+ )?(image|picture|photo))"
)
# These have a negative word, and deny nothing.
_IDIOM = re.compile(
    r"\b(no|without( a| any)?) (doubt|question)\b|\bnot (only|just)\b|\b(nothing|none) but\b"
    r"|\b(?<=a )no[ -](?=\w)|\bno (less|fewer) than\b"
    r"|\b(nothing|none|nobody|no \w+) (except|other than|besides|apart from)\b"
)
# Before other words, a "no" may belong to them: "No collar is on the dog", "No centro há um cão".
_NO = re.compile(
    r"\W*(no\W+(there|it|the|i|they|he|she|this|that|not|because|hay|c'è)|nope|false)\b"
)
_AUXILIARY = re.compile(r"\W*(is|are|was|were|do|does|did|can|could|has|have|will|would)\b")
_ASKS_FOR_MORE = re.compile(r"\b(what|which|who|where|how|name|read|letter|size|direction)\b")


def is_open(question: str) -> bool:
    """Whether it plainly asks for something other than yes or no."""
    return not is_closed(question) and bool(_ASKS_FOR_MORE.search(opening(question)))


def is_closed(question: str) -> bool:
    """Whether it plainly asks for yes or no."""
    return bool(_AUXILIARY.match(opening(question)))


def yes_or_no(text: str, question: str) -> str:
    text = _IDIOM.sub("", folded(conclusion(text)))
    sentences = [
        each
        for each in _SENTENCE_END.split(text)
        if WORD.search(each) and not each.endswith("?")  # the question may be echoed
    ]
    if not sentences or _BOTH.search(first := sentences[0]):
        return UNCLEAR
    words = WORD.findall(first)
    if words[0] in ("yes", "yeah", "yep", "true"):
        return "yes"
    if said := leading_word(first):
        return said
    if _NO.match(first):
        return "no"
    if labelled := _LABELLED.search(text):
        return labelled[1]
    if said := MEANINGS.get(_PAUSE.sub("", sentences[-1]).strip(_MARKUP)):
        return said
    if "yes" in words and not _DOUBT.search(first):
        return UNCLEAR if NEGATION.search(first) else "yes"
    return _stated(sentences, folded(opening(question)))


def _stated(sentences: list[str], question: str) -> str:
    """What the first sentence about the question says, unless a later one says the opposite."""
    readings = []
    for at, sentence in enumerate(sentences):
        stated = statements.read(sentence, question, opens=not at)
        if said := leading_word(sentence) or (UNCLEAR if _DOUBT.search(sentence) else stated):
            readings.append(said)
    return readings[0] if readings and not {"yes", "no"} <= set(readings) else UNCLEAR


def leading_word(text: str) -> str | None:
    """What a yes or no in any language means, if it stands alone at the start."""
    pieces = (piece.strip(_MARKUP) for piece in _PAUSE.split(folded(text)))
    return MEANINGS.get(next(filter(None, pieces), ""))
