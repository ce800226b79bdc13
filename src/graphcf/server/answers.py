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


class Reason(_Answer):
    kind: str
    share: float
    """An estimate, of all that lifts the item above an average one."""
    text: str
    items: list[Id]
    """Those of the history that the text names."""


class Explanation(ScoredItems):
    score: float
    """The score of the explained item. Each of `items` has what it added."""
    method: str
    exact: bool
    reasons: list[Reason]
    """The main one first."""


class ScoredUser(_Answer):
    user: Id
    score: float


class ScoredUsers(_Answer):
    users: list[ScoredUser]


class Items(_Answer):
    items: list[Item]


class CatalogItem(Item):
    attributes: dict[str, str]
    """Those that it has. Several values have `|` between them."""
    users: int
    """How many have it: 0 for a new item."""
    blocked: bool


class CatalogItems(_Answer):
    items: list[CatalogItem]


class Value(_Answer):
    value: str
    items: int


class Values(_Answer):
    values: list[Value]


class History(Items):
    total: int


class Users(_Answer):
    users: list[Id]


class Model(_Answer):
    model: str | None
    sha256: str | None
    """Of the model's file; null for a model that was given in memory."""
    written: float
    """When its file was written, in seconds since 1970."""
    newest_event: float | None
    """Likewise; null for a log without times."""
    users: int
    items: int
    new_items: int
    """Those beside `items` that no user has yet."""
    pairs: int
    attributes: list[str]
    repeats: bool


class Health(_Answer):
    status: Literal["ok"]


class Refusal(_Answer):
    detail: str
