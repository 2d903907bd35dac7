"""Which tokens begin a word, and which continue one. Only the tokenizer is asked."""

from typing import Any

import torch
from torch import Tensor

OTHER, LETTERS, WORD = range(3)


def token_kinds(tokenizer: Any, vocab: int) -> Tensor:
    """[vocab]: WORD for a space and then letters, LETTERS for letters alone, else OTHER."""
    known = min(vocab, len(tokenizer))
    # Twice over, because some tokenizers drop the space at the start of a text.
    kinds = [_kind(tokenizer.decode([token, token])) for token in range(known)]
    return torch.tensor(kinds + [OTHER] * (vocab - known), dtype=torch.int8, device="cpu")


def _kind(doubled: str) -> int:
    first, _, second = doubled.removeprefix(" ").partition(" ")
    if first == second and first.isalpha():
        return WORD
    return LETTERS if doubled.isalpha() else OTHER
