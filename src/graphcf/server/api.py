"""How a request to one of the model's routes is parsed, scheduled and answered.

A small request for one list is answered on the event loop. The rest run in threads, in two lanes,
so that bulk work never holds up a small request.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from anyio import CapacityLimiter, Semaphore, fail_after, to_thread
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from graphcf.core.errors import GraphCFError, UnknownIdError
from graphcf.server import answers, parsing, questions
from graphcf.server.access import Access
from graphcf.server.metrics import Metrics
from graphcf.server.ranking_routes import Lists, as_json
from graphcf.server.routes import ROUTES, Route
from graphcf.server.served import Served

_QUICK_BYTES = 4096
_LARGE_BYTES = 1 << 17
_LANE_THREADS = 2
_LARGE_AT_ONCE = 4  # a parsed body takes ten times its size, until its answer is sent
_PIECE_BYTES = 1 << 16
_PIECE_SECONDS = 0.02
STALL_SECONDS = 30
_CLIENT_LEFT = 499  # nginx's status for it
_JSON = "application/json"


class _DirectRoute(APIRoute):
    """Its endpoint parses for itself: FastAPI would decode megabytes of JSON on the event loop."""

    def get_route_handler(self) -> Callable[..., Any]:
        return self.endpoint


class _PacedResponse(Response):
    """Works out each piece only once the client has taken the last, and stops if it has left."""

    def __init__(
        self, pull: Callable[[], Any], admission: AbstractAsyncContextManager[Any]
    ) -> None:
        super().__init__()
        self._pull, self._admission = pull, admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._admission:
            body, more = await self._pull()  # a refusal comes from here, before any header
            length = [] if more else [(b"content-length", b"%d" % len(body))]
            headers = [(b"content-type", _JSON.encode()), *length]
            with suppress(TimeoutError, _ClientLeftError):
                with fail_after(STALL_SECONDS):
                    await send({"type": "http.response.start", "status": 200, "headers": headers})
                while True:
                    for start in range(0, len(body) or 1, _PIECE_BYTES):
                        end = start + _PIECE_BYTES
                        part = {"body": body[start:end], "more_body": more or end < len(body)}
                        with fail_after(STALL_SECONDS):
                            await send({"type": "http.response.body", **part})
                    if not more:
                        return
                    body, more = await self._pull()


class _ClientLeftError(HTTPException):
    def __init__(self) -> None:
        super().__init__(_CLIENT_LEFT, "The client has left.")


class Api:
    def __init__(self, current: Callable[[], Served], access: Access, metrics: Metrics) -> None:
        self._current, self._access, self._metrics = current, access, metrics
        self._small_lane, self._bulk_lane = Semaphore(_LANE_THREADS), Semaphore(_LANE_THREADS)
        self._threads = CapacityLimiter(2 * _LANE_THREADS)  # not those of an enclosing app
        self._large_requests = Semaphore(_LARGE_AT_ONCE)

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
        app.add_exception_handler(GraphCFError, _refusal)

    def _endpoint(self, route: Route) -> Callable[..., Any]:
        async def endpoint(request: Request) -> Response:
            self._access.check_token(request)
            parse, raw = parsing.from_query, request.scope["query_string"]
            if request.method == "POST":
                if raw:
                    raise HTTPException(422, "A POST takes no query. Put its fields in the body.")
                parse, raw = parsing.from_body, await parsing.read_body(request)
            question = partial(parse, route.question, raw)
            is_quick = route.is_quick if len(raw) <= _QUICK_BYTES else None
            if is_quick and is_quick(self._current(), asked := question()):
                return Response(b"".join(self._pieces(route, lambda: asked)), media_type=_JSON)
            is_large = len(raw) > _LARGE_BYTES
            lane = self._bulk_lane if route.bulk or is_large else self._small_lane
            pull = partial(self._pull, request, lane, self._pieces(route, question))
            return _PacedResponse(pull, self._large_requests if is_large else nullcontext())

        return endpoint

    def _pieces(self, route: Route, question: Callable[[], Any]) -> Iterator[bytes]:
        answer = route.function(self._current(), question())
        for piece in answer if isinstance(answer, Iterator) else [answer]:
            if isinstance(piece, Lists):
                self._metrics.count_lists(piece.sources)
                yield piece.json
            else:
                yield as_json(piece)

    async def _pull(
        self, request: Request, lane: Semaphore, pieces: Iterator[bytes]
    ) -> tuple[bytes, bool]:
        async with lane:
            if await request.is_disconnected():
                raise _ClientLeftError
            return await to_thread.run_sync(_one_turn, pieces, limiter=self._threads)


def _one_turn(pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    """The next bytes of an answer, and whether more may follow."""
    body, deadline = b"", time.monotonic() + _PIECE_SECONDS
    for piece in pieces:
        body += piece
        if len(body) >= _PIECE_BYTES or time.monotonic() > deadline:
            return body, True
    return body, False


async def _refusal(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, UnknownIdError) else 422)


def _inputs(question: type[questions.Question], method: str) -> dict[str, Any]:
    if method == "GET":
        return {"parameters": parsing.query_parameters(question)}
    content = {"application/json": {"schema": question.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}
