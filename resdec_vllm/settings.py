"""A server's settings. They travel in the environment, which all of vLLM's processes inherit."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from resdec_vllm.core.params import MAX_CANDIDATES, MIN_CANDIDATES, Params
from resdec_vllm.decoding import parse_field

DEFAULT_DECODING = "RESDEC_DEFAULT_DECODING"
HISTORY = "RESDEC_HISTORY"
HISTORY_WIDTH = "RESDEC_HISTORY_WIDTH"
MAX_WIDTH = 8192


class SettingsError(ValueError):
    def __init__(self, variable: str, problem: object) -> None:
        flag = variable.removeprefix("RESDEC_").lower().replace("_", "-")
        super().__init__(f"{variable} (--{flag}): {problem}")


@dataclass(frozen=True)
class Settings:
    default_decoding: Params | None = None
    history: Literal["hidden", "logits"] = "hidden"
    width: int = MAX_CANDIDATES


@cache
def current_settings() -> Settings:
    return read_settings(os.environ)


def read_settings(environment: Mapping[str, str]) -> Settings:
    values = {}
    for variable, (name, parse) in _VARIABLES.items():
        # Compose and Helm pass an unset value as an empty one.
        if text := environment.get(variable, "").strip():
            try:
                values[name] = parse(text)
            except ValueError as error:
                raise SettingsError(variable, error) from None
    settings = Settings(**values)
    if "width" in values and settings.history != "logits":
        raise SettingsError(HISTORY_WIDTH, 'only the history "logits" has a width')
    return settings


def _decoding(text: str) -> Params | None:
    try:
        return parse_field(json.loads(text) if text.startswith(("{", '"')) else text)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON: {error}") from None


def _history(text: str) -> str:
    if text not in ("hidden", "logits"):
        raise ValueError(f'must be "hidden" or "logits", got {json.dumps(text)}')
    return text


def _width(text: str) -> int:
    if not (text.isdecimal() and MIN_CANDIDATES <= int(text) <= MAX_WIDTH):
        raise ValueError(
            f"must be an integer from {MIN_CANDIDATES} to {MAX_WIDTH}, got {json.dumps(text)}"
        )
    return int(text)


_VARIABLES: dict[str, tuple[str, Callable[[str], Any]]] = {
    DEFAULT_DECODING: ("default_decoding", _decoding),
    HISTORY: ("history", _history),
    HISTORY_WIDTH: ("width", _width),
}
