"""What every reader of answers shares. An answer that its rules cannot place is unclear."""

import re

UNCLEAR = "unclear"
LABEL = r"(?:final )?answer(?: is)?"
# No sensible answer takes longer to get to the point, and the patterns stay fast.
_LONGEST = 2000
# Words that are common in English, and in no other language.
_ENGLISH = re.compile(
    r"\b(the|there|this|that|these|are|does|it|what|which|who|where|how|any|you|they|she|his|not"
    r"|with|and|many)\b|n't\b|^\W*is (a|he)\b",
    re.IGNORECASE,
)


def conclusion(text: str) -> str:
    """What follows a reasoning model's thoughts. Thoughts that were cut off conclude nothing."""
    text = text.rpartition("</think>")[2].strip()
    return "" if text.startswith("<think>") else text[:_LONGEST].replace("\u2019", "'")


def opening(question: str) -> str:
    """The question itself, in lower case, without any instruction that follows it."""
    return re.split("[?\uff1f\u061f]", question, maxsplit=1)[0].lower()


def is_english(text: str) -> bool:
    return bool(_ENGLISH.search(text))
