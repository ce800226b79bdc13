"""The base of every group of settings, and the kinds of value that they hold."""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_WIDTH = 4096
MAX_LAYERS = 64

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0, le=1e9)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    has_layers: ClassVar[bool] = False
    """Whether an encoder with these settings learns more than its embeddings."""


class EdgeSettings(Settings):
    """How counts, ratings and ages become the weights of edges."""

    weighting: Literal["auto", "none", "log", "linear"] = "auto"
    half_life: Annotated[float, Field(ge=0, le=1e6)] = 0.0
