"""A `decoding` or `verify` that is misspelled or misplaced, which vLLM would silently ignore.

A key counts as ours only if its name, its value or a choice beside it says so. The rest may be
another plugin's.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from resdec_vllm.methods import DEFAULT, METHODS
from resdec_vllm.serving import verify
from resdec_vllm.serving.decoding import FIELD, FLAT_PREFIX, DecodingError, choices, safe_name

_LONGEST_KEY = 40
_DEEPEST_WRAPPER = 3
_VERIFY_ADVICE = '"verify": {"action": ..., "threshold": ...} at the top level of a chat request'


def _with_a_slip(word: str) -> str:
    """A pattern for `word` with a letter lost, added, changed or swapped, but not its first."""
    return "|".join(f"{word[:i]}.{{0,2}}{word[i + 2 :]}" for i in range(1, len(word)))


_PUNCTUATION = re.compile(r"[\W_]+")
_LIKE_FIELD = re.compile(_with_a_slip(FIELD))
_LIKE_VERIFY = re.compile(
    f"(?:resdec)?(?:{_with_a_slip(verify.FIELD)}|verification)(?:action|mode)?"
)
# Objects whose keys are meant as the request's fields or arguments.
_WRAPPER = re.compile(
    "extra|(?:vllm|extra|vllmextra|sampling)(?:x?args|kwargs|params|parameters|body|fields)|xargs"
)
# As in model_kwargs or generationConfig. Most of their keys are a template's or a processor's.
_OPTIONS = re.compile(".*(?:args|params|parameters|options|config|body|query)")
# These name no owner, so beside a choice they may be meant for it.
_BARE_OPTIONS = re.compile(f"(?:{FIELD})?(?:(?:kw)?args|params|parameters|options|config|settings)")

Fields = Mapping[Any, Any]
# Where it is, and what it stands for: `verify`, or a key of a `decoding` object.
_Miss = tuple[str, str]


@cache
def _patterns(methods: tuple[str, ...]) -> tuple[dict[str, re.Pattern[str]], re.Pattern[str]]:
    """For each key after a method's name or the field's, and for a switch such as `use_resdec`."""
    prefixes = "|".join(map(_with_a_slip, (FIELD, *methods)))
    keys = sorted({"method"}.union(*choices().values()))
    prefixed = {key: re.compile(f"(?:{prefixes})(?:{_with_a_slip(key)})") for key in keys}
    return prefixed, re.compile(f"(?:use|enable)?(?:{'|'.join(methods)})(?:{FIELD})?")


class _Chosen(NamedTuple):
    method: str = ""
    # Its parameters that have no value. A bare `alpha` is meant for one of those, and beside
    # `resdec_alpha` it is someone else's.
    unset: frozenset[str] = frozenset()


def refuse_near_misses(fields: Fields, flat: Fields | None, home: str) -> None:
    """Among a request's `fields`, and its `flat` arguments, which it has at the path `home`."""
    flat = flat or {}
    chosen = _chosen(fields.get(FIELD), flat)
    ours = FIELD, verify.FIELD, home
    if fields.get(verify.FIELD) is not None and fields.get("threshold") is not None:
        raise _ignored("threshold", _VERIFY_ADVICE)
    others = ((key, value) for key, value in fields.items() if key not in ours)
    if miss := _find(others, chosen, in_options=True):
        path, meant = miss
        # Where the arguments are nested in the request, it has no field to write.
        raise _ignored(path, _flat_advice(meant, home) if "." in home else _field_advice(meant))
    others = (
        (key, value)
        for key, value in flat.items()
        if isinstance(key, str) and key != FIELD and not key.startswith(FLAT_PREFIX)
    )
    if miss := _find(others, chosen):
        raise _ignored(f"{home}.{miss[0]}", _flat_advice(miss[1], home))


def _ignored(path: str, advice: str) -> DecodingError:
    return DecodingError(path, f"would be ignored; write {advice}")


def _field_advice(meant: str) -> str:
    if meant == verify.FIELD:
        return _VERIFY_ADVICE
    value = "..." if meant == "method" else f'{{"method": ..., "{meant}": ...}}'
    return f'"{FIELD}": {value} at the top level of the request'


def _flat_advice(meant: str, home: str) -> str:
    if meant == verify.FIELD:
        return _VERIFY_ADVICE
    parameter = "" if meant == "method" else f', "{FLAT_PREFIX}{meant}": ...'
    return f'"{FIELD}": ...{parameter} in {home}'


