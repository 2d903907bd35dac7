"""Answers that are a letter: an option's, or one in its own right, such as a size."""

import re

from resdec_vllm.evaluation.benchmarks.reading import LABEL, UNCLEAR, conclusion
from resdec_vllm.evaluation.benchmarks.statements import NEGATION
from resdec_vllm.evaluation.benchmarks.terms import plain

_ALONE = re.compile(r"\W{0,4}([a-z])\W{0,4}", re.IGNORECASE)
_FIRST = re.compile(r"\W{0,4}([A-Z])(?:[.:,)\]](?![A-Z]\.)|\s*\n| - )|\(?([a-h])(?:\)|[.:]\s)")
_LABELLED = re.compile(
    rf"\b(?i:{LABEL}|(?:correct|best) (?:option|choice)(?: is)?|^option|^it is|boxed)"
    r"\W{0,6}(?i:option )?\(?"
    # An "a" before a word is the article, and so is an "A" that begins a sentence.
    r"(?:([B-H]|(?<!: )A|A(?= (?:because|since|as|is)\b))\b|(A|[a-h])\b(?! [a-z]))"
)
_OPTION = re.compile(r"(?:^\(([A-Z])\) |(?:^|Options: |, )([A-Z])[:.)] )", re.MULTILINE)
# Not the pronoun or the article, nor part of "T-shirt", "U.S.", "it's" or "A+".
_ON_ITS_OWN = re.compile(
    r"(?<![\w.+-])(?<!\w')(?!I [a-z]|(?<![\w,] )A [\w\"'])([A-Z]|[a-z](?=\W*$))(?![\w+-]|['.]\w)"
)


def choice(text: str, question: str) -> str:
    """The option that an answer chooses, in lower case."""
    text = conclusion(text).replace("*", "")
    for found in _ALONE.fullmatch(text), _FIRST.match(text):
        if found:
            return (found[1] or found[2]).lower()
    if labelled := _LABELLED.findall(text):
        return "".join(labelled[-1]).lower()
    said = plain(re.sub(rf"(?i)^(the )?{LABEL}:?", "", text))
    named = [
        name
        for name, option in options(question).items()
        if said and said in (plain(option), plain(f"{name} {option}"))
    ]
    if len(named) == 1:
        return named[0]
    # "A" may be the article; another capital on its own can only be an option.
    return text[0].lower() if re.match(r"[B-H] |A (is|because) ", text) else UNCLEAR


def letter(text: str, question: str) -> str:
    """The letter that answers a question with no options: the L of "Size L"."""
    said = conclusion(text).replace("*", "")
    if re.search(r"\b[A-Z]([+-](?!\w)|,? (or|plus|minus|positive|negative)\b)", said):
        return UNCLEAR
    found = {each.lower() for each in _ON_ITS_OWN.findall(said)}
    if len(found) == 1 and not NEGATION.search(said.lower()):
        return str(found.pop())
    return choice(text, question)


def options(question: str) -> dict[str, str]:
    _, *pieces = _OPTION.split(question)
    triples = zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
    found = {(one or other).lower(): text.partition("\n")[0] for one, other, text in triples}
    return found if len(found) > 1 else {}
