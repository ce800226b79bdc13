"""Each loss of a batch, and how much each node counts towards an L2 on that batch."""

from dataclasses import dataclass

import torch
from torch.nn.functional import logsigmoid, normalize


@dataclass
class Draws:
    """What chance decided in one step."""

    users: torch.Tensor
    """The user of each row."""
    holds: torch.Tensor
    """rows × items: 1 for the positives of each row."""
    positives: torch.Tensor | None = None
    """rows × draws."""
    negatives: torch.Tensor | None = None
    """samples × rows × draws. UltraGCN may have one sample for L_O and one for L_C."""
    shared: torch.Tensor | None = None
    """samples × items: 1 / its chance of being a shared negative if it is one, and otherwise 0."""


def bpr(s, R, users, items, draws):
    u, i, j = draws.users[:, None], draws.positives, draws.negatives[0]
    rows = (_row_weights(s, draws, s.activity_power) * (R[draws.users] == 0).any(1))[:, None]
    scores = users @ items.T
    margins = scores[u, i][:, :, None] - scores[u, j][:, None, :]
    loss = (rows * R[u, i] * -logsigmoid(margins).mean(2)).mean(1).sum()
    counts = R.new_zeros(sum(R.shape))
    for nodes, weights in (u, rows), (len(R) + i, rows * R[u, i]), (len(R) + j, rows):
        shares = weights.expand(nodes.shape) / nodes.shape[1]
        counts.index_add_(0, nodes.flatten(), shares.flatten())
    return loss, counts


def softmax(s, R, users, items, draws):
    pairs = _pair_weights(s, R, draws, s.activity_power)
    logits = normalize(users, dim=1) @ normalize(items, dim=1).T / s.temperature
    prior = (R > 0).double().sum(0).clamp(min=1) ** s.negative_power
    partition = logits.exp() @ (draws.shared[0] * prior / prior.sum())
    return (pairs * (partition.log()[:, None] - logits)).sum(), _ends(pairs)


def ultragcn(s, R, users, items, draws):
    pairs, seen, scores = _pair_weights(s, R, draws, 1), (R > 0).double(), users @ items.T
    pull = -logsigmoid(scores)
    push = -logsigmoid(-scores)
    per_pair = (
        (s.w1 * (s.main_loss == "bce") + s.w2 * beta(seen)) * pull
        + s.item_weight * pull @ omega(seen, s.neighbours, s.omega).T
        + s.user_weight * omega(seen.T, s.neighbours, s.omega) @ pull
    )
    candidates = 1 - seen if s.unseen_negatives else torch.ones_like(seen)
    if s.batching == "users":
        main, constraint = (candidates * push * weight for weight in (s.w3, s.w4 * beta(seen)))
        sums = main @ draws.shared[0] + constraint @ draws.shared[-1]
        negative = pairs.sum(1) @ (sums / candidates.sum(1).clamp(min=1))
    else:
        u, i, j = draws.users[:, None], draws.holds.argmax(1, keepdim=True), draws.negatives
        main = s.w3 * push[u, j[0]]
        if s.main_loss == "bpr":
            main = s.w1 * -logsigmoid(scores[u, i] - scores[u, j[0]])
        constraint = s.w4 * (beta(seen) * push)[u, j[-1]]
        means = (main + constraint).mean(1) * candidates[draws.users].any(1)
        negative = _row_weights(s, draws, 1) * (draws.holds * R[draws.users]).sum(1) @ means
    return (pairs * per_pair).sum() + s.negative_weight * negative, _ends(pairs)


def beta(seen):
    d_u, d_i = seen.sum(1, keepdim=True), seen.sum(0, keepdim=True)
    return ((d_u + 1) / (d_i + 1)).sqrt() / d_u.clamp(min=1)


def omega(seen, k, form):
    """ω(i, j) between columns where j is among the k best of i, else 0. Ties go to the lower j."""
    G = seen.T @ seen
    g_i, g_j = G.sum(1)[:, None], G.sum(1)[None, :]
    if form == "paper":
        weights = (G / (g_i - G.diag()[:, None]) * (g_i / g_j).sqrt()).fill_diagonal_(0)
    else:
        weights = G * (g_i + 1).sqrt() / (g_i * (g_j + 1).sqrt())
    weights = weights.nan_to_num(0)
    ranks = weights.round(decimals=12).argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    return weights * (ranks < k)


def _row_weights(s, draws, power):
    weights = draws.holds.sum(1) ** power
    return weights / weights.sum() if s.reduction == "mean" else weights


def _pair_weights(s, R, draws, power):
    """users × items: a row's weight is spread over its positives, each times its edge's weight."""
    means = draws.holds / draws.holds.sum(1, keepdim=True)
    rows = _row_weights(s, draws, power)[:, None] * means
    return R * torch.zeros_like(R).index_add(0, draws.users, rows)


def _ends(pairs):
    return torch.cat([pairs.sum(1), pairs.sum(0)])


LOSSES = {"bpr": bpr, "softmax": softmax, "ultragcn": ultragcn}
