"""Final vectors for all nodes, users first, from the parameters."""

import torch
from torch.nn.functional import leaky_relu, normalize


def adjacency(R):
    """A = [[0, R], [Rᵀ, 0]]."""
    upper = R.new_zeros(sum(R.shape), sum(R.shape))
    upper[: len(R), len(R) :] = R
    return upper + upper.T


def symmetric(A):
    """D^-½ A D^-½."""
    root = torch.diag(A.sum(1).clamp(min=1e-30) ** -0.5)
    return root @ A @ root


def mf(s, R, parameters, masks=None):
    return torch.cat([parameters["users"], parameters["items"]])


def lightgcn(s, R, parameters, masks=None):
    A = adjacency(R)
    L = symmetric(A + torch.eye(len(A)) if s.self_loops else A)
    layers = [mf(s, R, parameters)]
    for _ in range(s.layers):
        layers.append(L @ layers[-1])
    return torch.stack(layers).mean(0)


def ngcf(s, R, parameters, masks=None):
    """`masks` gives uniform draws, and whatever draws less than its rate is dropped."""
    A = adjacency(R)
    one = torch.eye(len(A), dtype=A.dtype)
    by_mean = s.adjacency == "mean"
    whole = torch.linalg.inv(torch.diag(A.sum(1)) + one) @ (A + one) if by_mean else symmetric(A)
    E = mf(s, R, parameters)
    parts = [E]
    for depth in range(len(s.layers)):
        L = whole if masks is None else whole * _surviving_messages(s, masks, depth, one)
        W1, W2 = parameters[f"layer{depth + 1}.weights"].chunk(2)
        b1, b2 = parameters[f"layer{depth + 1}.bias"] if s.bias else (0, 0)
        first = (L if by_mean else L + one) @ E @ W1 + b1
        second = ((L @ E) * E) @ W2 + b2
        if s.activation == "branch":
            E = leaky_relu(first, s.slope) + leaky_relu(second, s.slope)
        else:
            E = leaky_relu(first + second, s.slope)
        if masks is not None and s.message_dropout_on == "outputs":
            E = E * _kept(masks.outputs(depth, E.shape[1]), s.message_dropout)
        parts.append(normalize(E, dim=1) if s.normalize_layers else E)
    return torch.cat(parts, dim=1)


def _surviving_messages(s, masks, depth, one):
    """A factor for each (receiver, sender)."""
    if s.node_dropout_on == "nodes":
        factor = one + (1 - one) * _kept(masks.nodes(depth), s.node_dropout)[None, :]
    else:
        factor = _kept(masks.edges_of_all_layers(), s.node_dropout)
    if s.message_dropout_on == "edges":
        factor = factor * _kept(masks.edges(depth), s.message_dropout)
    return factor


def _kept(draws, rate):
    return (draws >= rate).double() / (1 - rate)


ENCODERS = {"mf": mf, "ultragcn": mf, "lightgcn": lightgcn, "ngcf": ngcf}
