"""A graph model of your own, in PyTorch: LightGCN with a learned gate on each layer.

python examples/torch_encoder.py LOG MODEL [DEVICE]
"""

import sys

import torch

import graphcf


class GatedLightGCN(torch.nn.Module):
    def __init__(self, dim, layers=2):
        super().__init__()
        self.gates = torch.nn.ModuleList(torch.nn.Linear(dim, 1) for _ in range(layers))

    def forward(self, users, items, graph):
        layer = sums = users, items
        for gate in self.gates:
            layer = graph.propagate(*layer)
            sums = [total + gate(e).sigmoid() * e for total, e in zip(sums, layer, strict=True)]
        return sums


log, path, device = [*sys.argv[1:], "cpu"][:3]
train, test = graphcf.read(log).split()
torch.manual_seed(0)
models = {"popular": graphcf.Popular(), "gated": graphcf.TorchModel(GatedLightGCN(32), dim=32)}
for name, model in models.items():
    trained = model.fit(train, device=device)
    print(name, graphcf.evaluate(trained, test, k=20)["recall@20"])
trained.save(path)  # for `graphcf serve`, which needs neither this file nor PyTorch
