"""The shapes of the answers, for OpenAPI. The routes build plain dictionaries, which is quicker."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Id = str | int


class _Answer(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Item(_Answer):
    item: Id
    name: str | None = None
    """Only with a catalogue."""


class ScoredItem(Item):
    score: float


class ScoredItems(_Answer):
    items: list[ScoredItem]


class _List(ScoredItems):
    source: Literal["model", "history", "popular"]
    """What ranked the items, or would have if any had qualified."""


class Recommendations(_List):
    unknown_items: list[Id]
    """The ids in the history or among the candidates that the model lacks, and has ignored."""


class UserList(_List):
    user: Id


class Batch(_Answer):
    lists: list[UserList]
    """One for each user, in the order of the request."""
    unknown_items: list[Id]


class Explanation(ScoredItems):
    score: float
    """The score of the explained item. Each of `items` has what it added."""
    method: str
    exact: bool


class ScoredUser(_Answer):
    user: Id
    score: float


class ScoredUsers(_Answer):
    users: list[ScoredUser]


class Items(_Answer):
    items: list[Item]


class History(Items):
    total: int


class Users(_Answer):
    users: list[Id]


class Model(_Answer):
    model: str | None
    sha256: str | None
    """Of the model's file; null for a model that was given in memory."""
    users: int
    items: int
    pairs: int
    attributes: list[str]
    repeats: bool


class Health(_Answer):
    status: Literal["ok"]


class Refusal(_Answer):
    detail: str
