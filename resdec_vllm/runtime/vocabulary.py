"""What each of a tokenizer's tokens can be in a text, as flags."""

import re
from typing import Any, NamedTuple

import torch
from torch import Tensor

from resdec_vllm.runtime import english

WORD = 1  # begins a word in lower case, and may trade places
OPENER = 2  # begins a capitalised word, and may trade places at the start of a sentence
BEFORE_WORD = 4
BEFORE_OPENER = 8
DETERMINER = 16
PICTURE = 32
STOP = 64  # after it an answer is no plain English description
JSON = 128  # a quote or a bracket: a stop too, unless a grammar puts it there

_PROSE = r"A-Za-z0-9\s,.;:!?'()*#/%&\-"
_PATTERNS = {
    WORD: re.compile(r" [a-z]+"),
    OPENER: re.compile(r" ?([A-Z][a-z]+|A)"),
    BEFORE_WORD: re.compile(r" ?[A-Za-z]+|,"),
    BEFORE_OPENER: re.compile(r"[.!?]\n*|\n+"),
}
_PLAIN = re.compile(f"[{_PROSE}]+")
# Some control tokens are a name in square brackets.
_PLAIN_OR_JSON = re.compile(rf'(?!\[\w+\])[{_PROSE}"{{}}\[\]_]+')
# A grammar allows the first of these only at the end of a key, and all the others only in a string
# that may hold any text.
_KEY_END, _ANY_TEXT = '":', ('"', ",", "{", "?", "7", "Q", "z")


class Vocabulary(NamedTuple):
    flags: Tensor  # [vocab]
    probes: Tensor  # a key's end, then samples of free text; all the same if the tokens are lacking

    def to(self, device: torch.device) -> "Vocabulary":
        return Vocabulary(self.flags.to(device), self.probes.to(device))


def read_vocabulary(tokenizer: Any, size: int) -> Vocabulary:
    """`size` is the width of the model's logits."""
    texts = [_text(tokenizer, token) for token in range(min(size, len(tokenizer)))]
    flags = [_flags(text) for text in texts] + [STOP] * (size - len(texts))
    # A listed word that takes several tokens is chosen at the first.
    forms = (form for word in english.FIXED for form in (word, word.capitalize()))
    for text in (space + form for form in forms for space in ("", " ")):
        for token in tokenizer.encode(text, add_special_tokens=False)[:1]:
            if token < size:
                flags[token] &= ~(WORD | OPENER)
    # Of two tokens with one text, the earlier is a fallback for raw bytes.
    ids = {text: token for token, text in enumerate(texts)}
    wanted = _KEY_END, *_ANY_TEXT
    probes = [ids[text] for text in wanted] if ids.keys() >= {*wanted} else [0] * len(wanted)
    return Vocabulary(
        torch.tensor(flags, dtype=torch.uint8, device="cpu"), torch.tensor(probes, device="cpu")
    )


def has(flags: Tensor, wanted: int | Tensor) -> Tensor:
    return flags & wanted != 0


def _text(tokenizer: Any, token: int) -> str:
    """Some tokenizers drop the space at the start of a text, and some raise for an unused id."""
    try:
        twice = str(tokenizer.decode([token, token]))
    except (LookupError, ValueError):
        return ""
    return twice[len(twice) // 2 :]


def _flags(text: str) -> int:
    word = text.strip().lower()
    if word in english.STOPS or not _PLAIN_OR_JSON.fullmatch(text):
        return STOP
    if not _PLAIN.fullmatch(text):
        return JSON
    if word in english.FIXED:
        return 0 if word in english.ATTRIBUTES else BEFORE_WORD
    flags = sum(flag for flag, pattern in _PATTERNS.items() if pattern.fullmatch(text))
    return flags | DETERMINER * (word in english.DETERMINERS) | PICTURE * (word in english.PICTURES)
