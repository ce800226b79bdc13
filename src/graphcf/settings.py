"""The base of every group of settings, and the kinds of value that they hold."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_WIDTH = 4096
MAX_LAYERS = 64

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0, le=1e9)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
