"""Prompts for which a method decodes as standard, because a changed word could spoil the answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resdec_vllm.methods.base import Method

# How chat templates list tools. A call has no grammar to tell it from free text.
_TOOLS = re.compile(
    r"""["'](parameters|input_schema)["']: ?\{"""
    r"|<tools>|<\|tools?\|?>|\[AVAILABLE_TOOLS\]|namespace functions \{"
)


def applies(method: Method, prompt: Sequence[int], tokenizer: Any, constrained: bool) -> bool:
    """`constrained` says that a grammar holds the answer to its format."""
    size = len(tokenizer)
    # An image's placeholder may lie outside the vocabulary, which may also have gaps.
    known = [token for token in prompt if 0 <= token < size]
    try:
        text = tokenizer.decode(known, skip_special_tokens=False)
    except (LookupError, ValueError):
        return False
    return not _TOOLS.search(text) and method.applies_to(text, constrained)
