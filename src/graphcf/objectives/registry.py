"""The objectives, by the names that the setting `objective` takes."""

from graphcf.objectives.bpr import BPR, BPRSettings
from graphcf.objectives.objective import Objective
from graphcf.objectives.softmax import SampledSoftmax, SoftmaxSettings
from graphcf.objectives.ultragcn import UltraGCNLoss, UltraGCNSettings

OBJECTIVES: dict[str, type[Objective]] = {
    "bpr": BPR,
    "softmax": SampledSoftmax,
    "ultragcn": UltraGCNLoss,
}


class AnyObjectiveSettings(UltraGCNSettings, BPRSettings, SoftmaxSettings):
    """What a type checker knows of them. At run time a model asks its objective."""
