"""Whatever a client sends, it gets a 4xx that says what is wrong."""

import json
import socket
import subprocess
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from fastapi.testclient import TestClient
from servers import PATIENCE, eventually

from graphcf.server import create_app, limits


def body(**fields):
    return json.dumps({"user": "C1001"} | fields).encode()


BODIES = {
    "empty": (b"", "Invalid JSON"),
    "not UTF-8": (b'{"user": "\xff"}', "Invalid JSON"),
    "a list": (b"[]", "object"),
    "nobody": (b"{}", "nobody to recommend for"),
    "a lone surrogate": (body(user="\ud800"), "Invalid JSON"),
    "a lone surrogate as a field": (b'{"\\udc00": 1}', "Invalid JSON"),
    "NaN": (body(popularity=float("nan")), "popularity"),
    "infinity": (b'{"user": 1, "popularity": 1e999}', "popularity"),
    "deep nesting": (b'{"history": ' + b"[" * 100_000, "Invalid JSON"),
    "a huge number": (b'{"user": %b}' % (b"9" * 5000), "Invalid JSON"),
    "a huge k": (body(k=10**400), "k: "),
    "a huge weight": (body(popularity=10**400), "popularity"),
    "k of 0": (body(k=0), "k: "),
    "k as a truth": (body(k=True), "k: "),
    "k too large": (body(k=limits.K + 1), str(limits.K)),
    "a fraction as an id": (body(history=[1, 1.5]), "history.1: An id is"),
    "a long id": (body(user="x" * (limits.TEXT + 1)), "user: An id is"),
    "a long history": (body(history=[1] * (limits.HISTORY + 1)), str(limits.HISTORY)),
    "many filters": (body(filters=["price<1"] * (limits.FILTERS + 1)), str(limits.FILTERS)),
    "a misspelt field": (body(filter=[]), "no field 'filter'. The fields are: "),
    "many fields": (body(**{f"f{n}": 0 for n in range(5000)}), "5,000 faults"),
    "an unknown attribute": (body(filters=["colour=red"]), "Choose from range, price"),
    "candidates and k": (body(candidates=["P110"], k=1), "neither k nor allow"),
}


