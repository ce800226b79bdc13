"""A loss of your own: one class and one registry line. Import this before you use or load it."""

from graphcf.backends.rows import multiplied, regular, selection
from graphcf.core.settings import around, setting
from graphcf.graph.graph import Sides
from graphcf.objectives.objective import Objective, ObjectiveSettings, Sample, Use
from graphcf.objectives.registry import OBJECTIVES


class SquaredSettings(ObjectiveSettings):
    push: float = setting(1.0, "The weight of an unseen item", gt=0, le=100)


class Squared(Objective):
    """loss = Σ (s(u,i) − 1)² over a row's items + push · Σ s(u,j)² over 8 unseen ones"""

    settings = SquaredSettings
    sensitive = ((["push"], 2.0),)

    @staticmethod
    def space(settings):
        return around(settings, push=4)

    def __init__(self, settings, graph, key):
        super().__init__(settings, graph, key)
        self.push = settings.push

    def sample(self, batch, step, key):
        backend, graph, liked = self.backend, self.graph, batch.positives
        drawn = backend.sample_absent(
            key, batch.ids, graph.by_user, batch.users, graph.sizes.items, 8
        )
        unseen = regular(backend, drawn, backend.zeros(len(batch.users), 8) + self.push)

        def loss(vectors, gradient, rows):
            chosen, total = selection(backend, batch.users), 0
            users = multiplied(backend, chosen, vectors.users)
            for pairs, target in (liked, 1), (unseen, 0):
                error = backend.pair_dots(pairs, users, vectors.items) - target
                slopes = pairs.with_values(2 * pairs.values * error)
                d_users = multiplied(backend, slopes, vectors.items)
                backend.add_transposed(chosen, d_users, gradient.users)
                backend.add_transposed(slopes, users, gradient.items)
                total += (pairs.values * error**2).sum()
            return total

        return Sample(Sides([Use(batch.users)], [Use(liked.indices), Use(unseen.indices)]), loss)


OBJECTIVES["squared"] = Squared
