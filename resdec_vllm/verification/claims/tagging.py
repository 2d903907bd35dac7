"""Parts of speech.

The tagger gives each word its most common tag in newspapers, where "bear" and "sink" are verbs,
"remote" is an adjective and "rides" is a noun. The words around them put that right.
"""

from resdec_vllm.verification.claims.lexicon import lexicon, word_set
from resdec_vllm.verification.claims.nouns import (
    COLOURS,
    can_be_verb,
    is_listed,
    is_living,
    is_plural,
    is_thing,
)
from resdec_vllm.verification.claims.tokens import Token

NOUNS = word_set("NN NNS")
FINITE_VERBS = word_set("MD VB VBD VBP VBZ")
ARTICLES = word_set("a an the")
SEPARATORS = word_set(", / & and or nor")
BE = word_set("is are was were be been being 're")

_AUXILIARIES = BE | word_set("has have had do does did 's will may might")
_MODIFIERS = word_set("CD JJ JJR JJS VBN")
_OPENS = word_set(". JJ")
_SUBJECTS = word_set("i he she it we they who which")
_BEFORE_TO = word_set("adjacent addition attached close connected due next similar")
_SHADES = word_set("bright dark deep light pale rich soft vibrant vivid warm")
_EDGE = Token(".", 0, 0, ".")


def at(tokens: list[Token], index: int) -> Token:
    """The token there, or a full stop beyond either end."""
    return tokens[index] if 0 <= index < len(tokens) else _EDGE


def is_determiner(token: Token) -> bool:
    return token.word in ARTICLES or token.tag == "PRP$"


def tag(tokens: list[Token]) -> None:
    """Set each token's tag. All punctuation is ".", and all that is not plain letters "CD"."""
    guesses = lexicon().tag([token.word for token in tokens])
    for token, (word, guess) in zip(tokens, guesses, strict=True):
        if len(word) == 1 and not word.isalnum():
            token.tag = "."
        elif not word.replace("-", "").replace("'", "").isalpha():
            token.tag = "CD" if word else "SYM"
        elif guess.startswith(("NN", "FW")):
            token.tag = "NNS" if is_plural(word) else "NN"
        else:
            token.tag = guess
    for index, token in enumerate(tokens):
        token.tag = _corrected(tokens, index)


def _corrected(tokens: list[Token], index: int) -> str:
    before, token, after = at(tokens, index - 1), tokens[index], at(tokens, index + 1)
    word = token.word
    if word == "'s":
        return "POS" if before.tag in NOUNS else "VBZ"
    if word in COLOURS:
        return "NN" if word in {"orange", "cream"} and _is_food(tokens, index) else "JJ"
    if word == "light" and (after.tag == "JJ" or after.word in COLOURS):
        return "JJ"
    if before.tag == "NN" and token.tag in {"JJ", "VBG"} and _ends_compound(tokens, index):
        return "NN"  # "A tank top".
    if token.tag == "VB" and after.tag == "NN" and (is_determiner(before) or before.tag in _OPENS):
        return "NN"  # "A stop sign".
    if token.tag in NOUNS:
        return ("VBZ" if token.tag == "NNS" else "VB") if _is_verb(tokens, index) else token.tag
    if token.tag.startswith(("VB", "MD", "JJ")) and word not in _AUXILIARIES and is_thing(word):
        test = _verb_is_noun if token.tag in FINITE_VERBS else _modifier_is_noun
        if test(tokens, index):
            return "NNS" if is_plural(word) else "NN"
    return token.tag


def _ends_compound(tokens: list[Token], index: int) -> bool:
    return is_listed(f"{at(tokens, index - 1).word} {tokens[index].word}")


