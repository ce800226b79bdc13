"""The ASGI application."""

import weakref
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

import graphcf
from graphcf.core.files import PathLike
from graphcf.recommend.recommender import Recommender
from graphcf.server import answers, snapshots
from graphcf.server.access import SCHEMES, Access
from graphcf.server.api import Api
from graphcf.server.gate import RequestMiddleware
from graphcf.server.metrics import Metrics
from graphcf.server.served import Served
from graphcf.server.watching import LiveModel

_PAGE = {
    "/": ("index.html", "text/html"),
    "/explorer.js": ("explorer.js", "text/javascript"),
    "/explorer.css": ("explorer.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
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
    live = LiveModel(Path(model).absolute(), snapshots.serve_copy, metrics)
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
    app.add_middleware(RequestMiddleware, access=access, metrics=metrics)  # last added, outermost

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
        return Response(metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    for path, (name, media_type) in _PAGE.items():
        app.add_api_route(path, _page_file(name, media_type), include_in_schema=False)
    if access.token:
        app.openapi()["components"]["securitySchemes"] = SCHEMES
    return app


def _page_file(name: str, media_type: str) -> Callable[..., Any]:
    content = (files("graphcf.server") / "page" / name).read_bytes()

    async def endpoint() -> Response:
        return Response(content, 200, {"Content-Security-Policy": _POLICY}, media_type)

    return endpoint
