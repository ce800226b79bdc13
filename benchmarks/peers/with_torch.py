"""LightGCN and UltraGCN in PyTorch, as fast as we can make them.

Batches are drawn before the clock starts, while graphcf draws its own within the step.
"""

import numpy as np
import scipy.sparse
import torch
from harness import median_seconds, serve, training_matrix
from torch.nn.functional import softplus


class SymmetricProduct(torch.autograd.Function):
    """Autograd would transpose the CSR matrix at every step; a symmetric one needs none."""

    @staticmethod
    def forward(context, matrix, table):
        context.matrix = matrix
        return matrix @ table

    @staticmethod
    def backward(context, gradient):
        return None, context.matrix @ gradient


def timed_steps(loss, parameters, lr, steps, record=False):
    """On a GPU the steps are queued without waiting, and `record` replays them as a CUDA graph."""
    on_gpu = torch.get_default_device().type == "cuda"
    optimiser = torch.optim.Adam(parameters, lr, fused=True, capturable=record and on_gpu)

    def step():
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    if not on_gpu:
        return {"seconds": median_seconds(step, steps)}
    if record:
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            torch.cuda.synchronize()
            step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            step()

    def run():
        for _ in range(steps):
            graph.replay() if record else step()
        torch.cuda.synchronize()

    return {"seconds": median_seconds(run, 3, 1) / steps}


def random_pairs(matrix, count):
    pairs, chosen = matrix.tocoo(), np.random.default_rng(0).choice(matrix.nnz, count)
    return torch.tensor(pairs.row[chosen]).long(), torch.tensor(pairs.col[chosen]).long()


def lightgcn_step(settings, steps, record=False):
    matrix, size = training_matrix(), settings["batch_size"]
    n_users, n_items = matrix.shape
    adjacency = scipy.sparse.bmat([[None, matrix], [matrix.T, None]], "csr")
    scale = scipy.sparse.diags(np.asarray(adjacency.sum(1)).ravel() ** -0.5)
    scaled = (scale @ adjacency @ scale).sorted_indices()
    arrays = map(torch.tensor, (scaled.indptr, scaled.indices, scaled.data))
    graph = torch.sparse_csr_tensor(*arrays, scaled.shape)
    table = (0.1 * torch.randn(n_users + n_items, settings["dim"])).requires_grad_()
    users, liked = random_pairs(matrix, size)
    rows = torch.cat([users, n_users + liked, n_users + torch.randint(n_items, (size,))])

    def loss():
        total = table
        for _ in range(settings["layers"]):
            total = table + SymmetricProduct.apply(graph, total)
        u, i, j = (total.index_select(0, rows) / (settings["layers"] + 1)).chunk(3)
        penalty = settings["l2"] / 2 * table.index_select(0, rows).square().sum() / size
        return softplus((u * (j - i)).sum(1)).mean() + penalty

    return timed_steps(loss, [table], settings["lr"], steps, record)


def ultragcn_step(settings, steps, record=False):
    """Scoring every item and picking from that beats gathering a batch × negatives × width tensor.

    The neighbours are random, since which they are does not change the work.
    """
    matrix, s = training_matrix(), settings
    n_items = matrix.shape[1]
    user_degrees, item_degrees = (torch.tensor(matrix.sum(axis)).ravel() for axis in (1, 0))
    user_beta, item_beta = (user_degrees + 1).sqrt() / user_degrees, (item_degrees + 1).rsqrt()
    tables = [(s["init_scale"] * torch.randn(n, s["dim"])).requires_grad_() for n in matrix.shape]
    neighbours = torch.randint(n_items, (n_items, s["neighbours"]))
    omega = torch.rand(n_items, s["neighbours"])
    users, liked = random_pairs(matrix, s["batch_size"])
    others = torch.randint(n_items, (s["batch_size"], s["negatives"]))
    wanted = torch.cat([liked[:, None], others, neighbours[liked]], 1)

    def loss():
        beta, i = user_beta[users, None], liked[:, None]
        scores = (tables[0].index_select(0, users) @ tables[1].T).gather(1, wanted)
        own, far, near = scores.split([1, s["negatives"], s["neighbours"]], 1)
        positive = (s["w1"] + s["w2"] * beta * item_beta[i]) * softplus(-own)
        negative = (s["w3"] + s["w4"] * beta * item_beta[others]) * softplus(far)
        similar = omega[liked] * softplus(-near)
        return (
            positive.sum()
            + s["negative_weight"] * negative.mean(1).sum()
            + s["item_weight"] * similar.sum()
            + s["l2"] / 2 * sum(table.square().sum() for table in tables)
        )

    return timed_steps(loss, tables, s["lr"], steps, record)


if __name__ == "__main__":
    serve(lightgcn_step, ultragcn_step)