def _chosen(choice: Any, flat: Fields) -> _Chosen:
    choice = flat.get(FIELD) if choice is None else choice
    given = choice if isinstance(choice, dict) else {"method": choice}
    method = given.get("method", DEFAULT.name)
    if not isinstance(method, str):
        return _Chosen()
    keys = (key for key in choices().get(method, ()) if key not in given)
    return _Chosen(method, frozenset(k for k in keys if FLAT_PREFIX + k not in flat))


def _find(
    items: Iterable[tuple[Any, Any]], chosen: _Chosen, depth: int = 0, in_options: bool = False
) -> _Miss | None:
    for key, value in items:
        if value is None or not (name := _plain(key)):
            continue
        if meant := _meaning(name, value, chosen.unset) or _unknown(key, value, chosen):
            return safe_name(key), meant
        wraps = _WRAPPER.fullmatch(name)
        # A form has its objects as text.
        if wraps and isinstance(value, str) and f'"{FIELD}"' in value:
            return safe_name(key), "method"
        if not isinstance(value, dict) or depth == _DEEPEST_WRAPPER:
            continue
        miss = None
        if wraps:
            miss = _find(value.items(), chosen, depth + 1)
        elif in_options and _BARE_OPTIONS.fullmatch(name):
            ours = (each for each in value.items() if _is_telling(each) or each[0] in chosen.unset)
            miss = _find(ours, chosen, depth + 1)
        elif in_options and _OPTIONS.fullmatch(name):
            miss = _find(filter(_is_telling, value.items()), _Chosen(), depth + 1)
        if miss:
            return f"{safe_name(key)}.{miss[0]}", miss[1]
    return None


def _plain(key: Any) -> str:
    """A key without its case and punctuation, or nothing if it cannot be like one of ours."""
    if not isinstance(key, str) or len(key) > _LONGEST_KEY:
        return ""
    return _PUNCTUATION.sub("", key).lower()


def _is_telling(item: tuple[Any, Any]) -> bool:
    name, value = _plain(item[0]), item[1]
    return _is_choice(value) or bool(_WRAPPER.fullmatch(name)) or _means_verify(name, value)


def _means_verify(name: str, value: Any) -> bool:
    """Others have a `verify` too, such as for TLS, so the value must be one of ours."""
    if name == "verifythreshold":
        return True
    if not _LIKE_VERIFY.fullmatch(name):
        return False
    if isinstance(value, dict):
        return bool(value) and value.keys() <= {*verify.KEYS}
    return isinstance(value, str) and value[:_LONGEST_KEY].lower() in verify.ACTIONS


def _meaning(name: str, value: Any, unset: frozenset[str]) -> str | None:
    if name in unset:
        return name
    if _means_verify(name, value):
        return verify.FIELD
    prefixed, switch = _patterns(tuple(METHODS))
    for key, pattern in prefixed.items():
        if pattern.fullmatch(name):
            # Other servers have a `decoding_method`, such as "greedy".
            return key if key != "method" or _is_choice(value) else None
    if name == FIELD or switch.fullmatch(name):
        return "method"
    if _LIKE_FIELD.fullmatch(name) and _is_choice(value):
        return "method"
    # "standard" is too common a word to give away a name as loose as these.
    if ("decod" in name or name == "method") and _is_choice(value, or_standard=False):
        return "method"
    return None


def _unknown(key: str, value: Any, chosen: _Chosen) -> str | None:
    """A parameter that the method lacks, under its name: `grounded_strength`, `resdec_params`."""
    prefix, *rest = _PUNCTUATION.split(key.lower())
    # "Grounded" is in other names too, such as `grounded_sam_alpha`.
    is_setting = len(rest) == 1 and (type(value) in (int, float) or _is_choice(value))
    if f"{prefix}_" == FLAT_PREFIX or (
        prefix == chosen.method in METHODS and chosen.unset and is_setting
    ):
        return f"<{'|'.join(sorted(chosen.unset))}>" if chosen.unset else "method"
    return None


def _is_choice(value: Any, or_standard: bool = True) -> bool:
    if isinstance(value, dict):
        if "method" not in value:
            return bool(value) and value.keys() <= _patterns(tuple(METHODS))[0].keys()
        value = value["method"]
    return isinstance(value, str) and value[:_LONGEST_KEY].lower() in (
        choices() if or_standard else METHODS
    )
