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
# A template turns thinking off with a thought that is empty, or only closed.
_NO_THOUGHT = re.compile(r"(<[\w:]*think>\s*)?</[\w:]*think>|<\|channel>thought\s*<channel\|>")
_THOUGHT = r"think|thought|reasoning|step.by.step|channel\|>analysis"
_READING = (
    r"\b(transcri\w+|ocr|read|reads|says?|written|writing|wording|printed|spell\w*|quote|copy"
    r"|extract\w*|verbatim|type (it |this )?(out|up)|(?<!alt[ -])texts?|(the|what|which) words"
    r"|labels?|titles?|page|document|screenshot|menu|receipt)\b"
)
# An answer that begins in English may go on in another language of the same alphabet.
_LANGUAGE = (
    r"\b(translat\w+|bilingual|languages|spanish|french|german|italian|portuguese|dutch|swedish"
    r"|danish|norwegian|finnish|polish|czech|romanian|hungarian|turkish|indonesian|malay|tagalog"
    r"|swahili|ingl[eéê]s|inglese|anglais|englisch)\b"
)
_NO_DESCRIPTION = re.compile("|".join([_THOUGHT, _READING, _LANGUAGE]))
_FORMAT = re.compile(r'\b(json\w*|yaml|xml|csv|html|latex|dict)\b|\{\s*"')


def applies(params: AnyParams, prompt: Sequence[int], tokenizer: Any, constrained: bool) -> bool:
    """`constrained` says that a grammar holds the answer to its format."""
    size = len(tokenizer)
    # An image's placeholder may lie outside the vocabulary, which may also have gaps.
    known = [token for token in prompt if 0 <= token < size]
    try:
        text = tokenizer.decode(known, skip_special_tokens=False)
    except (LookupError, ValueError):
        return False
    if _TOOLS.search(text):
        return False
    if not isinstance(params, GroundedParams):
        return True
    text = _NO_THOUGHT.sub("", text.lower())
    return not (_NO_DESCRIPTION.search(text) or (not constrained and _FORMAT.search(text)))
