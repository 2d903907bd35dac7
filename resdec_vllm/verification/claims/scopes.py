"""Which words a passage denies, compares with or asks about, and so does not claim."""

from collections.abc import Iterable

from resdec_vllm.verification.claims.lexicon import word_set
from resdec_vllm.verification.claims.tagging import (
    BE,
    FINITE_VERBS,
    NOUNS,
    SEPARATORS,
    at,
    is_determiner,
)
from resdec_vllm.verification.claims.tokens import Token

# No scope is followed further than this many tokens, which keeps the work linear.
_REACH = 32

_DENIES_NOUN = word_set("no zero 0 without neither nor lack lacks lacking")
_DENIES_VERB = word_set("not n't cannot never unable if whether")
_COMPARES = word_set("resemble resembles resembling than unlike")
_BEFORE = {
    "of": word_set(
        """absence characteristic devoid free instead reminiscent sense shape size symbol
        typical"""
    ),
    "about": word_set("ask asked asking asks question questions"),
    "to": word_set("akin compared similar"),
    "for": word_set("common designed ideal looking perfect searching suitable typical used"),
}
_FINDS = word_set("see find show contain include depict detect identify locate spot")
_SEEN = word_set("visible present shown seen depicted pictured found there included")
_IN_PHRASE = word_set("CD DT JJ JJR JJS NN NNS POS PRP$ RB SYM VBN")
_NEW_CLAUSE = word_set(". ; : ! but while although though because so whereas however")
_OPENS_QUESTION = word_set("would do shall should can")
_EXCEPTS = word_set("only just instead rather however yet")


def unclaimed(tokens: list[Token]) -> set[int]:
    """The indices of the tokens that claim nothing."""
    found: set[int] = set()
    sentence = 0
    for index, token in enumerate(tokens):
        if token.word in {".", "!", "?"}:
            if token.word == "?":
                found.update(range(sentence, index))
            sentence = index
        elif token.word == "," and at(tokens, index + 1).word in _OPENS_QUESTION:
            sentence = index  # In "There is a dog, would you like more?" the dog is claimed.
        elif token.word == "none":
            found.update(_complement(tokens, index))
        elif token.word in _DENIES_VERB:
            found.update(_object_of_verb(tokens, index))
        elif token.word in _DENIES_NOUN or _compares(tokens, index):
            found.update(_phrases(tokens, index + 1))
        if _says_absent(tokens, index):
            found.update(_subject(tokens, index))
    return found


def _compares(tokens: list[Token], index: int) -> bool:
    earlier, before, word = at(tokens, index - 2), at(tokens, index - 1), tokens[index].word
    if word == "like":
        # "Fruits like apples" gives examples, and "what looks like a dog" is only a hedge.
        hedges = earlier.word in {"it", "this", "that", "what"} and before.tag == "VBZ"
        lists = (earlier if before.word == "," else before).tag == "NNS"
        return not (hedges or lists)
    if word == "as":
        return earlier.word == "as" and before.word not in {"well", "many"}
    if word == "than":
        # "Taller than the man" needs a man, and "more than two dogs" needs dogs.
        after = at(tokens, index + 1)
        return before.word == "rather" or (after.word in {"a", "an"} and before.word != "other")
    if earlier.word in {"common", "typical", "standard", "characteristic"}:
        return word in {"for", "in", "of"}
    if before.word in _BEFORE.get(word, ()):
        return at(tokens, index + 1).word != "the"
    return word in _COMPARES


def _complement(tokens: list[Token], index: int) -> Iterable[int]:
    """The dog in "none of the animals is a dog"."""
    verbs = (i for i in range(index + 1, index + 8) if at(tokens, i).word in BE)
    return next((_phrases(tokens, verb + 1) for verb in verbs), ())


