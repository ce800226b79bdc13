"""Adam (Kingma and Ba, ICLR 2015), with L2 added to the gradient on the way."""

import math
from typing import NamedTuple

from graphcf.backends.protocol import Array, Device, Rows, fusable
from graphcf.backends.rows import row_blocks

BETA1 = 0.9
EPSILON = 1e-8


class Rates(NamedTuple):
    """One step's constants, with the bias corrections folded into the rate and epsilon."""

    rate: float
    beta1: float
    beta2: float
    epsilon: float

    @classmethod
    def at_step(cls, step: int, rate: float, beta2: float) -> "Rates":
        root = math.sqrt(1 - beta2 ** (step + 1))
        return cls(rate * root / (1 - BETA1 ** (step + 1)), BETA1, beta2, EPSILON * root)


@fusable
def adam_update(
    backend: Device,
    table: Array,
    gradient: Array,
    moments: tuple[Array, Array],
    rows: Rows,
    decay: Array,
    rates: Rates,
) -> Array:
    """Step `rows` down loss + Σ decay[r] / 2 · ‖row r‖², and return that penalty.

    `decay` has one entry for each of `rows`. The other rows and their moments stay as they are.
    """
    (mean, square), xp, penalty = moments, backend.xp, 0.0
    for some in row_blocks(backend, len(decay), table.shape[1]):
        at = some if rows is None else rows[some]
        pull = decay[some, None] * table[at]
        penalty = penalty + (pull * table[at]).sum() / 2
        slope = gradient[at] + pull
        mean[at] = rates.beta1 * mean[at] + (1 - rates.beta1) * slope
        square[at] = rates.beta2 * square[at] + (1 - rates.beta2) * slope * slope
        table[at] -= rates.rate * mean[at] / (xp.sqrt(square[at]) + rates.epsilon)
    return penalty
