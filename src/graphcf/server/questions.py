"""What a request may hold. A GET's query and a POST's body have the same fields."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from graphcf.recommend.arguments import MAX_POPULARITY
from graphcf.server import limits

DEFAULT_K = 10


def _id_schema(*_: Any) -> core_schema.CoreSchema:
    """One message for a bad id, in place of one for each type that it is not."""
    return core_schema.union_schema(
        [
            core_schema.str_schema(max_length=limits.TEXT, strict=True),
            core_schema.int_schema(strict=True),
        ],
        custom_error_type="id",
        custom_error_message=f"An id is an integer, or text of up to {limits.TEXT:,} characters",
    )


Id = Annotated[str | int, GetPydanticSchema(_id_schema)]
K = Annotated[int, Field(ge=1, le=limits.K)]
History = Annotated[list[Id], Field(max_length=limits.HISTORY, fail_fast=True)]
Candidates = Annotated[list[Id], Field(max_length=limits.CANDIDATES, fail_fast=True)]
Items = Annotated[list[Id], Field(max_length=limits.ALLOW_OR_DENY, fail_fast=True)]
Users = Annotated[list[Id], Field(max_length=limits.BATCH_USERS, fail_fast=True)]
Text = Annotated[str, Field(max_length=limits.TEXT)]
Filters = Annotated[list[Text], Field(max_length=limits.FILTERS, fail_fast=True)]
Histories = Annotated[dict[Text, History], Field(max_length=limits.BATCH_USERS)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class _ItemChoice(Question):
    allow: Items | None = None
    """Offer only these items."""
    deny: Items | None = None
    """Never offer these items."""
    filters: Filters | None = None
    """Conditions on the catalogue, such as `genres=Comedy` or `price<20`."""


class ListOptions(_ItemChoice):
    k: K | None = None
    """The length of a list: 10 by default."""
    candidates: Candidates | None = None
    """Rank all of these items, seen or not, in place of `k` and `allow`."""
    seen: bool | None = None
    """Whether a list may hold the user's own items. By default, as the model was trained."""
    popularity: Annotated[float, Field(ge=-MAX_POPULARITY, le=MAX_POPULARITY)] = 0.0
    """Above 0 for more popular items, and below 0 for less popular ones."""

    @model_validator(mode="after")
    def _candidates_stand_alone(self) -> Self:
        if self.candidates is not None and (self.k or self.allow is not None):
            raise ValueError("All candidates are ranked, so they take neither k nor allow")
        return self

    @property
    def length(self) -> int:
        return (self.k or DEFAULT_K) if self.candidates is None else len(self.candidates)


class _Asker(Question):
    user: Id | None = None
    """An unknown user with no history gets popular items."""
    history: History | None = None
    """The items of a new user, or the fresh ones of `user`."""


class Recommend(ListOptions, _Asker):
    pass


class Batch(ListOptions):
    users: Users | None = None
    """By default, those of `history`."""
    history: Histories | None = None
    """For some or all of the users, their new or fresh items."""


class SimilarItems(_ItemChoice):
    item: Id
    k: K = DEFAULT_K


class AboutUser(Question):
    user: Id
    k: K = DEFAULT_K


class Explain(_Asker):
    item: Id
    k: K = 5


class Search(Question):
    q: Annotated[str, Field(max_length=limits.SEARCH)] = ""
    """Words that must all be in the item's id or name, in any letter case."""
    k: K = DEFAULT_K


class Page(Question):
    offset: Annotated[int, Field(ge=0, lt=2**31)] = 0
    k: K = DEFAULT_K
