"""The way of a request through one of the model's routes."""

from collections.abc import Callable
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from graphcf.core.errors import GraphCFError, UnknownIdError
from graphcf.server import answers, parsing, questions
from graphcf.server.access import Access
from graphcf.server.metrics import Metrics
from graphcf.server.ranking_routes import Lists, as_json
from graphcf.server.routes import ROUTES, Route
from graphcf.server.served import Served

_QUICK_BYTES = 4096
_SLOW_AT_ONCE = 2  # bounds their memory; the second lets small ones pass a long batch


class _DirectRoute(APIRoute):
    """Its endpoint parses for itself: FastAPI would decode megabytes of JSON on the event loop."""

    def get_route_handler(self) -> Callable[..., Any]:
        return self.endpoint


class _Shortcut:
    """Takes a request straight to its route, past the layers that these routes have no use for.

    Ranking empties the processor's caches, so those layers cost far more than on an empty route.
    """

    def __init__(self, app: ASGIApp, routes: list[_DirectRoute]) -> None:
        self._app = app
        self._routes = {(verb, each.path): each for each in routes for verb in each.methods or ()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._routes.get((scope.get("method", ""), scope.get("path", "")))
        if route is None or scope.get("root_path"):
            return await self._app(scope, receive, send)
        scope["route"] = route
        response = await route.endpoint(Request(scope, receive))
        await response(scope, receive, send)


class Api:
    def __init__(self, current: Callable[[], Served], access: Access, metrics: Metrics) -> None:
        self._current, self._access, self._metrics = current, access, metrics
        self._threads = CapacityLimiter(_SLOW_AT_ONCE)

    def add_to(self, app: FastAPI) -> None:
        for path, route in ROUTES.items():
            for method in route.methods:
                app.router.add_api_route(
                    path,
                    self._endpoint(route),
                    methods=[method],
                    name=route.function.__name__,
                    operation_id=f"{method.lower()}_{route.function.__name__}",
                    description=route.function.__doc__,
                    response_model=route.answer,
                    responses={"4XX": {"model": answers.Refusal, "description": "Refused"}},
                    openapi_extra=_inputs(route.question, method) | self._access.in_openapi,
                    route_class_override=_DirectRoute,
                )
        app.add_middleware(_Shortcut, [each for each in app.routes if type(each) is _DirectRoute])

    def _endpoint(self, route: Route) -> Callable[..., Any]:
        async def endpoint(request: Request) -> Response:
            try:
                self._access.check_token(request)
                return Response(await self._answer(route, request), media_type="application/json")
            except GraphCFError as error:
                status = 404 if isinstance(error, UnknownIdError) else 422
                return JSONResponse({"detail": str(error)}, status)
            except HTTPException as error:
                return JSONResponse({"detail": error.detail}, error.status_code, error.headers)

        return endpoint

    async def _answer(self, route: Route, request: Request) -> bytes:
        parse, raw = parsing.from_query, request.scope["query_string"]
        if request.method == "POST":
            if raw:
                raise HTTPException(422, "A POST takes no query. Put its fields in the body.")
            parse, raw = parsing.from_body, await parsing.read_body(request)
        if len(raw) > _QUICK_BYTES:
            return await self._in_thread(lambda: self._call(route, parse(route.question, raw)))
        asked = parse(route.question, raw)
        if route.is_quick and route.is_quick(self._current(), asked):
            return self._call(route, asked)
        return await self._in_thread(lambda: self._call(route, asked))

    async def _in_thread(self, work: Callable[[], bytes]) -> bytes:
        return await to_thread.run_sync(work, limiter=self._threads)

    def _call(self, route: Route, asked: questions.Question) -> bytes:
        answer = route.function(self._current(), asked)
        if isinstance(answer, Lists):
            self._metrics.count_lists(answer.sources)
            return answer.json
        return as_json(answer)


def _inputs(question: type[questions.Question], method: str) -> dict[str, Any]:
    if method == "GET":
        return {"parameters": parsing.query_parameters(question)}
    content = {"application/json": {"schema": question.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}
