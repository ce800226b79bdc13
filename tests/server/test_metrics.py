"""What the metrics say of the model's age and of poor lists."""

import os
import time

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from graphcf.server import create_app, reloading


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def test_the_shares_of_fallback_short_and_empty_lists(toy):
    client = TestClient(create_app(toy(20, 30), public=True))
    assert samples(client)["graphcf_lists_share", "short"] == 0
    # User 1 lacks three items, and user 2 none.
    client.post("/recommend/batch", json={"users": [1, 1, 2, 9], "k": 3})
    for user in (1, 9, 9, 1):
        client.get("/recommend", params={"user": user, "k": 4})
    found = samples(client)
    shares = [found["graphcf_lists_share", kind] for kind in ("fallback", "short", "empty")]
    assert shares == [3 / 8, 2 / 8, 1 / 8]
    assert found["graphcf_short_lists_total",] == 2
    assert ("graphcf_newest_event_age_seconds",) not in found  # the log has no times


def test_ages_are_of_the_file_and_its_newest_event_and_not_of_the_load(shop_server, toy, tmp_path):
    before, age = time.time(), shop_server.metric("newest_event_age_seconds")
    assert before <= shop_server.model.data.pairs.times.max() / 1e6 + age + 1e-3 <= time.time()

    toy(20).save(path := tmp_path / "model")
    os.utime(path, (1e9, 1e9))
    age = samples(TestClient(create_app(path, public=True)))["graphcf_model_age_seconds",]
    assert before <= 1e9 + age <= time.time()
    reloading.publish(path, shared := tmp_path / "shared")  # as it reaches several workers
    assert reloading.serve_shared(shared).written == pytest.approx(1e9, abs=1)
