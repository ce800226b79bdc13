"""XSimGCL (Yu et al., TKDE 2023): LightGCN with noise, and a contrastive term beside BPR.

python examples/xsimgcl.py TRAIN TEST [DEVICE]
"""

import sys

import torch
from torch.nn.functional import cross_entropy, normalize

import graphcf


class XSimGCL(torch.nn.Module):
    def __init__(self, layers=3, noise=0.2, temperature=0.15):
        super().__init__()
        self.layers, self.noise, self.temperature = layers, noise, temperature

    def forward(self, users, items, graph):
        layer, layers = (users, items), []
        for _ in range(self.layers):
            layer = graph.propagate(*layer)
            if self.training:
                layer = [e + self.noise * e.sign() * normalize(torch.rand_like(e)) for e in layer]
            layers.append(layer)
        self.first = layers[0]
        return [sum(side) / self.layers for side in zip(*layers, strict=True)]

    def auxiliary_loss(self, users, items, batch):
        """Each node's final vector should pick out its own first layer among the batch's."""
        total, nodes = 0, (batch.users.unique(), batch.items.unique())
        for final, first, rows in zip((users, items), self.first, nodes, strict=True):
            cosines = normalize(final[rows]) @ normalize(first[rows]).T
            own = torch.arange(len(rows), device=rows.device)
            total += cross_entropy(cosines / self.temperature, own)
        return total


# The authors' settings for Yelp2018. Their L2 is on the batch's norm, and is too weak to matter.
PUBLISHED = {
    **{"objective": "bpr", "auxiliary_weight": 0.2, "reduction": "mean", "l2": 0, "stop_at": 1},
    **{"batching": "pairs", "batch_size": 2048, "init": "xavier", "lr": 0.001, "epochs": 20},
}

if __name__ == "__main__":
    train, test, device = [*sys.argv[1:], "cpu"][:3]
    model = graphcf.TorchModel(XSimGCL(), **PUBLISHED).fit(graphcf.read(train), device=device)
    print(graphcf.evaluate(model, graphcf.read(test), k=20))
