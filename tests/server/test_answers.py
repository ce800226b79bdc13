"""Python, the command line and HTTP give the same answers."""

import csv
import hashlib
import io

import pytest
from click.testing import CliRunner
from trained_models import history_of

from graphcf.cli.main import main

USER, OTHER = "C1001", "C1002"
SOME = [f"P{number}" for number in range(110, 170)]
REQUESTS = [
    {"user": USER},
    {"user": "stranger", "k": 3},
    {"history": ["P110", "P111", "gone"]},
    {"user": USER, "history": ["P300"], "k": 1000},
    {"user": USER, "allow": SOME, "deny": SOME[:30], "k": 50},
    {"user": USER, "filters": ["range=Copper", "price<20"]},
    {"user": USER, "seen": True, "k": 40},
    {"user": USER, "popularity": -1.5},
    {"user": USER, "candidates": [*SOME, "gone"], "deny": SOME[:2]},
]


def in_python(model, users, request):
    options = {name: value for name, value in request.items() if name != "user"}
    return (model.rank if "candidates" in request else model.recommend)(users, **options)


def as_items(rows):
    ids = rows["item" if "item" in rows.columns else "id"]
    return [
        {"item": item, "score": row.score, "name": row.name}
        for item, row in zip(ids, rows, strict=True)
    ]


def on_the_command_line(path, request, folder):
    arguments = ["recommend", str(path)]
    for name, value in request.items():
        if name in ("allow", "deny", "candidates"):
            (folder / name).write_text("\n".join(value))
            arguments += [f"--{name}={folder / name}"]
        elif isinstance(value, list):
            arguments += [f"--{name.removesuffix('s')}={each}" for each in value]
        else:
            arguments += [{"k": f"-k{value}", "seen": "--seen"}.get(name, f"--{name}={value}")]
    return list(csv.DictReader(io.StringIO(CliRunner().invoke(main, arguments).stdout)))


@pytest.mark.parametrize("request_", REQUESTS, ids=lambda request: "-".join(request))
def test_the_same_list_everywhere(shop_server, request_, tmp_path):
    rows = in_python(shop_server.model, request_.get("user"), request_)
    answer = {
        "items": as_items(rows),
        "source": rows[0].source,
        "unknown_items": rows.unknown_items,
    }
    assert shop_server.post("/recommend", **request_) == answer
    assert shop_server.get("/recommend", **request_) == answer

    printed = on_the_command_line(shop_server.folder / "model", request_, tmp_path)
    assert [(row["item"], row["source"]) for row in printed] == [(r.item, r.source) for r in rows]
    assert [float(row["score"]) for row in printed] == pytest.approx(rows["score"], rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"popularity": 1, "k": 3}, {"candidates": SOME}])
