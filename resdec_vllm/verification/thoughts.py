"""A reasoning model's thoughts, where no parser has taken them out of its answer."""

import re

OPENING, CLOSING = "<think>", "</think>"
_OPEN_AT_END = re.compile(r"<([\w:]*think)>\s*$")


def closing_for(prompt_end: str) -> str:
    """What ends the thought that a chat template has opened, or nothing if it has opened none."""
    opened = _OPEN_AT_END.search(prompt_end)
    return f"\n</{opened[1]}>\n\n" if opened else ""


class ThoughtSplitter:
    """Parts streamed text into the thought that may open it, and the answer."""

    def __init__(self, in_thought: bool) -> None:
        self._in_thought: bool | None = True if in_thought else None  # None until that is known
        self._held = ""

    def feed(self, text: str, last: bool = False) -> tuple[str, str]:
        if self._in_thought is False:
            return "", text
        text, self._held = self._held + text, ""
        if self._in_thought is None:
            start = text.lstrip()
            could_open = OPENING.startswith(start) and len(text) < 100
            if could_open and start != OPENING and not last:
                self._held = text
                return "", ""
            self._in_thought = start.startswith(OPENING)
            if not self._in_thought:
                return "", text
        thought, closing, answer = text.partition(CLOSING)
        if closing or last:
            self._in_thought = False
            return thought + closing, answer
        # The closing tag may come in pieces.
        self._held = text[-len(CLOSING) :]
        return text[: -len(CLOSING)], ""
