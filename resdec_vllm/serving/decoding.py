"""The `decoding` request field: what it accepts, and the flat form that travels to the engine."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from resdec_vllm.methods import DEFAULT, METHODS, STANDARD, Method
from resdec_vllm.methods.base import Parameter

FIELD = "decoding"
FLAT_PREFIX = "resdec_"
_LONGEST_ECHO = 40

# A method's name, or an object with "method" and any of that method's parameters.
Decoding = str | dict[str, Any]
Reason = Literal["invalid", "over_limit", "unsupported", "unavailable", "unsafe_arguments"]


class DecodingError(ValueError):
    """A `decoding` or `verify` that cannot be honoured. `field` is the one at fault.

    `method` is the one that was asked for, if the request got as far as naming one.
    """

    def __init__(
        self, field: str, problem: str, reason: Reason = "invalid", method: str | None = None
    ) -> None:
        super().__init__(f"{field} {problem}")
        self.field, self.reason, self.method = field, reason, method


def choices() -> dict[str, Mapping[str, Parameter]]:
    """The parameters of each name that `decoding` takes."""
    return {name: each.parameters() for name, each in METHODS.items()} | {STANDARD: {}}


def parse_field(value: object) -> Method | None:
    """The method that a `decoding` value asks for; None means standard decoding."""
    if value is None:
        return None
    if isinstance(value, str):
        return _parse({"method": value}, FIELD, "")
    if isinstance(value, dict):
        return _parse(value, f"{FIELD}.method", f"{FIELD}.")
    raise DecodingError(FIELD, f"must be {_names()}, an object or null, got {echo(value)}")


def parse_text(text: str) -> Method | None:
    return parse_field(typed_value(text))


def typed_value(text: str) -> object:
    """A field's value as it is typed in a shell: a bare name, or JSON."""
    try:
        return json.loads(text) if text.startswith(("{", '"')) else text
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON: {error}") from None


def parse_flat(arguments: Mapping[str, object] | None) -> Method | None:
    """The method in `vllm_xargs` or `extra_args`, whose other keys are not ours."""
    if not arguments:
        return None
    options = {
        key.removeprefix(FLAT_PREFIX): value
        for key, value in arguments.items()
        if isinstance(key, str) and key.startswith(FLAT_PREFIX)
    }
    if not options:
        return parse_field(arguments.get(FIELD))
    if "method" in options:
        raise DecodingError(f"{FLAT_PREFIX}method", f'is not a key; use "{FIELD}"')
    if arguments.get(FIELD) is None:
        raise DecodingError(
            FLAT_PREFIX + safe_name(min(options)), f'needs a method in "{FIELD}" beside it'
        )
    return _parse({**options, "method": arguments.get(FIELD)}, FIELD, FLAT_PREFIX)


def flatten(
    value: object, arguments: Mapping[str, object] | None, default: Method | None = None
) -> tuple[Method | None, dict[str, object] | None]:
    """A request's method, and `arguments` with it merged in, or None if nothing made a choice."""
    arguments = arguments or {}
    method, chosen_flat = parse_flat(arguments), arguments.get(FIELD) is not None
    if value is not None:
        flat_method, method = method, parse_field(value)
        if chosen_flat and flat_method != method:
            raise DecodingError(FIELD, "disagrees with vllm_xargs; send one of them")
    elif not chosen_flat and (method := default) is None:
        return None, None
    return method, {**arguments, **to_flat(method)}


def name_of(method: Method | None) -> str:
    return STANDARD if method is None else method.name


def to_object(method: Method | None) -> dict[str, Any]:
    """The `decoding` object that asks for `method`."""
    return {"method": name_of(method)} | (vars(method) if method else {})


def to_flat(method: Method | None) -> dict[str, object]:
    """Every value is written out, so the scheduler and the workers cannot disagree on a default."""
    values = vars(method) if method else {}
    return {FIELD: name_of(method)} | {FLAT_PREFIX + key: value for key, value in values.items()}


def _parse(fields: dict[str, object], method_name: str, prefix: str) -> Method | None:
    """`method_name` and `prefix` spell the fields in an error as the user spelled them."""

    def spelled(key: str) -> str:
        return method_name if key == "method" else prefix + key

    name, known = fields.get("method", DEFAULT.name), choices()
    if not isinstance(name, str) or name not in known:
        raise DecodingError(method_name, f"must be {_names()}, got {echo(name)}")
    for key, value in fields.items():
        if parameter := known[name].get(key):
            if parameter.accepts(value):
                continue
            problem = f"must be {parameter.accepted}, got {echo(value)}"
        elif key == "method":
            continue
        elif owners := [f'"{other}"' for other, theirs in known.items() if key in theirs]:
            problem = f"is only accepted with the method {' or '.join(owners)}"
        else:
            accepted = (
                spelled(each).removeprefix(f"{FIELD}.") for each in ("method", *known[name])
            )
            problem = f"is not a key; accepted: {', '.join(accepted)}"
        raise DecodingError(spelled(safe_name(key)), problem, method=name)
    values = {key: value for key, value in fields.items() if key != "method"}
    return None if name == STANDARD else METHODS[name].of(values)


def _names() -> str:
    return f'{", ".join(map(json.dumps, METHODS))} or "{STANDARD}"'


def safe_name(key: object) -> str:
    return echo(str(key)).strip('"')


def echo(value: object) -> str:
    """A short ASCII rendering of a user's value, safe in any message."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return "an array"
    text = json.dumps(value[:_LONGEST_ECHO] if isinstance(value, str) else value, default=repr)
    return text if len(text) <= _LONGEST_ECHO else text[:_LONGEST_ECHO] + "..."
