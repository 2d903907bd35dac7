"""Which tokens begin a word, continue one or end a phrase. Only the tokenizer is asked."""

import re
from typing import Any

import torch
from torch import Tensor

# In order: each from LETTERS on is letters, and each from CAPITAL on begins a word. A CAPITAL is a
# lone one, which is often the answer to a multiple-choice question.
OTHER, PAUSE, LETTERS, CAPITAL, WORD = range(5)
_PAUSE_TWICE = re.compile(r"([,.;!?]\n*|\n+)\1")


def token_kinds(tokenizer: Any, vocab: int) -> Tensor:
    """Each token's kind, [vocab]."""
    known = min(vocab, len(tokenizer))
    kinds = [_kind(_twice(tokenizer, token)) for token in range(known)]
    return torch.tensor(kinds + [OTHER] * (vocab - known), dtype=torch.int8, device="cpu")


def _twice(tokenizer: Any, token: int) -> str:
    """Some tokenizers drop the space at the start of a text, and some raise for an unused id."""
    try:
        return str(tokenizer.decode([token, token]))
    except (LookupError, ValueError):
        return ""


def _kind(doubled: str) -> int:
    first, _, second = doubled.removeprefix(" ").partition(" ")
    if first == second and first.isalpha():
        return CAPITAL if len(first) == 1 and first.isupper() else WORD
    if doubled.isalpha():
        return LETTERS if not doubled[0].isupper() else CAPITAL if len(doubled) == 2 else WORD
    return PAUSE if _PAUSE_TWICE.fullmatch(doubled) else OTHER
