"""Graph collaborative filtering: from a log of interactions to top-k recommendations.

data = graphcf.read("orders.csv")
train, test = data.split()
model = graphcf.LightGCN().fit(train)
graphcf.evaluate(model, test, k=20)
model.recommend(["17850"], k=10)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphcf.core import errors
from graphcf.core.errors import (
    ConfigError,
    DataError,
    GraphCFError,
    ModelFileError,
    OutputError,
    TrainingError,
    UnknownIdError,
)

if TYPE_CHECKING:
    from graphcf.data.interactions import Interactions
    from graphcf.evaluation.report import evaluate
    from graphcf.io.fetch import fetch
    from graphcf.io.reading import read
    from graphcf.models import Auto
    from graphcf.models.baselines import BuyAgain, Popular, Recent
    from graphcf.models.filter import Filter
    from graphcf.models.item_tables import EASE, ItemCosine, RP3Beta
    from graphcf.models.lightgcn import LightGCN
    from graphcf.models.mf import MF
    from graphcf.models.ngcf import NGCF
    from graphcf.models.torch_model import TorchModel
    from graphcf.models.ultragcn import UltraGCN
    from graphcf.models.updating import update
    from graphcf.recommend.recommendations import Recommendations
    from graphcf.recommend.recommender import Recommender, load
    from graphcf.selection.comparing import compare
    from graphcf.selection.tuning import tune

    __version__: str

__all__ = [
    "EASE",
    "MF",
    "NGCF",
    "Auto",
    "BuyAgain",
    "ConfigError",
    "DataError",
    "Filter",
    "GraphCFError",
    "Interactions",
    "ItemCosine",
    "LightGCN",
    "ModelFileError",
    "OutputError",
    "Popular",
    "RP3Beta",
    "Recent",
    "Recommendations",
    "Recommender",
    "TorchModel",
    "TrainingError",
    "UltraGCN",
    "UnknownIdError",
    "__version__",
    "compare",
    "errors",
    "evaluate",
    "fetch",
    "load",
    "read",
    "tune",
    "update",
]

# Imported on first use, so that a program pays only for the parts that it needs.
_HOMES = {
    "read": "io.reading",
    "fetch": "io.fetch",
    "Interactions": "data.interactions",
    "evaluate": "evaluation.report",
    "Recommendations": "recommend.recommendations",
    "Recommender": "recommend.recommender",
    "TorchModel": "models.torch_model",
    "update": "models.updating",
    "load": "recommend.recommender",
    "compare": "selection.comparing",
    "tune": "selection.tuning",
} | dict.fromkeys(
    ("Auto", "NGCF", "LightGCN", "UltraGCN", "MF", "Filter", "Popular", "Recent", "BuyAgain"),
    "models",
)
_HOMES |= dict.fromkeys(("ItemCosine", "RP3Beta", "EASE"), "models")

if not TYPE_CHECKING:  # a type checker should still catch a misspelt name

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            value = import_module("importlib.metadata").version(__name__)
        elif name in _HOMES:
            value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value
        return value


def __dir__() -> list[str]:
    return __all__
