"""`RESDEC_GUARD=on`, for a server that others can reach.

By itself vLLM needs no key, asks for one only under a few prefixes (so `/invocations` generates
for anyone), takes an empty `--allowed-media-domains` to allow every host, and shares the names
that clients give their media.
"""

import os
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Receive, Scope, Send
from vllm import envs

from resdec_vllm.engine import media_names
from resdec_vllm.engine.hooks import Hook
from resdec_vllm.engine.log import logger
from resdec_vllm.settings import GUARD, SettingsError, current_settings


class _KeyOnEveryRoute:
    """It lies inside vLLM's CORS middleware, which answers a browser's preflight first."""

    def __init__(self, app: ASGIApp, keys: list[str]) -> None:
        from vllm.entrypoints.serve.middleware.authenticate import AuthenticationMiddleware

        self._app, self._has_key = app, AuthenticationMiddleware(app, keys).verify_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        allowed = (
            scope["type"] == "lifespan"
            or get_route_path(scope) in current_settings().open_routes
            or self._has_key(Headers(scope=scope))
        )
        app = self._app if allowed else JSONResponse({"error": "Unauthorized"}, 401)
        await app(scope, receive, send)


def cover_routes(args: Any, app: FastAPI) -> None:
    app.add_middleware(_KeyOnEveryRoute, keys=_required_keys(args))
    logger.info("Every route needs the API key but %s.", ", ".join(current_settings().open_routes))


def _required_keys(args: Any) -> list[str]:
    if keys := [key for key in args.api_key or [envs.VLLM_API_KEY] if key]:
        return keys
    raise SettingsError(GUARD, "is on, and the server has no API key. Set VLLM_API_KEY")


def validate(original: Callable[..., None], command: Any, args: Any) -> None:
    """Before a model is loaded, and once vLLM has chosen its front end."""
    from vllm.entrypoints.cli.serve import starts_headless

    original(command, args)
    if starts_headless(args):
        return
    if args.grpc or envs.VLLM_USE_RUST_FRONTEND:
        raise SettingsError(GUARD, "is on, and cannot cover vLLM's gRPC or Rust front end")
    _required_keys(args)


def _check_host(original: Callable[..., None], connector: Any, url_spec: Any) -> None:
    if not connector.allowed_media_domains:
        raise ValueError(
            "This server fetches media from no host. "
            "Send a data: URL, or start it with --allowed-media-domains."
        )
    original(connector, url_spec)


def install() -> None:
    # vLLM checks a URL's host, but not where that host redirects it to.
    os.environ.setdefault("VLLM_MEDIA_URL_ALLOW_REDIRECTS", "0")
    for hook in *_HOOKS, *media_names.HOOKS:
        hook.install()


_HOOKS = (
    Hook("vllm.entrypoints.cli.serve", "ServeSubcommand.validate", ("self", "args"), validate),
    Hook(
        "vllm.multimodal.media.connector",
        "MediaConnector._assert_url_in_allowed_media_domains",
        ("self", "url_spec"),
        _check_host,
    ),
)
