"""PyTorch Geometric and tuned PyTorch on a GPU, each in the forms that a careful user would try."""

from functools import partial

import numpy as np
import scipy.sparse
import torch
import with_torch
from harness import folder, median_seconds, serve, training_matrix
from torch.nn.functional import dropout, leaky_relu, normalize, softplus
from torch_geometric.nn import LGConv, LightGCN
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor


def graph_and_batch(size):
    """The edges in both directions, and the nodes of a batch: users, positives and negatives."""
    matrix = training_matrix()
    both = scipy.sparse.bmat([[None, matrix], [matrix.T, None]], "csr").tocoo()
    users, liked = with_torch.random_pairs(matrix, size)
    others = torch.randint(matrix.shape[1], (size,))
    rows = torch.cat([users, matrix.shape[0] + liked, matrix.shape[0] + others])
    return torch.tensor(np.stack([both.row, both.col])).long(), both.shape[0], rows


def lightgcn_step(settings, steps, sparse):
    """As in its example, or with the graph normalised once and held as CSR."""
    edges, nodes, rows = graph_and_batch(settings["batch_size"])
    model = LightGCN(nodes, settings["dim"], settings["layers"], normalize=not sparse)
    if sparse:
        edges = to_torch_csr_tensor(*gcn_norm(edges, None, nodes, add_self_loops=False), nodes)
    users, liked, others = rows.chunk(3)
    pairs = torch.stack([users.repeat(2), torch.cat([liked, others])])

    def loss():
        return model.recommendation_loss(*model(edges, pairs).chunk(2), rows, settings["l2"])

    return with_torch.timed_steps(loss, model.parameters(), settings["lr"], steps)


def ngcf_step(settings, steps):
    """It has no NGCF, so this is the authors' layer around its propagation over CSR."""
    edges, nodes, rows = graph_and_batch(settings["batch_size"])
    edges = torch.cat([edges, torch.arange(nodes).repeat(2, 1)], 1)
    mean = to_torch_csr_tensor(edges, 1 / edges[0].bincount()[edges[0]], nodes)
    gather, width = LGConv(normalize=False), settings["dim"]
    table = (0.01 * torch.randn(nodes, width)).requires_grad_()
    layers = [[torch.nn.Linear(width, width) for _ in range(2)] for _ in settings["layers"]]

    def loss():
        own, parts = table, [table.index_select(0, rows)]
        for plain, mixed in layers:
            near = gather(own, mean)
            own = leaky_relu(plain(near), 0.2) + leaky_relu(mixed(near * own), 0.2)
            own = dropout(own, settings["message_dropout"])
            parts.append(normalize(own.index_select(0, rows)))
        u, i, j = (vectors := torch.cat(parts, 1)).chunk(3)
        penalty = settings["l2"] / 2 * vectors.square().sum() / len(u)
        return softplus((u * (j - i)).sum(1)).mean() + penalty

    weights = [each for layer in layers for branch in layer for each in branch.parameters()]
    return with_torch.timed_steps(loss, [table, *weights], settings["lr"], steps)


def top_k(vectors, k):
    """As in its LightGCN example, with the vectors and the seen pairs already on the GPU."""
    arrays, matrix = np.load(folder() / vectors), training_matrix()
    users, items = torch.tensor(arrays["users"]), torch.tensor(arrays["items"])
    starts = range(0, len(users), 8192)
    seen = [torch.tensor(np.stack(matrix[at : at + 8192].nonzero())).long() for at in starts]

    def rank():
        for at, (rows, columns) in zip(starts, seen, strict=True):
            scores = users[at : at + 8192] @ items.T
            scores[rows, columns] = -torch.inf
            scores.topk(k).indices.cpu()

    return {"seconds": median_seconds(rank, 5)}


def on_gpu(device, jobs):
    """Every job in one process, because PyTorch takes longer to start than any of them."""
    torch.set_default_device(device)
    tasks = {
        "lightgcn example": partial(lightgcn_step, sparse=False),
        "lightgcn csr": partial(lightgcn_step, sparse=True),
        "lightgcn tuned": partial(with_torch.lightgcn_step, record=True),
        "ngcf": ngcf_step,
        "ultragcn tuned": partial(with_torch.ultragcn_step, record=True),
        "top_k": top_k,
    }
    return [tasks[name](**arguments)["seconds"] for name, arguments in jobs]


serve(on_gpu)