def _is_verb(tokens: list[Token], index: int) -> bool:
    before, token, after = at(tokens, index - 1), tokens[index], at(tokens, index + 1)
    if token.word.endswith("ing") and set(token.word[:-3]) & set("aeiouy"):
        if before.tag not in NOUNS:
            return before.word in BE or (is_determiner(after) and before.tag != "DT")
        acts = is_living(before.word) or before.tag == "NNS" or is_determiner(after)
        return acts or not (is_thing(token.word) or after.tag in NOUNS)
    if not can_be_verb(token.word) or _ends_compound(tokens, index):
        return False
    if before.word == "to":
        return token.tag == "NN" and at(tokens, index - 2).word not in _BEFORE_TO
    if before.tag == "MD" or before.word in _SUBJECTS:
        return True
    if is_determiner(after) and (before.tag in {"NN", "NNS", "RB"} or before.word == "and"):
        return True
    if before.tag == "NNS":
        return token.tag == "NN" and is_thing(before.word)  # "Dogs rest", but "sports ball".
    if before.tag == "NN" and token.tag == "NNS" and after.tag not in FINITE_VERBS:
        return is_living(before.word) or not is_thing(token.word) or _follows_a(tokens, index)
    return False


def _follows_a(tokens: list[Token], index: int) -> bool:
    """Whether the phrase began with "a", so that it cannot end in a plural."""
    for back in range(index - 1, index - 6, -1):
        token = at(tokens, back)
        if token.tag not in {"NN", "JJ"} or token.word in {"few", "dozen", "couple"}:
            return token.word in {"a", "an"}
    return False


def _verb_is_noun(tokens: list[Token], index: int) -> bool:
    before, token, after = at(tokens, index - 1), tokens[index], at(tokens, index + 1)
    if is_determiner(before) or before.word in {"no", "another", "any"} or before.tag == "POS":
        return True
    if token.tag == "MD" and (after.tag in {"VB", "VBP", "RB"} or can_be_verb(after.word)):
        return after.tag in {"IN", "VBZ", "VBG"}
    if _ends_compound(tokens, index):
        return True
    if is_determiner(after) or after.tag == "PRP" or before.word in {"that", "one", "other"}:
        return False
    if before.tag in _MODIFIERS or before.tag in {"IN", "VBG"} or after.word in BE:
        return before.word not in _SUBJECTS and before.tag != "MD"
    if before.tag == "NN":
        if token.tag == "VBZ":
            ends = after.tag in {".", "CC"}
            return ends and not is_living(before.word) and not _follows_a(tokens, index)
        # One subject would need "stands"; "a man and a woman stand" has two.
        joined = any(at(tokens, index - back).word == "and" for back in (2, 3, 4))
        return not (joined and is_living(before.word))
    if before.word in SEPARATORS:
        listed = at(tokens, index - 2).tag in {"NN", "NNS", "."}
        return listed and (after.tag in {".", "CC"} or token.tag != "VBZ")
    return before.tag == "." or before.word in {"are", "has", "have", "include", "includes"}


def _modifier_is_noun(tokens: list[Token], index: int) -> bool:
    before, after = at(tokens, index - 1), at(tokens, index + 1)
    if after.tag in NOUNS or after.tag == "JJ" or is_determiner(after):
        return False
    if after.word in SEPARATORS:
        following = at(tokens, index + 2 + (at(tokens, index + 2).word in SEPARATORS))
        if following.tag in {"JJ", "VBG", "VBN", "RB"} or following.word in COLOURS:
            return False
    if before.word in SEPARATORS:
        listed = at(tokens, index - 2 - (at(tokens, index - 2).word == ","))
        return tokens[index].tag != "VBG" and listed.tag in NOUNS and after.tag in {".", "CC"}
    if before.tag == ".":
        return after.tag == "." and after.word != ","
    if before.tag == "NN":
        return not is_living(before.word) and tokens[index].tag == "JJ" and after.tag == "."
    if before.tag in _MODIFIERS:
        before = at(tokens, index - 2)
    return is_determiner(before) or before.tag == "CD"


def _is_food(tokens: list[Token], index: int) -> bool:
    """Tell "an orange" and "whipped cream" from "bright orange" and "white or cream"."""
    before = at(tokens, index - 1)
    if before.word in _SHADES or before.word in COLOURS:
        return False
    if before.tag == "." and before.word not in {",", "-"}:
        return False  # Alone, as in "Colour: orange", it is more likely the colour.
    return _ends_compound(tokens, index) or _modifier_is_noun(tokens, index)
