"""The API process's part: check `decoding`, and move it to where vLLM will carry it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.requests import HTTPConnection
from vllm.exceptions import VLLMValidationError

from resdec_vllm.decoding import FIELD, DecodingError, parse_field, parse_flat, to_flat
from resdec_vllm.engine.hooks import Hook
from resdec_vllm.engine.refusals import require_available

_XARGS = "vllm_xargs"
_CHAT_ROUTE = "/v1/chat/completions"
# These hand `vllm_xargs` to the engine. Any other route refuses a request that opts in.
_GUIDED_ROUTES = {
    _CHAT_ROUTE,
    "/v1/chat/completions/batch",
    "/v1/completions",
    "/v1/responses",
    "/v1/messages",
    "/invocations",
}
# Clients send these the body of a chat request, and they generate nothing.
_COUNTING_ROUTES = {"/tokenize", "/v1/messages/count_tokens"}


@contextmanager
def _as_bad_request() -> Iterator[None]:
    try:
        yield
    except DecodingError as error:
        raise VLLMValidationError(str(error), parameter=error.field) from None


def _adopt(body: dict[str, Any]) -> bool:
    """Move a body's `decoding` into its `vllm_xargs`. Returns whether it opts in."""
    xargs = body.get(_XARGS)
    if xargs is None:
        xargs = {}
    elif not isinstance(xargs, dict):
        return False  # vLLM refuses it.
    params = parse_flat(xargs)
    if (value := body.pop(FIELD, None)) is not None:
        flat_params, params = params, parse_field(value)
        if xargs.get(FIELD) is not None and flat_params != params:
            raise DecodingError(FIELD, f"disagrees with {_XARGS}; send one of them")
    if params is None:
        return False
    if body.get("use_beam_search"):
        raise DecodingError(FIELD, 'cannot be "resdec" with use_beam_search')
    body[_XARGS] = xargs | to_flat(params)
    return True


async def _read_decoding(connection: HTTPConnection) -> None:
    """Runs before every route, so before a stream has promised its 200."""
    if not isinstance(connection, Request):
        return
    route = connection.scope["route"].path
    if "json" not in connection.headers.get("content-type", "").lower():
        return
    try:
        # Starlette parses once and shares the result, so the route sees the edit.
        body = await connection.json()
    except (ValueError, RecursionError):
        return  # The route reports it.
    with _as_bad_request():
        if not isinstance(body, dict) or route in _COUNTING_ROUTES or not _adopt(body):
            return
        if route not in _GUIDED_ROUTES:
            raise DecodingError(FIELD, f"is not supported on this route; use {_CHAT_ROUTE}")
        require_available(connection.app.state.vllm_config)


def _register_routes(original: Callable[..., None], args: Any, app: FastAPI, *rest: Any) -> None:
    app.router.dependencies.append(Depends(_read_decoding))
    original(args, app, *rest)


def _handle(
    original: Callable[..., Any], handler: Any, request: Any, *args: Any, **kwargs: Any
) -> Any:
    """`vllm run-batch` and embedding programs call the routes' handlers without HTTP."""
    body = dict(request)
    with _as_bad_request():
        if _adopt(body):
            request.vllm_xargs = body[_XARGS]
    return original(handler, request, *args, **kwargs)


def _process_inputs(
    original: Callable[..., Any],
    processor: Any,
    request_id: str,
    prompt: Any,
    params: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """The gate that every request passes on its way to the engine, offline ones too."""
    with _as_bad_request():
        if parse_flat(getattr(params, "extra_args", None)) is not None:
            require_available(processor.vllm_config)
            if kwargs.get("resumable"):
                raise DecodingError(FIELD, 'cannot be "resdec" with streaming input')
    return original(processor, request_id, prompt, params, *args, **kwargs)


HOOKS = (
    Hook(
        "vllm.entrypoints.launchers.app", "register_api_routers", ("args", "app"), _register_routes
    ),
    Hook(
        "vllm.entrypoints.openai.chat_completion.serving",
        "OpenAIServingChat.create_chat_completion",
        ("self", "request"),
        _handle,
    ),
    Hook(
        "vllm.entrypoints.openai.completion.serving",
        "OpenAIServingCompletion.create_completion",
        ("self", "request"),
        _handle,
    ),
    Hook(
        "vllm.v1.engine.input_processor",
        "InputProcessor.process_inputs",
        ("self", "request_id", "prompt", "params"),
        _process_inputs,
    ),
)
