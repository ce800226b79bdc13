"""Runs a trainer beside the equations, and hands the equations the trainer's random draws."""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from equations.losses import Draws
from equations.training import TABLES, Reference
from kernel_inputs import assert_close, dense, pairs_of, splitting_backend
from torch.utils._pytree import tree_map_only

from graphcf.backends.keys import derive
from graphcf.graph.graph import EVERY_ROW, Graph
from graphcf.graph.shape import Shape
from graphcf.models import MODELS
from graphcf.objectives.negatives import SharedNegatives

STEPS = 4


def dense_graph():
    """Small enough that a batch uses every row. User 3 has every item."""
    seen = np.random.default_rng(0).random((13, 9)) < 0.4
    seen[3], seen[range(13), np.arange(13) % 9] = True, True
    return seen.astype(float)


def sparse_graph():
    """A batch uses few rows. User 2 and item 5 have no edge; 7 and 1 only each other."""
    seen = np.random.default_rng(0).random((70, 110)) < 0.04
    seen[[2, 7]], seen[:, [1, 5]], seen[7, 1] = False, False, True
    return seen.astype(float)


def weighted(seen):
    return seen * np.random.default_rng(1).integers(1, 12, seen.shape) / 4


def graph_of(R, backend=None):
    pairs = pairs_of(R)
    return Graph(backend or splitting_backend(1), pairs, pairs.weights)


def on_host(nested):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.cpu().numpy(), nested)


class Masks:
    """The uniform draws behind a step's dropout, drawn again with the encoder's keys."""

    def __init__(self, backend, shape, key):
        self._backend, self._shape, self._key = backend, shape, key

    def outputs(self, depth, width):
        return self._by_node([derive(self._key, "outputs", depth, side) for side in (0, 1)], width)

    def nodes(self, depth):
        return self._one_for_each_node(derive(self._key, "nodes", depth))

    def edges(self, depth):
        return self._by_edge(derive(self._key, "edges", depth))

    def edges_of_all_layers(self):
        return self._by_edge(derive(self._key, "nodes"))

    def _by_edge(self, key):
        users, items = self._shape
        draws = torch.diag(self._one_for_each_node(derive(key, "loops")))
        to_users, to_items = (self._uniform(derive(key, side), users * items, 1) for side in (0, 1))
        draws[:users, users:] = to_users.reshape(users, items)
        draws[users:, :users] = to_items.reshape(users, items).T
        return draws

    def _one_for_each_node(self, key):
        return self._by_node([derive(key, side) for side in (0, 1)], 1)[:, 0]

    def _by_node(self, keys, width):
        return torch.cat(
            [self._uniform(*each, width) for each in zip(keys, self._shape, strict=True)]
        )

    def _uniform(self, key, size, width):
        return torch.tensor(self._backend.uniform(key, np.arange(size), width))


class Lockstep:
    def __init__(self, model, R, backend, settings):
        base = {"dim": 7, "init_scale": 0.4, "lr": 0.01, "epochs": 2}
        # From the base values, with none of the defaults that follow the data.
        bare = type("Bare", (MODELS[model],), {"_defaults": lambda *_: {}})
        recipe = bare()._resolved(Shape(*R.shape, np.count_nonzero(R)), base | settings)
        self.R, self.s = R, SimpleNamespace(**recipe._asdict())
        self.trainer = trainer = recipe._trainer(graph_of(R, backend), seed=0)
        self.reference = Reference(
            model, self.s, torch.tensor(R), trainer.parameters(), trainer.scheduled_steps
        )
        self.rows = []
        """The rows that the trainer used in each step."""

    def check(self):
        """Equal losses, moments and parameters. The first step's first moment is its gradient."""
        self.assert_same_vectors()
        for _ in range(min(STEPS, self.trainer.steps)):
            loss, *chance = self._observed_step()
            # A softmax loss is a difference of terms near 1, and may itself be near 0.
            assert loss == pytest.approx(self.reference.step(*chance), rel=2e-5, abs=2e-6)
            state = self.trainer.state()
            for name in self.reference.parameters:
                value, mean, square = self.reference.state(name)
                assert_close(state[f"{name}.mean"], mean, 1e-4, f"first moment of {name}")
                roots = np.sqrt(state[f"{name}.square"]), square.sqrt().numpy()
                assert_close(*roots, 1e-4, f"second moment of {name}")
                # Adam makes a whole step of a tiny gradient, and so magnifies its rounding.
                magnified = roots[1].max() / np.where(roots[1] > 0, roots[1], np.inf)
                error = np.abs(state[f"{name}.value"] - value.numpy()) / self.s.lr
                assert (error <= 1e-3 + 2e-5 * magnified).all(), f"value of {name}"
                # The moments stay the reference's own, but rounding is not left to compound.
                value[:] = torch.tensor(state[f"{name}.value"])
        self.assert_same_vectors()
        return self

    def assert_same_vectors(self):
        vectors = np.vstack(on_host(self.trainer.encoder.forward(EVERY_ROW)))
        assert_close(vectors, self.reference.vectors().detach(), what="vectors")

    def _observed_step(self):
        trainer, calls = self.trainer, {}

        def spy(owner, name):
            original = getattr(owner, name)

            def record(*arguments):
                calls.setdefault(name, []).append((arguments, original(*arguments)))
                return calls[name][-1][1]

            return patch.object(owner, name, record)

        batch, backend = trainer.batches.at(trainer.done), trainer.backend
        with (
            spy(backend, "sample_entries"),
            spy(backend, "sample_absent"),
            spy(SharedNegatives, "at"),
            spy(trainer.encoder, "forward"),
        ):
            loss = float(trainer.step())
        batch, calls = on_host(batch), {name: on_host(call) for name, call in calls.items()}
        rows, key = calls["forward"][0][0]
        self.rows.append(rows)
        # Lazy Adam updates a whole table when the batch is about as large as it.
        lazy = [name for name in TABLES if self.s.lazy_adam and getattr(rows, name) is not None]
        units = self.R.any(1).sum() if self.s.batching == "users" else np.count_nonzero(self.R)
        masks = Masks(backend.host, self.R.shape, key)
        return loss, self._draws(batch, calls), masks, len(batch.users) / units, lazy

    def _draws(self, batch, calls):
        seen, n_items = self.R[batch.users] > 0, self.R.shape[1]
        holds = dense(batch.positives, n_items) > 0
        draws = Draws(torch.tensor(batch.users).long(), torch.tensor(holds).double())
        samples = 1 + getattr(self.s, "separate_negatives", False)
        if "sample_entries" in calls:
            drawn = calls["sample_entries"][0][1].indices.reshape(len(seen), self.s.positives)
            assert np.take_along_axis(holds, drawn, 1).all()
            draws.positives = torch.tensor(drawn).long()
        if "sample_absent" in calls:
            drawn = np.stack([result for _, result in calls["sample_absent"]])
            assert drawn.shape == (samples, len(seen), self.s.negatives)
            assert samples == 1 or (drawn[0] != drawn[1]).any()
            if getattr(self.s, "unseen_negatives", True):
                assert not np.take_along_axis(seen[None], drawn, 2)[:, ~seen.all(1)].any()
            draws.negatives = torch.tensor(drawn).long()
        if "at" in calls:
            sets = [result[:2] for _, result in calls["at"]]
            assert [len(items) for items, _ in sets] == [min(self.s.negatives, n_items)] * samples
            assert samples == 1 or (sets[0][0] != sets[1][0]).any()
            draws.shared = torch.tensor(np.stack([np.bincount(*each, n_items) for each in sets]))
        return draws
