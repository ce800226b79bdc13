"""One NGCF layer after its messages are gathered, and the concatenation; forward and backward."""

from typing import Any, NamedTuple

from graphcf.backends.protocol import Array, Device, Rows, fusable
from graphcf.backends.rows import at, inverse_norms


class Form(NamedTuple):
    self_weight: float
    """1 for the paper's L + I; 0 where the gathered messages already hold a self-loop."""
    per_branch: bool
    """Whether each branch has its own LeakyReLU."""
    slope: float


class Layer(NamedTuple):
    weights: Array
    """W₁ above W₂."""
    bias: Array
    """b₁ above b₂."""
    form: Form


@fusable
def ngcf_layer(
    backend: Device,
    layer: Layer,
    own: Array,
    gathered: Array,
    key: int,
    ids: Array,
    dropout: float,
    rows: Rows,
    out: Array,
) -> Any:
    """out = dropout(LeakyReLU((LE + E) W₁ + b₁ + (LE ⊙ E) W₂ + b₂)) at `rows`.

    `own` is E and `gathered` is LE. `ids` seeds each row's dropout. Returns what
    `ngcf_layer_backward` needs to remember.
    """
    xp, width = backend.xp, own.shape[1]
    plain, mixed = _branch_inputs(layer, own[at(rows)], gathered[at(rows)])
    a = plain @ layer.weights[:width] + layer.bias[0]
    b = mixed @ layer.weights[width:] + layer.bias[1]
    kept = xp.ones_like(a)
    if dropout:
        draws = backend.uniform(key, ids[at(rows)], out.shape[1])
        kept *= (draws >= dropout) / (1 - dropout)
    deciders = (a, b) if layer.form.per_branch else (a + b, a + b)
    gains = [xp.where(each > 0, kept, layer.form.slope * kept) for each in deciders]
    out[at(rows)] = gains[0] * a + gains[1] * b
    return gains


@fusable
def ngcf_layer_backward(
    backend: Device,
    layer: Layer,
    own: Array,
    gathered: Array,
    memo: Any,
    rows: Rows,
    upstream: Array,
    d_own: Array,
    d_gathered: Array,
) -> tuple[Array, Array]:
    """Write the gradients of both inputs at `rows`, and return those of the weights and bias.

    `d_gathered` may be `gathered`.
    """
    xp, width = backend.xp, own.shape[1]
    own, gathered = own[at(rows)], gathered[at(rows)]
    plain, mixed = _branch_inputs(layer, own, gathered)
    d_a, d_b = (gain * upstream[at(rows)] for gain in memo)
    d_plain, d_mixed = d_a @ layer.weights[:width].T, d_b @ layer.weights[width:].T
    d_weights = xp.vstack([plain.T @ d_a, mixed.T @ d_b])
    d_own[at(rows)] = layer.form.self_weight * d_plain + d_mixed * gathered
    d_gathered[at(rows)] = d_plain + d_mixed * own
    return d_weights, xp.vstack([d_a.sum(0), d_b.sum(0)])


def _branch_inputs(layer: Layer, own: Array, gathered: Array) -> tuple[Array, Array]:
    return gathered + layer.form.self_weight * own, gathered * own


@fusable
def place_columns(
    backend: Device, part: Array, normalize: bool, rows: Rows, offset: int, whole: Array
) -> None:
    """Copy `part` into `whole` from column `offset`, as unit rows if `normalize`."""
    scale = inverse_norms(backend, part, rows)[at(rows)][:, None] if normalize else 1
    whole[at(rows), offset : offset + part.shape[1]] = scale * part[at(rows)]


@fusable
def place_columns_backward(
    backend: Device,
    part: Array,
    normalize: bool,
    rows: Rows,
    offset: int,
    d_whole: Array,
    d_part: Array,
) -> None:
    """Add to `d_part` its share of `d_whole`."""
    slope = d_whole[at(rows), offset : offset + part.shape[1]]
    if normalize:
        scale = inverse_norms(backend, part, rows)[at(rows)][:, None]
        unit = scale * part[at(rows)]
        slope = scale * (slope - (slope * unit).sum(1)[:, None] * unit)
    d_part[at(rows)] += slope
