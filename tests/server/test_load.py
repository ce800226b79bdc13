"""Bulk work, clients that leave and clients that stop reading, played against the ASGI app."""

import asyncio
import itertools
import json
import threading

import pytest
from servers import PATIENCE

from graphcf.server import api, create_app
from graphcf.server.ranking_routes import Lists
from graphcf.server.routes import ROUTES

BATCH = "/recommend/batch"


class Client:
    """One request. It takes `reads` messages of the answer, and then stalls."""

    def __init__(self, app, path, body, reads=None):
        self.messages, self.has_left, self._reads = [], False, reads
        self._body = json.dumps(body).encode()
        scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": []}
        self.done = asyncio.create_task(app(scope, self._receive, self._send))

    async def _receive(self):
        if body := self._body:
            self._body = b""
            return {"type": "http.request", "body": body}
        if not self.has_left:
            await asyncio.Event().wait()
        return {"type": "http.disconnect"}

    async def _send(self, message):
        if len(self.messages) == self._reads:
            await asyncio.Event().wait()
        self.messages.append(message)


@pytest.fixture
def serving(toy, monkeypatch):
    """The app, with another function behind the batch route."""

    def app(batch):
        monkeypatch.setitem(ROUTES, BATCH, ROUTES[BATCH]._replace(function=batch))
        return create_app(toy(20), public=True)

    return app


def test_batches_let_a_small_request_pass_and_are_dropped_with_their_clients(serving):
    started, released = [], threading.Event()

    def endless(*_):
        for _ in itertools.count():
            started.append(1)
            assert released.wait(PATIENCE)
            yield Lists(b" " * 100_000, {})

    async def play(app):
        batches = [Client(app, BATCH, {"users": [1]}) for _ in range(8)]
        while len(started) < 2:
            await asyncio.sleep(0.01)
        await (small := Client(app, "/similar", {"item": 10})).done
        assert small.messages[0]["status"] == 200
        for client in batches:
            client.has_left = True
        released.set()
        await asyncio.gather(*(client.done for client in batches))

    asyncio.run(asyncio.wait_for(play(serving(endless)), PATIENCE))
    assert len(started) == 2


def test_a_client_that_stops_reading_gets_no_more_work_and_is_dropped(serving, monkeypatch):
    monkeypatch.setattr(api, "STALL_SECONDS", 0.05)
    made = itertools.count()

    def endless(*_):
        return (Lists(b" " * 100_000, {}) for _ in made)

    async def play(app):
        await Client(app, BATCH, {"users": [1]}, reads=2).done

    asyncio.run(asyncio.wait_for(play(serving(endless)), PATIENCE))
    assert next(made) == 1


def test_a_long_batch_is_ranked_in_pieces_that_join_to_the_same_lists(shop_server):
    users = [f"C{1001 + n % 40}" for n in range(400)]
    lists = shop_server.post(BATCH, users=users, k=100)["lists"]
    assert [each["user"] for each in lists] == users
    ranked = [[row["item"] for row in each["items"][:10]] for each in lists]
    assert ranked == ranked[:40] * 10