def test_a_batch_has_a_list_for_each_user_in_order(shop_server, options):
    users, history = [OTHER, "stranger", USER, USER, "new"], {"new": ["P110", "gone"]}
    answer = shop_server.post("/recommend/batch", users=users, history=history, **options)
    rows = in_python(shop_server.model, users, options | {"history": history})
    assert [each["user"] for each in answer["lists"]] == users
    sources = [each["source"] for each in answer["lists"]]
    assert sources == ["model", "popular", "model", "model", "history"]
    assert [item for each in answer["lists"] for item in each["items"]] == as_items(rows)
    assert {len(each["items"]) for each in answer["lists"]} == {len(rows) // len(users)}
    assert answer["unknown_items"] == rows.unknown_items
    assert "gone" in answer["unknown_items"]


def test_an_empty_list_keeps_its_place(team_server):
    lists = team_server.post("/recommend/batch", users=[2, "1", 2, 1, 2], allow=[30])["lists"]
    assert [[item["item"] for item in each["items"]] for each in lists] == [[], [30], [], [30], []]
    empty = {"items": [], "source": "model", "unknown_items": []}
    assert team_server.get("/recommend", user=2) == empty
    assert team_server.post("/recommend", user=1, allow=[]) == empty
    assert team_server.post("/recommend", user=1, candidates=[]) == empty
    assert team_server.post("/recommend/batch", users=[]) == {"lists": [], "unknown_items": []}


def test_an_empty_list_has_the_source_that_a_full_one_would(team_server):
    def sources(**options):
        asked = {"users": [1, 7, 8, 9, 1], "history": {"8": [99], "9": [99, 10]}} | options
        lists = team_server.post("/recommend/batch", **asked)["lists"]
        for one in ({"user": 7}, {"history": [10]}, {"history": []}, {"user": 1, "history": [20]}):
            lists.append(team_server.post("/recommend", **one, **options))
        return [each["source"] for each in lists]

    before = team_server.metric("lists_total", source="empty")
    assert sources(allow=[]) == sources()
    assert team_server.metric("lists_total", source="empty") == before + 9
    assert set(sources()) == {"model", "history", "popular"}


def test_ids_are_text_or_integers(team_server):
    answers = [team_server.post("/recommend", user=user, deny=["20"]) for user in (1, "1", "1.0")]
    assert {(each["source"], each["items"][0]["item"]) for each in answers} == {("model", 30)}
    for users in ({"users": [7]}, {}):
        (only,) = team_server.post("/recommend/batch", history={"7": [10]}, **users)["lists"]
        assert only["source"] == "history"


@pytest.mark.parametrize("method", ["get", "post"])
def test_similar_and_explain(shop_server, method):
    ask, model = getattr(shop_server, method), shop_server.model
    choice = {"k": 4, "allow": SOME, "deny": SOME[:9], "filters": ["price>5"]}
    alike = model.similar_items("P110", **choice)
    assert ask("/similar", item="P110", **choice) == {"items": as_items(alike)}
    peers = [{"user": row.id, "score": row.score} for row in model.similar_users(USER, 3)]
    assert ask("/similar/users", user=USER, k=3) == {"users": peers}

    item = model.recommend(USER)[0].item
    why = model.explain(USER, item, 3, history=["P110"])
    assert len(why) == 3
    assert ask("/explain", user=USER, item=item, k=3, history=["P110"]) == {
        "items": as_items(why),
        "score": why.total,
        "method": why.method,
        "exact": why.exact,
        "reasons": [each._asdict() for each in why.reasons],
    }


def test_browsing(shop_server):
    data = shop_server.model.data
    found = shop_server.get("/items", q="TIN nordic")["items"]
    assert {each["name"] for each in found} == {"Nordic Cake Tin", "Nordic Mess Tin"}
    popular = data.items.decode((-data.pairs.item_degrees()).argsort(kind="stable")[:5])
    assert [each["item"] for each in shop_server.get("/items", k=5)["items"]] == popular
    assert [each["item"] for each in shop_server.get("/items", q="P110")["items"]] == ["P110"]

    assert shop_server.get("/users", offset=1, k=2) == {"users": data.users.decode([1, 2])}
    assert shop_server.get("/users", offset=len(data.users)) == {"users": []}
    own = shop_server.get("/history", user=USER, k=1000)
    assert sorted(each["item"] for each in own["items"]) == history_of(shop_server.model, USER)
    assert shop_server.get("/history", user=USER, k=1)["total"] == len(own["items"])

    about = shop_server.get("/model")
    digest = hashlib.sha256((shop_server.folder / "model").read_bytes()).hexdigest()
    assert (about["sha256"], about["attributes"]) == (digest, ["range", "price"])


def test_the_catalogue_and_its_values(shop_server):
    data, item = shop_server.model.data, shop_server.items[60]
    (name,), users = data.catalog.names([60]), data.pairs.item_degrees()[60]
    attributes = {"range": name.split()[0], "price": "10"}
    assert shop_server.post("/catalog", items=["gone", item])["items"] == [
        {"item": item, "name": name, "attributes": attributes, "users": users, "blocked": False}
    ]
    (copper,) = shop_server.get("/values", attribute="range", q="copp")["values"]
    having = shop_server.get("/recommend", user="stranger", filters="range=Copper", k=999)["items"]
    assert copper == {"value": "Copper", "items": len(having)}
    assert shop_server.client.get("/values?attribute=colour").status_code == 404