def _object_of_verb(tokens: list[Token], index: int) -> Iterable[int]:
    if at(tokens, index + 1).word in {"only", "just"}:
        return ()
    for start in range(index + 1, index + 8):
        token = at(tokens, start)
        if token.word == "the" or token.tag == "PRP$":
            # "Not riding the horse" leaves the horse there; "I cannot see the horse" does not.
            return _phrases(tokens, start) if at(tokens, start - 1).word in _FINDS else ()
        between = token.tag.startswith(("VB", "RB", "TO", "EX", "PRP"))
        if not between and token.word not in {"able", "like"} and token.word not in _FINDS:
            break
    if token.tag == "JJ" and at(tokens, start + 1).tag not in {"JJ", "NN", "NNS"}:
        return ()
    return () if token.word in SEPARATORS else _phrases(tokens, start)


def _phrases(tokens: list[Token], start: int) -> Iterable[int]:
    """A noun phrase, or a list of them: "a dog, a cat or any sign of a bird"."""
    after_no = at(tokens, start - 1).word == "no"
    for index in range(start, min(start + _REACH, len(tokens))):
        before, token, after = at(tokens, index - 1), tokens[index], at(tokens, index + 1)
        if token.word in _EXCEPTS or (is_determiner(token) and before.tag in NOUNS):
            return
        if token.word in {",", "and"}:
            if after.word == "the" or after.tag == "PRP$":
                return
            starts_anew = is_determiner(after) or after.tag == "CD"
            if starts_anew and (after_no or not _or_follows(tokens, index)):
                return
        elif token.word in {"of", "such", "as", "like"} or token.word in SEPARATORS:
            if after.word == "the" and token.word == "of":
                return
        elif token.tag not in _IN_PHRASE and (token.tag != "VBG" or before.tag in NOUNS):
            return
        if after.tag != "POS" or not is_determiner(at(tokens, start)):
            yield index


def _or_follows(tokens: list[Token], index: int) -> bool:
    for token in tokens[index + 1 : index + _REACH]:
        if token.tag not in _IN_PHRASE and token.word != ",":
            return token.word in {"or", "nor"}
    return False


def _says_absent(tokens: list[Token], index: int) -> bool:
    before, word, after = at(tokens, index - 1), tokens[index].word, at(tokens, index + 1)
    if word in {"absent", "missing", "nowhere"}:
        is_said = before.word in BE or before.word in {":", "|"}
        return is_said and after.tag not in {"DT", "PRP$", "NN", "NNS", "CD"}
    if word in {"no", "none", "0"}:
        return before.word in {":", "|"} and after.tag == "."
    if word not in {"not", "n't", "cannot"}:
        return False
    rest = [token.word for token in tokens[index + 1 : index + 5]]
    rest = [word for word in rest if word not in {"be", "actually", "directly", "to"}] + ["."] * 3
    if rest[0] in {"appear", "seem"}:
        return rest[1] in _SEEN or rest[1] in {".", "in"}
    in_picture = rest[0] == "in" and rest[2] in {"image", "picture", "photo", "scene", "frame"}
    return in_picture or rest[0] in _SEEN or rest[0] == "exist"


def _subject(tokens: list[Token], index: int) -> Iterable[int]:
    """What is said to be absent. In "the dog's tail" or "the tail of the dog", only the tail."""
    end = index
    while end > max(0, index - 3) and (
        tokens[end - 1].tag in FINITE_VERBS or tokens[end - 1].word in {":", "|", "(", "ca"}
    ):
        end -= 1
    start = end
    while start > max(0, end - _REACH) and tokens[start - 1].word not in _NEW_CLAUSE:
        if tokens[start - 1].tag in FINITE_VERBS:
            # What comes before the last "and" belongs to that verb.
            joints = (i for i in range(end - 1, start - 1, -1) if tokens[i].word in {",", "and"})
            start = next(joints, start)
            break
        start -= 1
    seen_noun = False
    for position in range(start, end):
        token = tokens[position]
        if seen_noun and token.tag in {"IN", "TO", "VBG"}:
            return
        seen_noun |= token.tag in NOUNS
        if at(tokens, position + 1).tag != "POS":
            yield position
