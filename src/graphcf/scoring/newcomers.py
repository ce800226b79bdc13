"""The list for a user of whom nothing is known."""

import numpy as np

from graphcf.data.interactions import Interactions


def popular_now(data: Interactions) -> np.ndarray:
    return data.pairs.item_degrees().astype(np.float32)
