"""One declaration of a request, under Python, the command line and HTTP."""

import inspect
from dataclasses import fields
from uuid import UUID

import pandas
import pytest

import graphcf
from graphcf import Recommender
from graphcf.cli.lists import recommend_command
from graphcf.recommend.request import OPTIONS, Keywords, Request
from graphcf.server import questions


def test_every_option_is_in_every_interface():
    assert OPTIONS.keys() <= {parameter.name for parameter in recommend_command.params}
    assert OPTIONS.keys() <= questions.Recommend.model_fields.keys()
    assert OPTIONS.keys() <= questions.Batch.model_fields.keys()
    positional = {"users", "k", "allow", "deny", "candidates"}
    assert Keywords.__annotations__.keys() == {each.name for each in fields(Request)} - positional


@pytest.mark.parametrize("name", ["recommend", "recommend_all", "rank", "stream"])
def test_help_shows_each_keyword_with_its_default_and_meaning(name):
    method = getattr(Recommender, name)
    parameters = inspect.signature(method).parameters
    for keyword in Keywords.__annotations__:
        assert parameters[keyword].default == getattr(Request(), keyword)
        assert f"`{keyword}`" in method.__doc__


def test_uuids_are_ids_wherever_ids_are():
    (u, v), (a, b, c, lost) = ([UUID(int=n << 100) for n in ns] for ns in ((1, 2), range(10, 14)))
    log = pandas.DataFrame({"user": [u, u, v, v], "item": [a, b, b, c]})
    model = graphcf.Filter().fit(graphcf.read(log))
    assert model.recommend(u)[0][:2] == (str(u), str(c))
    assert model.recommend(log["user"]) == model.recommend(log["user"].astype(str))
    assert model.recommend(u, seen=True, allow=[a, b], deny=a)["item"] == [str(b)]
    assert len(model.rank(v, [a, c])) == 2
    rows = model.recommend([lost], history={lost: [a, b, lost]})
    assert (rows["item"], rows.unknown_items) == ([str(c)], [str(lost)])
    assert model.similar_items(a)[0].id == str(b) and model.similar_users(u)[0].id == str(v)
    assert model.explain(u, c) == model.explain(str(u), str(c))
