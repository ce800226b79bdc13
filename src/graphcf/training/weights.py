"""From a log's counts or ratings to the weights of edges."""

import numpy as np

from graphcf.data.interactions import Interactions
from graphcf.errors import ConfigError

_SMALLEST = 1e-6


def edge_weights(data: Interactions, weighting: str = "auto") -> np.ndarray | None:
    """Weights around 1, so that the other settings keep their meaning; None for equal weights.

    `log` is log₂(1 + w / median), which tames counts that span orders of magnitude. `linear` is
    w / mean. `auto` is `log` if the user asked for weights when reading, and otherwise `none`.
    """
    if weighting == "none" or (weighting == "auto" and not data.weights_requested):
        return None
    if data.pairs.weights is None:
        if weighting == "auto":
            return None
        raise ConfigError(
            f"weighting is {weighting!r}, but the data has no weights. "
            "Name their column with --weight-col, or drop the setting."
        )
    raw = data.pairs.weights.astype(np.float64)
    scaled = raw / raw.mean() if weighting == "linear" else np.log2(1 + raw / np.median(raw))
    return np.maximum(scaled, _SMALLEST).astype(np.float32)
