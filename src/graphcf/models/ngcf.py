"""NGCF."""

from collections.abc import Mapping
from typing import Any, ClassVar

from graphcf.encoders.ngcf import NGCFEncoder, NGCFSettings
from graphcf.models.defaults import Shape
from graphcf.models.learned import LearnedModel
from graphcf.models.recipe import Part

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


class NGCF(LearnedModel):
    """Wang et al., "Neural Graph Collaborative Filtering", SIGIR 2019.

        E⁽ˡ⁾ = LeakyReLU((L + I) E⁽ˡ⁻¹⁾ W₁⁽ˡ⁾ + (L E⁽ˡ⁻¹⁾ ⊙ E⁽ˡ⁻¹⁾) W₂⁽ˡ⁾),   L = D^-½ A D^-½
        vectors = E⁽⁰⁾ ‖ … ‖ E⁽ᴸ⁾

    E⁽⁰⁾ is (users + items) × `dim`; `layers` is a number of layers that wide, or a list of widths.
    `variant="paper"` and `variant="code"` train with BPR as the paper or the authors' code does.
    The default recipe departs from both: the paper's layer with normalised outputs, a sampled
    softmax in large batches of users, and scores of cosine plus a term for popularity.
    """

    name = "ngcf"
    encoder = Part(NGCFEncoder, NGCFSettings)
    objective = "softmax"
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        variant: {"objective": "bpr"} | {name: pair[at] for name, pair in _DEPARTURES.items()}
        for at, variant in enumerate(("paper", "code"))
    }

    def _default_settings(self, objective: str, batching: str, shape: Shape) -> dict[str, Any]:
        settings = super()._default_settings(objective, batching, shape)
        settings.pop("offset", None)  # it would swamp the layers' input
        if batching != "users":
            return settings
        settings |= {"layer_lr_scale": 0.1, "message_dropout": 0.1, "message_dropout_on": "outputs"}
        if objective == "softmax":
            # Its steps cost three times LightGCN's, and it needs fewer of them.
            settings |= {"normalize_layers": True, "epochs": round(0.6 * settings["epochs"])}
        return settings
