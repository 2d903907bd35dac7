"""A claim, and how to ask about it."""

import re
from typing import NamedTuple

from resdec_vllm.verification.claims.nouns import is_mass

# The article follows the sound: "a uniform", "an hourglass", "an suv".
_VOWEL_SOUND = re.compile(
    r"(?!uni|u[bkrst][aeiou]|eu|ewe|one\b)[aeioué]|hour|heir|(?:[fhlmnrsx]|suv|rv|lcd)\b"
)


class Claim(NamedTuple):
    """One mention of a thing. `start` and `end` count code points in the passage."""

    start: int
    end: int
    thing: str
    """In lower case, and only letters, spaces, hyphens and apostrophes: safe in a prompt."""
    plural: bool


def question_about(claim: Claim) -> str:
    """The start of a question: "Is there a dog", "Is there grass" or "Are there dogs"."""
    if claim.plural:
        return f"Are there {claim.thing}"
    if is_mass(claim.thing):
        return f"Is there {claim.thing}"
    return f"Is there {'an' if _VOWEL_SOUND.match(claim.thing) else 'a'} {claim.thing}"
