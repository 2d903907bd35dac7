"""Cut a passage into words and punctuation, leaving out what it only quotes."""

import re
from dataclasses import dataclass

LONGEST_WORD = 30

# No repeated part can run over the start of another match, which keeps the scan linear.
_TOKEN = re.compile(
    r"""
    (?P<quote>
        (?<!\w)"[^"\n]++" | “[^“”\n]++”
        | (?<!\w)['\u2018][^'\u2018\u2019\n]++['\u2019](?!\w) )
    | (?P<literal>
        `++[^`]*+`*+ | <[^<>\s]++> | \]\([^()\s]*+\) | (?:https?://|www\.)\S++
        | [^\W_][\w-]{0,60}+\.(?:com|org|net|jpe?g|png|gif|pdf|txt)\b )
    | (?P<word> [^\W_]++(?:[-'\u2019][^\W_]++)*+ )
    | (?P<mark> [^\s*_#~] )
    """,
    re.VERBOSE,
)
_CLITIC = re.compile(r"(?<=\w)(?:n't|'s|'re|'m|'ve|'ll|'d)$")
_CAPTION = {"caption", "description"}


@dataclass(slots=True)
class Token:
    word: str
    """In lower case. Empty for a quotation, code, an address, or a word too long to be one."""
    start: int
    end: int
    tag: str = ""


def tokenize(passage: str) -> list[Token]:
    tokens: list[Token] = []
    _scan(passage, 0, len(passage), tokens)
    return tokens


def _scan(passage: str, first: int, last: int, tokens: list[Token]) -> None:
    is_data = passage.startswith(("['", "{'", "[{'"))  # a list or dictionary as Python writes it
    for match in _TOKEN.finditer(passage, first, last):
        start, end = match.span()
        if match["quote"] and first == 0 and (is_data or _is_own_words(match["quote"], tokens)):
            _scan(passage, start + 1, end - 1, tokens)
        elif match["quote"] or match["literal"] or end - start > LONGEST_WORD:
            tokens.append(Token("", start, end))
        else:
            word = match[0].lower().replace("\u2019", "'")
            if clitic := _CLITIC.search(word):
                cut = end - len(clitic[0])
                tokens += Token(word[: clitic.start()], start, cut), Token(clitic[0], cut, end)
            else:
                tokens.append(Token(word, start, end))


def _is_own_words(quote: str, before: list[Token]) -> bool:
    """Models often put a caption of their own in quotes. It was not read from the picture."""
    if len(before) > 6 or quote.count(" ") < 3:
        return False
    words = {token.word for token in before if token.word.isalpha()}
    return not words or bool(words & _CAPTION and not words & {"reads", "says"})
