"""UltraGCN."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from graphcf.core.settings import setting
from graphcf.models.learned import LearnedModel


class UltraGCN(LearnedModel):
    """Mao et al., "UltraGCN", CIKM 2021.

        s(u, i) = E[u] · E[i]        loss = L_O + λ L_C + γ L_I

    There is no propagation: the graph enters through the weights of the loss, which
    `UltraGCNLoss` spells out. The default recipe weighs the terms as the authors' code does, in
    batches of users that share their negatives. `variant="base"` is UltraGCN-base, without L_I.
    """

    objective: str = setting("ultragcn", "The loss. UltraGCN defaults to its own")
    variant: Literal["base"] | None = setting(None, "`base` stands for `item_weight` = 0")

    name = "ultragcn"
    _variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {"base": {"item_weight": 0.0}}
    _summary = "tastes learned from similar items"
