"""What every request passes: the check of its host, the common headers, the metrics and the log."""

import logging
from collections.abc import Awaitable
from time import perf_counter

from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphcf.server.access import Access
from graphcf.server.metrics import Metrics

access_log = logging.getLogger("graphcf.server.requests")

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    # Otherwise another site could tell a 200 from a 404, and so a user from a stranger.
    (b"cross-origin-resource-policy", b"same-origin"),
]
_FOREIGN_HOST = JSONResponse(
    {"detail": "Without a token, only localhost is served. Use that name, or set a token."}, 403
)


class RequestMiddleware:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = perf_counter(), 500

        def send_with_headers(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
            return send(message)

        try:
            app = self._app if self._access.admits_host(scope) else _FOREIGN_HOST
            await app(scope, receive, send_with_headers)
        finally:
            # Never the path or the query, which a client fills with ids.
            route = self._metrics.label(getattr(scope.get("route"), "path", ""))
            seconds = perf_counter() - started
            self._metrics.count_request(route, status, seconds)
            access_log.debug("%s %s %d %.1f ms", scope["method"], route, status, 1000 * seconds)
