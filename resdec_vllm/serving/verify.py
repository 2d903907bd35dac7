"""The `verify` request field: what it accepts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, get_args

from resdec_vllm.serving.decoding import DecodingError, echo, safe_name
from resdec_vllm.verification.options import Action, Options

FIELD = "verify"
ACTIONS: tuple[Action, ...] = get_args(Action)
KEYS = tuple(each.name for each in fields(Options))
LONGEST_ANSWER = 100_000
_SURROGATE = re.compile("[\ud800-\udfff]")
_NAMES = '"flag", "drop" or "off"'


def parse_verify(value: object) -> Options | None:
    """None means that the request made no choice."""
    if value is None:
        return None
    if not isinstance(value, dict):
        if value not in ACTIONS:
            raise DecodingError(FIELD, f"must be {_NAMES}, an object or null, got {echo(value)}")
        value = {"action": value}
    for key, given in value.items():
        if key not in KEYS:
            problem = f"is not a key; accepted: {', '.join(KEYS)}"
        elif key == "action" and given not in ACTIONS:
            problem = f"must be {_NAMES}, got {echo(given)}"
        elif key == "threshold" and not (given is None or _is_probability(given)):
            problem = f"must be a number from 0 to 1, got {echo(given)}"
        elif key == "signals" and not isinstance(given, bool):
            problem = f"must be true or false, got {echo(given)}"
        else:
            continue
        raise DecodingError(f"{FIELD}.{safe_name(key)}", problem)
    return Options(**value)


def refuse_verify(fields: Mapping[str, Any]) -> None:
    """For a request whose response has no place for the result."""
    if (options := parse_verify(fields.get(FIELD))) and options.action != "off":
        problem = "is not supported on this route; use /v1/chat/completions or /v1/verify"
        raise DecodingError(FIELD, problem, "unsupported")


def _is_probability(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1


def options_for_answer(value: object) -> Options:
    """For an answer that is brought to be checked, where no choice means "flag"."""
    options = parse_verify(value) or Options()
    if options.action == "off":
        raise DecodingError(FIELD, 'must be "flag" or "drop" here, got "off"')
    return options


def split_answer(messages: Sequence[Any]) -> tuple[list[Any], str]:
    """The messages before the last, and the last one's text."""
    last = messages[-1] if len(messages) > 1 else None
    if not isinstance(last, Mapping) or last.get("role") != "assistant":
        raise DecodingError("messages", "must hold a question and end in an assistant's answer")
    content = last.get("content")
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, Mapping) else part for part in content]
    else:
        texts = ["" if content is None else content]
    if not all(isinstance(text, str) for text in texts):
        raise DecodingError("messages", "must end in an answer that is text alone")
    answer = "".join(map(str, texts))
    if len(answer) > LONGEST_ANSWER:
        problem = f"must end in an answer of at most {LONGEST_ANSWER:,} characters"
        raise DecodingError("messages", f"{problem}, got {len(answer):,}", "over_limit")
    if _SURROGATE.search(answer):
        raise DecodingError("messages", "must end in valid Unicode, got a lone surrogate")
    return list(messages[:-1]), answer
