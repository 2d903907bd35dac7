"""Tell English from other languages, in passages as short as one word."""

import unicodedata

from resdec_vllm.verification.claims.lexicon import lexicon, word_set
from resdec_vllm.verification.claims.nouns import is_listed, is_new_compound
from resdec_vllm.verification.claims.tokens import tokenize

_ENGLISH = word_set("the of and with are this that there it its from which has have some")
# Frequent elsewhere too, so they show nothing.
_SHARED = word_set("a an am as at do for he i in is me no on or so to was")
_FOREIGN = word_set(
    """le la les un une des du de et est sont dans sur avec il elle au aux cette ce deux qui
    der das dem den ein eine einen einem einer und ist sind auf mit im zwei nicht es zeigt bild
    el una uno unos y en con por para del al que dos hay está su se
    um uma os da na em com não são dois duas há
    lo gli di che è e sono della nel nella sul sulla ci
    het een op zijn er twee niet
    och ett på är og med det jest się je na bir ve bu yang dan ada sebuah ini"""
)


def is_readable(passage: str) -> bool:
    """False if the passage is evidently not English. What it quotes may be in any language."""
    english = foreign = 0.0
    first = True
    for token in tokenize(passage):
        text = passage[token.start : token.end]
        # Scripts without spaces come as very long words, for which the token has no `word`.
        if not text[0].isalpha() or (not token.word and text.isascii()):
            continue
        is_name = text[0].isupper() and not first
        first = False
        if not text.isascii() and (other_script := sum(map(_is_other_script, text))):
            foreign += other_script if other_script > 1 or _is_wide(text[0]) else 0
        elif token.word in _ENGLISH:
            english += 2
        elif token.word in _SHARED or any(c.isdigit() for c in text):
            continue
        elif token.word in _FOREIGN:
            foreign += 0 if is_name or (len(text) == 1 and text.isascii()) else 2.5
        elif all(map(_is_english, token.word.split("-"))):
            english += len(text) > 2
        elif len(text) > 2 and not (is_name or text.isupper() or text in lexicon().tags):
            # Even the first word may have its capital because it is a name or a brand.
            foreign += 0.5 if text[0].isupper() else 1
    return foreign <= english


def _is_english(word: str) -> bool:
    tag = lexicon().tags.get(word)
    if tag is not None:
        return tag != "FW" or is_listed(word)
    return is_listed(word) or is_new_compound(word) or word.removesuffix("s") in lexicon().tags


def _is_other_script(character: str) -> bool:
    return character.isalpha() and "LATIN" not in unicodedata.name(character, "")


def _is_wide(character: str) -> bool:
    """One Chinese character is a word, but one Greek letter is a symbol."""
    return unicodedata.east_asian_width(character) == "W"
