"""From the bytes of a request to a checked question, or to a 4xx that says what is wrong."""

from functools import cache
from typing import Any
from urllib.parse import parse_qs

from fastapi import HTTPException, Request
from pydantic import ValidationError

from graphcf.server import limits
from graphcf.server.questions import Question

_MOST_FAULTS_READ = 1000  # pydantic describes all or none, and a body can have a million


async def read_body(request: Request) -> bytes:
    announced = request.headers.get("content-length", "").lstrip("0")
    if announced.isdecimal() and int(announced[:20]) > limits.BODY_BYTES:
        raise _too_large()
    body = bytearray()
    while True:
        message = await request.receive()
        if message["type"] != "http.request":
            raise HTTPException(400, "The body ended early.")
        body += message.get("body", b"")
        if len(body) > limits.BODY_BYTES:  # a chunked body announces no length
            raise _too_large()
        if not message.get("more_body"):
            return bytes(body)


def from_body(kind: type[Question], raw: bytes) -> Question:
    try:
        return kind.model_validate_json(raw, strict=True)
    except ValidationError as error:
        raise _refusal(kind, error) from None


def from_query(kind: type[Question], raw: bytes) -> Question:
    fields: dict[str, Any] = parse_qs(raw.decode(errors="replace"), keep_blank_values=True)
    lists = _list_fields(kind)
    for name, values in fields.items():
        if name not in lists:
            if len(values) > 1:
                raise HTTPException(422, f"{name!r:.60} is given {len(values)} times. Give one.")
            fields[name] = values[0]
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise _refusal(kind, error) from None


def query_parameters(kind: type[Question]) -> list[dict[str, Any]]:
    """The fields as OpenAPI's parameters. A query has no null."""
    schema = kind.model_json_schema()
    parameters = []
    for name, field in schema["properties"].items():
        about = {"description": field.pop("description")} if "description" in field else {}
        if field.get("default", ...) is None:
            field = field["anyOf"][0]
        if name == "history":  # and no object
            field["items"]["anyOf"] = [s for s in field["items"]["anyOf"] if "properties" not in s]
        required = name in schema.get("required", ())
        parameters.append({"name": name, "in": "query", "required": required, "schema": field})
        parameters[-1] |= about
    return parameters


@cache
def _list_fields(kind: type[Question]) -> set[str]:
    parameters = query_parameters(kind)
    return {each["name"] for each in parameters if each["schema"].get("type") == "array"}


def _too_large() -> HTTPException:
    return HTTPException(413, f"The body is over {limits.BODY_BYTES:,} bytes. Split the request.")


def _refusal(kind: type[Question], error: ValidationError) -> HTTPException:
    """The first fault, without the input, which may be megabytes."""
    fields = f"The fields are: {', '.join(kind.model_fields) or 'none'}."
    if error.error_count() > _MOST_FAULTS_READ:
        return HTTPException(422, f"The request has {error.error_count():,} faults. {fields}")
    fault = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(map(str, fault["loc"]))[:60]
    if fault["type"] == "extra_forbidden":
        return HTTPException(422, f"There is no field {place!r}. {fields}")
    message = fault["msg"].removeprefix("Value error, ")
    return HTTPException(422, f"{place}: {message}." if place else f"{message}.")
