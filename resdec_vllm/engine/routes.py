"""The HTTP server's part: read `decoding` before vLLM's request types drop or coerce it."""

import json
from collections.abc import Callable
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.requests import HTTPConnection
from vllm.exceptions import VLLMValidationError

from resdec_vllm.decoding import FIELD, DecodingError, flatten, json_schema
from resdec_vllm.engine.frontend import XARGS
from resdec_vllm.engine.hooks import Hook
from resdec_vllm.engine.log import logger
from resdec_vllm.engine.refusals import as_bad_request, require_available
from resdec_vllm.settings import current_settings

_CHAT_ROUTE = "/v1/chat/completions"
_GENERATING_ROUTES = (_CHAT_ROUTE, "/v1/completions", "/v1/responses", "/v1/messages")
# These hand `vllm_xargs` on. Any other route refuses a choice that it would not follow.
_GUIDED_ROUTES = {
    *_GENERATING_ROUTES,
    *(f"{route}/render" for route in _GENERATING_ROUTES),
    f"{_CHAT_ROUTE}/batch",
    "/invocations",
}
# Clients send these the body of a chat request, and they generate nothing.
_COUNTING_ROUTES = {"/tokenize", "/v1/messages/count_tokens"}
# These drop the field, yet generate with the server's default.
_DEFAULT_ONLY_ROUTES = {"/cohere/v2/chat", "/cohere/v2/chat/render", "/inference/v1/generate"}


async def _read_decoding(connection: HTTPConnection) -> None:
    """Runs before every route, so before a stream has promised its 200."""
    if not isinstance(connection, Request):
        return
    route = connection.scope["route"].path
    content_type = connection.headers.get("content-type", "").lower()
    if "json" not in content_type or route in _COUNTING_ROUTES:
        return
    try:
        # Starlette parses once and shares the result, so the route sees the edit.
        body = await connection.json()
    except RecursionError:
        raise VLLMValidationError("The request's JSON is nested too deeply.") from None
    except ValueError:
        return  # The route reports it.
    if isinstance(body, dict):
        with as_bad_request():
            if _adopt(body, route):
                require_available(connection.app.state.vllm_config)


def _adopt(body: dict[str, Any], route: str) -> bool:
    """Move a body's `decoding` into its `vllm_xargs`. Returns whether it opts in."""
    xargs = body.get(XARGS)
    if xargs is not None:
        _require_sendable(xargs)
    flat = flatten(body.pop(FIELD, None), xargs)
    if flat is None:
        return False
    opts_in = flat[FIELD] == "resdec"
    if route in _GUIDED_ROUTES:
        body[XARGS] = flat
    elif opts_in or (route in _DEFAULT_ONLY_ROUTES and current_settings().default_decoding):
        raise DecodingError(FIELD, f"is not supported on this route; use {_CHAT_ROUTE}")
    return opts_in


def _require_sendable(xargs: object) -> None:
    if not isinstance(xargs, dict):
        raise DecodingError(XARGS, "must be an object")
    # vLLM would find out as it writes to the engine, and answer with a 500.
    try:
        json.dumps(xargs, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise DecodingError(XARGS, "holds a lone surrogate, which is not text") from None
    except RecursionError:
        raise DecodingError(XARGS, "is nested too deeply") from None


def _describe_field(schema: dict[str, Any]) -> dict[str, Any]:
    for route in _GUIDED_ROUTES & schema["paths"].keys():
        content = schema["paths"][route]["post"].get("requestBody", {}).get("content", {})
        if reference := content.get("application/json", {}).get("schema", {}).get("$ref"):
            body = schema["components"]["schemas"][reference.rpartition("/")[2]]
            body["properties"][FIELD] = json_schema()
    return schema


def _register_routes(original: Callable[..., None], args: Any, app: FastAPI, *rest: Any) -> None:
    app.router.dependencies.append(Depends(_read_decoding))
    original(args, app, *rest)
    generate_schema = app.openapi
    app.openapi = lambda: _describe_field(generate_schema())  # type: ignore[method-assign]
    if default := current_settings().default_decoding:
        logger.info("Requests with no `decoding` get ResDec: %s.", default)


HOOKS = (
    Hook(
        "vllm.entrypoints.launchers.app", "register_api_routers", ("args", "app"), _register_routes
    ),
)