@pytest.mark.parametrize(("content", "message"), BODIES.values(), ids=BODIES)
def test_bad_bodies(shop_server, content, message):
    response = shop_server.client.post("/recommend", content=content)
    assert response.status_code == 422
    assert message in response.json()["detail"]
    assert len(response.content) < 300


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("GET /recommend?user=1&k=ten", 422, "k: "),
        ("GET /recommend?user=1&k=" + "9" * 5000, 422, "k: "),
        ("GET /recommend?user=1&popularity=nan", 422, "popularity"),
        ("GET /recommend?user=1&user=2", 422, "given 2 times"),
        ("GET /recommend?user=1&%ed%a0%80=1", 422, "no field"),
        ("POST /recommend?k=3", 422, "no query"),
        ("GET /explain?item=P110", 422, "Give one user id"),
        ("GET /explain?user=C1001&item=gone", 404, "no item 'gone'"),
        ("GET /similar?item=%00%ff", 404, "no item"),
        ("GET /similar/users?user=gone", 404, "no user 'gone'"),
        ("GET /history?user=gone", 404, "no user 'gone'"),
        ("GET /docs", 404, "Not Found"),
        ("GET /redoc", 404, "Not Found"),
        ("DELETE /recommend", 405, "Not Allowed"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_queries(shop_server, line, status, message):
    response = shop_server.client.request(*line.split())
    assert (response.status_code, message in response.json()["detail"]) == (status, True)


@pytest.mark.parametrize("number", [10**4299, -(10**4298), 2**63], ids=["long", "minus", "64 bits"])
def test_a_huge_integer_is_just_an_unknown_id(team_server, number):
    answer = team_server.post("/recommend", user=number, history=[number], deny=[number])
    assert (answer["source"], answer["unknown_items"]) == ("popular", [number])


def test_the_limits_leave_room_for_large_requests(shop_server):
    history = [f"{number:036}" for number in range(50_000)]
    answer = shop_server.post("/recommend", history=[*history, "P110"], k=limits.K)
    assert (len(answer["items"]), answer["unknown_items"]) == (len(shop_server.items) - 1, history)


def test_a_batch_is_bounded(shop_server):
    for fields, message in [
        ({}, "nobody"),
        ({"users": [1] * (limits.BATCH_USERS + 1)}, str(limits.BATCH_USERS)),
        ({"users": [1] * limits.BATCH_USERS, "k": 101}, "1,010,000 rows"),
        ({"users": [1] * 1001, "history": {"1": [0] * 5000}}, "5,005,000 items"),
        ({"users": [1], "history": {"2": [0]}}, "not among the users"),
    ]:
        response = shop_server.client.post("/recommend/batch", json=fields)
        assert (response.status_code, message in response.text) == (422, True)


@pytest.mark.parametrize("limit", ["BATCH_PAIRS", "BATCH_SCORES"])
def test_the_models_own_size_counts_towards_a_batch(toy, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 8)  # user 2 has all four items
    client = TestClient(create_app(toy(20), public=True))
    statuses = [client.post("/recommend/batch", json={"users": [2] * n}) for n in (2, 3)]
    assert [response.status_code for response in statuses] == [200, 422]


def exchange(server, *parts):
    """The start of the answer, without the request having to end."""
    with socket.create_connection(server.address, PATIENCE) as connection:
        with suppress(ConnectionError):
            for part in parts:
                connection.sendall(part)
        return connection.recv(12)


HEAD = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\n"


def test_a_large_body_is_refused_before_it_ends(shop_server):
    announced = b"Content-Length: %d\r\n\r\n" % (limits.BODY_BYTES + 1)
    assert exchange(shop_server, HEAD, announced) == b"HTTP/1.1 413"
    chunks = [b"100000\r\n%b\r\n" % (b" " * 0x100000)] * (limits.BODY_BYTES // 0x100000 + 1)
    chunked = b"Transfer-Encoding: chunked\r\n\r\n"
    assert exchange(shop_server, HEAD, chunked, *chunks) == b"HTTP/1.1 413"


def test_an_endless_header_is_refused(shop_server):
    assert exchange(shop_server, HEAD, b"Cookie: ", b"x" * limits.HEAD_BYTES) == b"HTTP/1.1 400"


def test_a_request_of_http_1_0_needs_no_host(shop_server):
    assert exchange(shop_server, b"GET /healthz HTTP/1.0\r\n\r\n") == b"HTTP/1.1 200"


def test_an_offer_of_http_2_keeps_the_body_of_any_request(shop_server):
    """Java's client makes one by default."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEA"}
    with closing(HTTPConnection(*shop_server.address, PATIENCE)) as connection:
        for headers in ({}, offer, offer):
            connection.request("POST", "/recommend", '{"user": "C1001"}', headers)
            assert b'"source":"model"' in connection.getresponse().read()


def test_a_client_that_leaves_is_no_fault_of_the_server(shop_server):
    with socket.create_connection(shop_server.address) as connection:
        connection.sendall(HEAD + b"Content-Length: 100\r\n\r\n{")
    eventually(lambda: shop_server.metric("requests_total", route="/recommend", status="400"))


def test_schemathesis_finds_no_fault(shop_server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    result = subprocess.run(
        [
            *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"),
            *("run", f"{shop_server.url}openapi.json", "--checks", checks, "--phases", "fuzzing"),
            *("--seed", "0", "--max-examples", "10", "--generation-database", "none"),
            *("--suppress-health-check", "all", "--request-timeout", str(PATIENCE)),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    operations = sum(map(len, shop_server.get("/openapi.json")["paths"].values()))
    assert f"Tested: {operations}" in result.stdout
