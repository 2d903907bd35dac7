"""A server's settings. They travel in the environment, which all of vLLM's processes inherit."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

from resdec_vllm.core.params import MAX_CANDIDATES, MAX_WINDOW, MIN_CANDIDATES, AnyParams, Params
from resdec_vllm.decoding import parse_text

PLUGIN_NAME = "resdec"
DEFAULT_DECODING = "RESDEC_DEFAULT_DECODING"
HISTORY = "RESDEC_HISTORY"
HISTORY_WIDTH = "RESDEC_HISTORY_WIDTH"
WINDOW_LIMIT = "RESDEC_MAX_WINDOW"
FUSION = "RESDEC_FUSION"
GUARD = "RESDEC_GUARD"
OPEN_ROUTES = "RESDEC_OPEN_ROUTES"
MAX_WIDTH = 8192


class SettingsError(ValueError):
    def __init__(self, variable: str, problem: object) -> None:
        flag = variable.removeprefix("RESDEC_").lower().replace("_", "-")
        super().__init__(f"{variable} (--{flag}): {problem}")


@dataclass(frozen=True)
class Settings:
    default_decoding: AnyParams | None = None
    history: Literal["hidden", "logits"] = "hidden"
    width: int = MAX_CANDIDATES
    max_window: int = MAX_WINDOW
    fusion: Literal["on", "off"] = "on"
    guard: Literal["on", "off"] = "off"
    open_routes: tuple[str, ...] = ("/health",)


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
    if "open_routes" in values and settings.guard != "on":
        raise SettingsError(OPEN_ROUTES, f"has no effect unless {GUARD} is on")
    plugins = environment.get("VLLM_PLUGINS", PLUGIN_NAME).split(",")
    if settings.guard == "on" and PLUGIN_NAME not in plugins:
        raise SettingsError(GUARD, f"cannot be on unless VLLM_PLUGINS names {PLUGIN_NAME}")
    default = settings.default_decoding
    if isinstance(default, Params) and default.window > settings.max_window:
        raise SettingsError(WINDOW_LIMIT, f"is below the default's window of {default.window}")
    return settings


def _either(first: str, second: str, text: str) -> str:
    if text not in (first, second):
        raise ValueError(f'must be "{first}" or "{second}", got {json.dumps(text)}')
    return text


def _integer(low: int, high: int, text: str) -> int:
    if not (text.isdecimal() and low <= int(text) <= high):
        raise ValueError(f"must be an integer from {low} to {high}, got {json.dumps(text)}")
    return int(text)


def _routes(text: str) -> tuple[str, ...]:
    routes = tuple(text.replace(",", " ").split())
    if not all(route.startswith("/") for route in routes):
        raise ValueError(f"must be routes such as /health,/metrics, got {json.dumps(text)}")
    return routes


_VARIABLES: dict[str, tuple[str, Callable[[str], Any]]] = {
    DEFAULT_DECODING: ("default_decoding", parse_text),
    HISTORY: ("history", partial(_either, "hidden", "logits")),
    HISTORY_WIDTH: ("width", partial(_integer, MIN_CANDIDATES, MAX_WIDTH)),
    # No lower than the default window, so that plain "resdec" works on every server.
    WINDOW_LIMIT: ("max_window", partial(_integer, Params.window, MAX_WINDOW)),
    FUSION: ("fusion", partial(_either, "on", "off")),
    GUARD: ("guard", partial(_either, "on", "off")),
    OPEN_ROUTES: ("open_routes", _routes),
}
