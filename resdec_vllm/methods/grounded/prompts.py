"""Prompts that ask for more than a description, where a changed word could spoil the answer."""

import re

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


def asks_for_a_description(prompt: str, constrained: bool) -> bool:
    text = _NO_THOUGHT.sub("", prompt.lower())
    return not (_NO_DESCRIPTION.search(text) or (not constrained and _FORMAT.search(text)))
