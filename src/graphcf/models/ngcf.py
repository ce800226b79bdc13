"""NGCF."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from graphcf.core.settings import setting
from graphcf.encoders.ngcf import NGCFEncoder, NGCFSettings
from graphcf.models.learned import LearnedModel

# Each way in which the authors' code departs from their paper: (paper, code).
_DEPARTURES = {
    "adjacency": ("symmetric", "mean"),
    "activation": ("sum", "branch"),
    "bias": (False, True),
    "init": ("normal", "xavier"),
    "normalize_layers": (False, True),
    "message_dropout_on": ("edges", "outputs"),
    "node_dropout_on": ("nodes", "edges"),
    "l2_on": ("parameters", "batch_vectors"),
    "reduction": ("sum", "mean"),
    "batching": ("pairs", "sampled_users"),
}


class NGCF(LearnedModel, NGCFSettings):
    """Wang et al., "Neural Graph Collaborative Filtering", SIGIR 2019.

        E⁽ˡ⁾ = LeakyReLU((L + I) E⁽ˡ⁻¹⁾ W₁⁽ˡ⁾ + (L E⁽ˡ⁻¹⁾ ⊙ E⁽ˡ⁻¹⁾) W₂⁽ˡ⁾),   L = D^-½ A D^-½
        vectors = E⁽⁰⁾ ‖ … ‖ E⁽ᴸ⁾

    E⁽⁰⁾ is (users + items) × `dim`; `layers` is a number of layers that wide, or a list of widths.
    `variant="paper"` and `variant="code"` train with BPR as the paper or the authors' code does.
    The default recipe departs from both: the paper's layer with normalised outputs, a sampled
    softmax in large batches of users, and scores of cosine plus a term for popularity.
    """

    variant: Literal["paper", "code"] | None = setting(
        None, "Stands for all the settings in which the paper and the authors' code differ"
    )

    name = "ngcf"
    _encoder = NGCFEncoder
    _variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        variant: {"objective": "bpr"} | {name: pair[at] for name, pair in _DEPARTURES.items()}
        for at, variant in enumerate(("paper", "code"))
    }

    def _defaults(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        values = super()._defaults(chosen)
        if values.get("batching") != "users":
            return values
        values |= {"message_dropout": 0.1, "message_dropout_on": "outputs"}
        if values.get("score") == "cosine":
            # On cosines it needs fewer steps than LightGCN, and each costs three times as much.
            values |= {"normalize_layers": True, "epochs": round(0.6 * values["epochs"])}
        return values
