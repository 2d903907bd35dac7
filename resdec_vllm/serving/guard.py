"""The guard, for a server that others can reach.

By itself vLLM needs no key, asks for one only under a few prefixes (so `/invocations` generates
for anyone), takes an empty `--allowed-media-domains` to allow every host, and shares the names
that clients give their media.
"""

import hashlib
import json
import socket
from collections.abc import Callable, Collection
from ipaddress import ip_address
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Receive, Scope, Send


class KeyOnEveryRoute:
    """It lies inside vLLM's CORS middleware, which answers a browser's preflight first."""

    def __init__(
        self, app: ASGIApp, has_key: Callable[[Headers], bool], open_routes: Collection[str]
    ) -> None:
        self._app, self._has_key, self._open_routes = app, has_key, open_routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        allowed = (
            scope["type"] == "lifespan"
            or get_route_path(scope) in self._open_routes
            or self._has_key(Headers(scope=scope))
        )
        app = self._app if allowed else JSONResponse({"error": "Unauthorized"}, 401)
        await app(scope, receive, send)


def is_loopback(host: str | None) -> bool:
    try:
        # No host means every interface.
        addresses = socket.getaddrinfo(host or "0.0.0.0", None)
    except (OSError, UnicodeError):
        return False
    return all(ip_address(address[0]).is_loopback for *_, address in addresses)


def salted(name: Any, salt: Any) -> str:
    """A medium's name, which cannot be made to equal another salt's, or a content hash."""
    return hashlib.sha256(json.dumps([salt, name]).encode()).hexdigest()
