"""The objective of a PyTorch module that has a loss of its own."""

from graphcf.graph.graph import Sides
from graphcf.objectives.batches import Batch
from graphcf.objectives.objective import Objective, Sample, Use


class ModuleLoss(Objective):
    """It only names the batch's rows, for L2. The encoder calls the module's `loss`."""

    def sample(self, batch: Batch, step: int, key: int) -> Sample:
        weights = self.row_weights(batch, 1)
        liked = self.shared_out(weights, batch.positives)
        uses = Sides([Use(batch.users, weights)], [Use(liked.indices, liked.values)])
        return Sample(uses, lambda vectors, gradient, rows: 0.0)
