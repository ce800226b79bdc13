"""What a request may hold. A GET's query and a POST's body have the same fields."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, create_model
from pydantic_core import core_schema

from graphcf.recommend.request import DEFAULT_K, ITEM_OPTIONS, MAX_POPULARITY, OPTIONS
from graphcf.server import limits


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


def _entry_schema(*_: Any) -> core_schema.CoreSchema:
    text = core_schema.str_schema(max_length=limits.TEXT, strict=True)
    time = core_schema.union_schema([text, core_schema.float_schema(allow_inf_nan=False)])
    fields = {
        "item": core_schema.typed_dict_field(_id_schema()),
        "event": core_schema.typed_dict_field(text, required=False),
        "time": core_schema.typed_dict_field(time, required=False),
    }
    return core_schema.union_schema(
        [_id_schema(), core_schema.typed_dict_schema(fields, extra_behavior="forbid")],
        custom_error_type="entry",
        custom_error_message=f"An id is an integer, or text of up to {limits.TEXT:,} characters. "
        "In a history it may also be an object with item and any of event and time",
    )


def _numbered(number: core_schema.CoreSchema, examples: str) -> Any:
    """An object of numbers, or the same as texts, which a query can hold too."""
    text = core_schema.str_schema(max_length=limits.TEXT)
    schema = core_schema.union_schema(
        [
            core_schema.list_schema(text, max_length=limits.FILTERS, fail_fast=True),
            core_schema.dict_schema(text, number, max_length=limits.FILTERS),
        ],
        custom_error_type="rules",
        custom_error_message=f"Give up to {limits.FILTERS} of them, as in {examples}",
    )
    return GetPydanticSchema(lambda *_: schema)


Caps = Annotated[Any, _numbered(core_schema.int_schema(), '{"brand": 2} or ["brand=2"]')]
Boosts = Annotated[
    Any, _numbered(core_schema.float_schema(), '{"brand=Acme": 0.5} or ["brand=Acme:0.5"]')
]
Entry = Annotated[Any, GetPydanticSchema(_entry_schema)]
Id = Annotated[str | int, GetPydanticSchema(_id_schema)]
K = Annotated[int, Field(ge=1, le=limits.K)]
History = Annotated[list[Entry], Field(max_length=limits.HISTORY, fail_fast=True)]
Cart = Annotated[list[Id], Field(max_length=limits.HISTORY, fail_fast=True)]
Candidates = Annotated[list[Id], Field(max_length=limits.CANDIDATES, fail_fast=True)]
Items = Annotated[list[Id], Field(max_length=limits.ALLOW_OR_DENY, fail_fast=True)]
Users = Annotated[list[Id], Field(max_length=limits.BATCH_USERS, fail_fast=True)]
Text = Annotated[str, Field(max_length=limits.TEXT)]
Words = Annotated[str, Field(max_length=limits.SEARCH)]
Filters = Annotated[list[Text], Field(max_length=limits.FILTERS, fail_fast=True)]
Histories = Annotated[dict[Text, History], Field(max_length=limits.BATCH_USERS)]
Carts = Annotated[dict[Text, Cart], Field(max_length=limits.BATCH_USERS)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


_TYPES: dict[str, Any] = {
    "length": K | None,
    "items": Items | None,
    "candidates": Candidates | None,
    "rules": Filters | None,
    "caps": Caps | None,
    "boosts": Boosts | None,
    "choice": bool | None,
    "weight": Annotated[float, Field(ge=-MAX_POPULARITY, le=MAX_POPULARITY)],
    "switch": bool,
}


def _with_options(names: Iterable[str]) -> Any:
    """A question with these options of a `Request`, each within the server's limits."""
    fields: Any = {
        name: (_TYPES[kind], Field(default, description=text))
        for name, (kind, default, text) in OPTIONS.items()
        if name in names
    }
    return create_model("Options", __base__=Question, **fields)


_ListOptions, _ItemOptions = _with_options(OPTIONS), _with_options(ITEM_OPTIONS)


class _Asker(Question):
    user: Id | None = None
    """An unknown user with no history gets what is popular now."""
    history: History | None = None
    """The items of a new user, or the fresh ones of `user`, oldest first."""
    cart: Cart | None = None
    """Items to find company for. They are never offered themselves."""


class Recommend(_ListOptions, _Asker):  # type: ignore[misc, valid-type]
    pass


class Batch(_ListOptions):  # type: ignore[misc, valid-type]
    users: Users | None = None
    """By default, those of `history` and `cart`."""
    history: Histories | None = None
    """For some or all of the users, their new or fresh items."""
    cart: Carts | None = None
    """For some or all of the users, their carts."""


class SimilarItems(_ItemOptions):  # type: ignore[misc, valid-type]
    item: Id
    k: K = DEFAULT_K


class Audience(Question):
    item: Id
    k: K = DEFAULT_K
    seen: bool | None = None
    """Whether to include the users who have the item. By default, if repeats are common."""


class AboutUser(Question):
    user: Id
    k: K = DEFAULT_K


class Explain(_Asker):
    item: Id
    k: K = 5


class Search(Question):
    q: Words = ""
    """Words that must all be in the item's id or name. Case and punctuation are ignored."""
    new: bool = False
    """Only items that no user has yet."""
    k: K = DEFAULT_K


class AboutItems(Question):
    items: Annotated[list[Id], Field(max_length=limits.K, fail_fast=True)]


class AboutAttribute(Question):
    attribute: Text
    q: Words = ""
    """Text that the value must hold."""
    k: K = DEFAULT_K


class Page(Question):
    offset: Annotated[int, Field(ge=0, lt=2**31)] = 0
    k: K = DEFAULT_K
