"""Lists of what is not in the picture, whose items claim nothing."""

import re

_REACH = 400  # characters
_ABSENT = r"(?:absent|missing|negative|not[_ ]?(?:present|visible|found|seen|shown|in\b))"
_JSON_VALUE = rf'{_ABSENT}[\w ]*"\s*:\s*(?:\[[^\[\]{{}}]*)?"'
_LIST_ITEM = rf"{_ABSENT}[\w ]*(?::\**|\*\*:)\s*\n(?:(?:[-*•]|\d+\.) .*\n)*(?:[-*•]|\d+\.) +"
_ENDS_IN_ONE = re.compile(rf"(?:{_JSON_VALUE}|{_LIST_ITEM})\Z", re.IGNORECASE)


def is_listed_as_absent(answer: str, start: int) -> bool:
    """Whether the passage at `start` is under a JSON key or a lead-in such as "Not present:"."""
    return bool(_ENDS_IN_ONE.search(answer, max(0, start - _REACH), start))
