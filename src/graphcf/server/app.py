"""The ASGI application."""

import logging
import weakref
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path
from time import perf_counter
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import graphcf
from graphcf.core.files import PathLike
from graphcf.recommend.recommender import Recommender
from graphcf.server import answers
from graphcf.server.access import SCHEMES, Access
from graphcf.server.api import Api
from graphcf.server.metrics import Metrics
from graphcf.server.reloading import LiveModel, serve_copy
from graphcf.server.routes import ROUTES
from graphcf.server.served import Served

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
_PAGE_TYPES = {
    "html": "text/html",
    "js": "text/javascript",
    "css": "text/css",
    "svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


def create_app(
    model: PathLike | Recommender, *, token: str | None = None, public: bool = False
) -> FastAPI:
    """The API and the explorer, warm, to run under any ASGI server or to mount in another app.

    A file is followed as it is replaced, by a thread of the calling process. With a `token`,
    clients must send it. Without one, only requests that are addressed to localhost are answered,
    unless `public` says that something else keeps strangers out.
    """
    access, metrics = Access(token, public), Metrics()
    if isinstance(model, Recommender):
        served = Served(model)
        metrics.count_load()
        return assemble(lambda: served, access, metrics)
    live = LiveModel(Path(model).absolute(), serve_copy, metrics)
    app = assemble(live.current, access, metrics)
    weakref.finalize(app, live.stop)  # a mounted app gets no lifespan events
    return app


def assemble(current: Callable[[], Served], access: Access, metrics: Metrics) -> FastAPI:
    app = FastAPI(
        title="graphcf",
        version=graphcf.__version__,
        docs_url=None,  # both pages load scripts from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # spans would hold ids
    )
    Api(current, access, metrics).add_to(app)
    app.add_middleware(DirectRoutes, api=app)
    app.add_middleware(RequestMiddleware, access=access, metrics=metrics)

    @app.get("/healthz", operation_id="health")
    async def health() -> answers.Health:
        """200 once the model is loaded and warm. It needs no token."""
        return answers.Health(status="ok")

    @app.get(
        "/metrics",
        operation_id="metrics",
        response_class=Response,
        responses={200: {"content": {"text/plain": {}}}},
        openapi_extra=access.in_openapi,
    )
    def prometheus_metrics(request: Request) -> Response:
        """Counts and times of all workers together, in Prometheus's text format."""
        access.check_token(request)
        return Response(metrics.text(current()), media_type="text/plain; version=0.0.4")

    for file in (files("graphcf.server") / "page").iterdir():
        if media_type := _PAGE_TYPES.get(file.name.rpartition(".")[2]):
            path, endpoint = f"/{file.name}", _page_file(file.read_bytes(), media_type)
            app.add_api_route(path.removesuffix("index.html"), endpoint, include_in_schema=False)
    if access.token:
        app.openapi()["components"]["securitySchemes"] = SCHEMES
    return app


class RequestMiddleware:
    """Checks the host, adds the common headers, and counts and logs each request."""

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


class DirectRoutes:
    """Calls the model's routes without FastAPI's router, which costs a fifth of a small request."""

    def __init__(self, app: ASGIApp, api: FastAPI) -> None:
        self._app = app
        self._direct = ExceptionMiddleware(self._answer, api.exception_handlers)
        self._routes = {
            (method, route.path): route
            for route in api.routes
            if isinstance(route, APIRoute) and route.path in ROUTES
            for method in route.methods or ()
        }

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        route = self._routes.get((scope.get("method", ""), scope.get("path", "")))
        if route is None or scope.get("root_path"):
            return self._app(scope, receive, send)
        scope["route"] = route
        return self._direct(scope, receive, send)

    @staticmethod
    async def _answer(scope: Scope, receive: Receive, send: Send) -> None:
        response = await scope["route"].endpoint(Request(scope, receive))
        await response(scope, receive, send)


def _page_file(content: bytes, media_type: str) -> Callable[..., Any]:
    async def endpoint() -> Response:
        return Response(content, 200, {"Content-Security-Policy": _POLICY}, media_type)

    return endpoint
