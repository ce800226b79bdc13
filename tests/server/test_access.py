"""The defaults keep users' histories private."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from servers import eventually

from graphcf import ConfigError
from graphcf.server import create_app
from graphcf.server.metrics import ROUTES


def test_every_route_but_health_needs_the_token(team_server):
    client, schema = team_server.client, team_server.get("/openapi.json")
    assert schema["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    assert set(schema["paths"]) <= set(ROUTES)
    for path, operations in schema["paths"].items():
        for method in operations:
            request = client.build_request(method, path)
            del request.headers["Authorization"]
            assert client.send(request).status_code == (200 if path == "/healthz" else 401), path


@pytest.mark.parametrize(
    ("header", "status"),
    [
        (b"bearer open-sesame", 200),
        (b"Bearer open-sesam", 401),
        (b"Bearer open-sesame!", 401),
        (b"Bearer \xff", 401),
        (b"Basic open-sesame", 401),
        (b"Bearer", 401),
    ],
)
def test_the_token_must_match(team_server, header, status):
    headers = {"Authorization": header, "Host": "shop.example"}
    assert team_server.client.get("/model", headers=headers).status_code == status


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]:80")),
        *((host, 403) for host in ("shop.example", "localhost.example", "127.0.0.1.example", "[")),
    ],
)
def test_without_a_token_only_local_names_are_answered(shop_server, host, status):
    assert shop_server.client.get("/users", headers={"Host": host}).status_code == status


def test_other_sites_get_no_permission(shop_server):
    headers = {"Origin": "https://shop.example", "Access-Control-Request-Method": "GET"}
    for method in ("GET", "OPTIONS"):
        answer = shop_server.client.request(method, "/users", headers=headers).headers
        assert not [name for name in answer if name.startswith("access-control")]
        assert answer["Cross-Origin-Resource-Policy"] == "same-origin"
    policy = shop_server.client.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_logs_and_metrics_hold_no_id_and_no_token(shop_server, team_server):
    for server in (shop_server, team_server):
        server.get("/recommend", user="private")
        server.client.get("/private")
    eventually(lambda: "GET other 404" in team_server.log and "/recommend 200" in team_server.log)
    assert "/recommend" not in shop_server.log
    for text in (team_server.log, team_server.client.get("/metrics").text):
        assert "private" not in text
        assert team_server.token not in text


def test_the_app_can_be_mounted(toy, tmp_path):
    toy(30, 20).save(tmp_path / "model")
    outer = FastAPI()
    outer.mount("/local", create_app(tmp_path / "model"))
    outer.mount("/public", create_app(tmp_path / "model", public=True))
    outer.mount("/guarded", create_app(toy(20), token="key"))
    client = TestClient(outer)
    statuses = [client.get(f"/{app}/model").status_code for app in ("local", "public", "guarded")]
    assert statuses == [403, 200, 401]
    assert client.get("/guarded/model", headers={"Authorization": "Bearer key"}).is_success

    def best():
        return client.get("/public/recommend?user=1").json()["items"][0]["item"]

    assert best() == 30
    assert 'total{route="/recommend",status="200"} 1.0' in client.get("/public/metrics").text
    toy(20, 30).save(tmp_path / "model")
    eventually(lambda: best() == 20)


def test_an_empty_token_is_not_no_token(toy):
    with pytest.raises(ConfigError, match="empty"):
        create_app(toy(20), token="")
