"""The `decoding` request field: what it accepts, and the flat form that travels to the engine."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from resdec_vllm.core.params import (
    MAX_CANDIDATES,
    MAX_NOVELTY,
    MAX_WINDOW,
    MIN_CANDIDATES,
    MIN_WINDOW,
    AnyParams,
    GroundedParams,
    Params,
)

FIELD = "decoding"
FLAT_PREFIX = "resdec_"
_METHODS = '"resdec", "grounded" or "standard"'
_LONGEST_ECHO = 40


MethodName = Literal["resdec", "grounded", "standard"]


class Options(TypedDict, total=False):
    method: MethodName
    alpha: float
    beta: float
    window: int
    candidates: int
    novelty: float


Decoding = MethodName | Options


Reason = Literal["invalid", "over_limit", "unsupported", "unavailable", "unsafe_arguments"]


class DecodingError(ValueError):
    """A request's choice of decoding that cannot be honoured. `field` is the one at fault.

    `method` is the one that was asked for, if the request got as far as naming one.
    """

    def __init__(
        self, field: str, problem: str, reason: Reason = "invalid", method: str | None = None
    ) -> None:
        super().__init__(f"{field} {problem}")
        self.field, self.reason, self.method = field, reason, method


def _span(kind: str, low: int, high: int) -> str:
    return f"{kind} from {low} to {high}"


def _ranged(default: float, kind: str, low: int, high: int) -> Any:
    return Field(default, ge=low, le=high, description=_span(kind, low, high))


class _Choice(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _ResDec(_Choice):
    method: Literal["resdec"] = "resdec"
    alpha: float = _ranged(Params.alpha, "a number", 0, 1)
    beta: float = _ranged(Params.beta, "a number", 0, 1)
    window: int = _ranged(Params.window, "an integer", MIN_WINDOW, MAX_WINDOW)
    candidates: int = _ranged(Params.candidates, "an integer", MIN_CANDIDATES, MAX_CANDIDATES)


class _Grounded(_Choice):
    method: Literal["grounded"]
    alpha: float = _ranged(GroundedParams.alpha, "a number", 0, 1)
    beta: float = _ranged(GroundedParams.beta, "a number", 0, 1)
    novelty: float = _ranged(GroundedParams.novelty, "a number", 0, MAX_NOVELTY)


class _Standard(_Choice):
    method: Literal["standard"]


_CHOICES: dict[str, type[_Choice]] = {
    "resdec": _ResDec,
    "grounded": _Grounded,
    "standard": _Standard,
}
KEYS = {method: tuple(choice.model_fields) for method, choice in _CHOICES.items()}
_PARAMS: dict[str, type[AnyParams]] = {each.method: each for each in (Params, GroundedParams)}


def method_schemas(max_window: int) -> dict[str, dict[str, Any]]:
    """The JSON Schema of each method's object."""
    schemas: dict[str, dict[str, Any]] = {
        name: choice.model_json_schema() | {"title": f"{choice.__name__.lstrip('_')}Options"}
        for name, choice in _CHOICES.items()
    }
    window = schemas[Params.method]["properties"]["window"]
    window |= {"maximum": max_window, "description": _span("an integer", MIN_WINDOW, max_window)}
    return schemas


def json_schema(max_window: int) -> dict[str, Any]:
    objects = method_schemas(max_window).values()
    return {
        "title": "Decoding",
        "description": "A decoding method of resdec-vllm. If absent, the server's default.",
        "anyOf": [{"type": "string", "enum": list(_CHOICES)}, *objects, {"type": "null"}],
    }


def parse_field(value: object) -> AnyParams | None:
    """The parameters that a `decoding` value asks for; None means standard decoding."""
    if value is None:
        return None
    if isinstance(value, str):
        return _parse({"method": value}, FIELD, "")
    if isinstance(value, dict):
        return _parse(value, f"{FIELD}.method", f"{FIELD}.")
    raise DecodingError(FIELD, f"must be {_METHODS}, an object or null, got {_echo(value)}")


def parse_text(text: str) -> AnyParams | None:
    """A `decoding` value as it is typed in a shell: a bare name, or JSON."""
    try:
        return parse_field(json.loads(text) if text.startswith(("{", '"')) else text)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON: {error}") from None


def parse_flat(arguments: Mapping[str, object] | None) -> AnyParams | None:
    """The parameters in `vllm_xargs` or `extra_args`, whose other keys are not ours."""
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


def flatten(value: object, arguments: Mapping[str, object] | None) -> dict[str, object] | None:
    """`arguments` with a `decoding` value merged in, or None if neither makes a choice."""
    arguments = arguments or {}
    params = parse_flat(arguments)
    chosen_flat = arguments.get(FIELD) is not None
    if value is not None:
        flat_params, params = params, parse_field(value)
        if chosen_flat and flat_params != params:
            raise DecodingError(FIELD, "disagrees with vllm_xargs; send one of them")
    elif not chosen_flat:
        return None
    return {**arguments, **to_flat(params)}


def method_of(params: AnyParams | None) -> str:
    return "standard" if params is None else params.method


def to_object(params: AnyParams | None) -> dict[str, Any]:
    """The `decoding` object that asks for `params`."""
    return {"method": method_of(params)} | (asdict(params) if params else {})


def to_flat(params: AnyParams | None) -> dict[str, object]:
    """Every value is written out, so the scheduler and the workers cannot disagree on a default."""
    values = to_object(params)
    method = values.pop("method")
    return {FIELD: method} | {FLAT_PREFIX + key: value for key, value in values.items()}


def _parse(fields: dict[str, object], method_name: str, prefix: str) -> AnyParams | None:
    """`method_name` and `prefix` spell the fields in an error as the user spelled them."""

    def spelled(key: str) -> str:
        return method_name if key == "method" else prefix + key

    method = fields.get("method", Params.method)
    if not isinstance(method, str) or method not in _CHOICES:
        raise DecodingError(method_name, f"must be {_METHODS}, got {_echo(method)}")
    known = _CHOICES[method].model_fields
    # Before pydantic, which would list every one of a million unknown keys.
    for key in fields:
        if key in known:
            continue
        if owners := [f'"{name}"' for name, each in _CHOICES.items() if key in each.model_fields]:
            problem = f"is only accepted with the method {' or '.join(owners)}"
        else:
            accepted = ", ".join(spelled(name).removeprefix(f"{FIELD}.") for name in known)
            problem = f"is not a key; accepted: {accepted}"
        raise DecodingError(spelled(safe_name(key)), problem, method=method)
    try:
        choice = _CHOICES[method].model_validate(fields)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise DecodingError(
            spelled(key),
            f"must be {known[key].description}, got {_echo(fields[key])}",
            method=method,
        ) from None
    return _PARAMS[method](**choice.model_dump(exclude={"method"})) if method in _PARAMS else None


def safe_name(key: object) -> str:
    return _echo(str(key)).strip('"')


def _echo(value: object) -> str:
    """A short ASCII rendering of a user's value, safe in any message."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return "an array"
    text = json.dumps(value[:_LONGEST_ECHO] if isinstance(value, str) else value, default=repr)
    return text if len(text) <= _LONGEST_ECHO else text[:_LONGEST_ECHO] + "..."
