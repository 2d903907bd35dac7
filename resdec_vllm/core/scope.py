"""Prompts for which a method decodes as standard, because a changed word could spoil the answer."""

import re
from collections.abc import Sequence
from typing import Any

from resdec_vllm.core.params import AnyParams, GroundedParams

# How chat templates list tools. A call has no grammar to tell it from free text.
_TOOLS = re.compile(
    r"""["'](parameters|input_schema)["']: ?\{"""
    r"|<tools>|<\|tools?\|?>|\[AVAILABLE_TOOLS\]|namespace functions \{"
)
_THOUGHT_MARK = r"[<\[◁][\w:|]{0,20}think[\w:|]{0,20}[>\]▷]"
# A template turns thinking off by closing the thought at once.
_THOUGHT = re.compile(rf"{_THOUGHT_MARK}(?!\s*[<\[◁]/)|step.by.step", re.IGNORECASE)
_READING = re.compile(
    r"\b(transcri\w+|translat\w+|ocr|read|reads|says?|written|writing|wording|spell\w*|quote|copy"
    r"|extract\w*|verbatim|type (it |this )?(out|up)|(?<!alt[ -])texts?|(?<!\d )words)\b",
    re.IGNORECASE,
)
# An answer that begins in English may go on in another language of the same alphabet.
_LANGUAGE = re.compile(
    r"\b(in|into|and|then) (Spanish|French|German|Italian|Portuguese|Dutch|Swedish|Danish|Norwegian"
    r"|Finnish|Polish|Czech|Romanian|Hungarian|Turkish|Indonesian|Malay|Tagalog|Swahili|Latin)\b",
    re.IGNORECASE,
)
_FORMAT = re.compile(r"\b(json|yaml|xml|csv|html|latex)\b", re.IGNORECASE)


def applies(params: AnyParams, prompt: Sequence[int], tokenizer: Any, constrained: bool) -> bool:
    """`constrained` says that a grammar holds the answer to its format."""
    size = len(tokenizer)
    # An image's placeholder may lie outside the vocabulary, which may also have gaps.
    known = [token for token in prompt if 0 <= token < size]
    try:
        text = tokenizer.decode(known, skip_special_tokens=False)
    except (LookupError, ValueError):
        return False
    cues = [_TOOLS]
    if isinstance(params, GroundedParams):
        cues += [_THOUGHT, _READING, _LANGUAGE] + [_FORMAT] * (not constrained)
    return not any(cue.search(text) for cue in cues)
