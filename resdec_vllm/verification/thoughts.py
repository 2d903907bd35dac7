"""A thought or a tool call that opens an answer, where no parser has taken it out."""

import re

# Each opening tag, with its closing one.
_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "seed:think", "mm:think", "tool_call")}
_TAGS["[THINK]"] = "[/THINK]"
_CLOSING = re.compile("|".join(map(re.escape, _TAGS.values())))
_LONGEST_TAG = max(map(len, _TAGS.values()))


def closing_for(prompt_end: str) -> str:
    """What ends the thought that a chat template has opened, or nothing if it has opened none."""
    opened = (closing for tag, closing in _TAGS.items() if prompt_end.rstrip().endswith(tag))
    return next((f"\n{closing}\n\n" for closing in opened), "")


def begins_in_thought(answer: str) -> bool:
    """For an answer whose prompt is not known: it closes a thought that it has not opened."""
    closing = _CLOSING.search(answer)
    return closing is not None and not any(tag in answer[: closing.start()] for tag in _TAGS)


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
            opens = start.startswith(tuple(_TAGS))
            could_open = len(text) < 100 and any(tag.startswith(start) for tag in _TAGS)
            if could_open and not (opens or last):
                self._held = text
                return "", ""
            self._in_thought = opens
            if not opens:
                return "", text
        if (closing := _CLOSING.search(text)) or last:
            self._in_thought, end = False, closing.end() if closing else len(text)
            return text[:end], text[end:]
        # The closing tag may come in pieces.
        self._held = text[-_LONGEST_TAG:]
        return text[:-_LONGEST_TAG], ""
