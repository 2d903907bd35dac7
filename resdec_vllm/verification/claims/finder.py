"""Find the runs of nouns that name a thing."""

from resdec_vllm.verification.claims.claim import Claim
from resdec_vllm.verification.claims.lexicon import word_set
from resdec_vllm.verification.claims.nouns import is_listed, is_thing
from resdec_vllm.verification.claims.scopes import unclaimed
from resdec_vllm.verification.claims.tagging import NOUNS, at, tag
from resdec_vllm.verification.claims.tokens import Token, tokenize

MOST_WORDS = 3
LONGEST_THING = 60

# These name no thing, but the noun before them does: a "sink area" has a sink.
_AROUND = word_set(
    """area areas arrangement environment frame items layout scene setting setup structure
    surface"""
)
_TOWARD = word_set("at face faces facing for from into of to toward towards")


def find_claims(passage: str) -> list[Claim]:
    """Every mention of a thing in one sentence, list item, heading, table row or JSON string."""
    tokens = tokenize(passage)
    tag(tokens)
    skipped = unclaimed(tokens)
    claims, denied = [], set()
    for last, head in enumerate(tokens):
        if head.tag not in NOUNS or _continues(passage, tokens, last):
            continue
        first = _first_word(passage, tokens, last)
        words = [token.word for token in tokens[first : last + 1]]
        if last in skipped:
            if at(tokens, first - 1).word == "no":
                denied.add(" ".join(words))
        elif _names_thing(words) and not _is_figurative(tokens, first, last):
            claims.append(Claim(tokens[first].start, head.end, " ".join(words), head.tag == "NNS"))
    # "I cannot tell the dog's colour, as there is no dog" claims none.
    return [claim for claim in claims if claim.thing not in denied]


def _touches_next(passage: str, tokens: list[Token], index: int) -> bool:
    # The underscore is for labels in JSON, such as "dining_table".
    return passage[tokens[index].end : at(tokens, index + 1).start] in {" ", "_"}


def _continues(passage: str, tokens: list[Token], index: int) -> bool:
    """Whether this noun only describes the next one. A plural hardly ever does."""
    token, after = tokens[index], at(tokens, index + 1)
    describes = token.tag == "NN" and after.word not in _AROUND
    return (
        after.tag in NOUNS
        and _touches_next(passage, tokens, index)
        and (describes or is_listed(f"{token.word} {after.word}"))
    )


def _first_word(passage: str, tokens: list[Token], last: int) -> int:
    first = last
    length = len(tokens[last].word)
    while first > max(0, last - MOST_WORDS + 1):
        before = tokens[first - 1]
        length += 1 + len(before.word)
        if before.tag in NOUNS:
            belongs = _continues(passage, tokens, first - 1)
        else:
            # A hot dog is no dog.
            belongs = (
                first == last
                and before.tag.startswith(("JJ", "VB"))
                and _touches_next(passage, tokens, first - 1)
                and is_listed(f"{before.word} {tokens[first].word}")
            )
        if not belongs or length > LONGEST_THING:
            break
        first -= 1
    return first


def _names_thing(words: list[str]) -> bool:
    return is_thing(words[-1]) or (len(words) > 1 and is_listed(" ".join(words[-2:])))


def _is_figurative(tokens: list[Token], first: int, last: int) -> bool:
    """The camera that took the picture, the light that it was taken in, and "signs of wear"."""
    if first != last:
        return False
    earlier, before, word = at(tokens, first - 2), at(tokens, first - 1), tokens[last].word
    if word in {"sign", "signs"}:
        return at(tokens, last + 1).word == "of"
    if word == "camera":
        return before.word == "the" and earlier.word in _TOWARD
    return word == "light" and not {earlier.word, before.word} & {"a", "one"}
