"""One step of training, for any encoder and objective."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from graphcf.backends.keys import derive
from graphcf.backends.protocol import Accelerator, Array, Rows
from graphcf.backends.rows import add_rows, at, padded_rows
from graphcf.core.settings import Condition, EdgeSettings, setting
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import EVERY_ROW, ITEMS, SIDES, Sides, sides
from graphcf.objectives.batches import Batches, Draw
from graphcf.objectives.objective import Objective, Use
from graphcf.scoring import Vectors
from graphcf.training.adam import Rates, adam_update

_STEPS_AHEAD = 32
_ORDERS = "order of users", "order of items"


class TrainingSettings(EdgeSettings):
    epochs: float = setting(
        100, "Passes over the pairs, or over the users. It may be a fraction", gt=0, le=1e6
    )
    stop_at: float = setting(
        1.0,
        "The part of that schedule to run. Validation chooses it, and giving it skips the trials",
        gt=0,
        le=1,
    )
    lr: float = setting(1e-3, "Adam's learning rate", gt=0, le=1e6)
    layer_lr_scale: float = setting(
        1.0,
        "Factor on the rate of all parameters but the embeddings",
        gt=0,
        le=1e6,
        needs=Condition("the model has weights, as ngcf does", lambda s: s._encoder.has_weights),
    )
    lr_decay: float = setting(
        0.0, "The last part of the schedule, over which the rate falls linearly to 0", ge=0, le=1
    )
    beta2: float = setting(0.999, "Adam's β₂. β₁ is 0.9 and ε is 10⁻⁸", ge=0, lt=1)
    lazy_adam: bool = setting(
        False,
        "MF and UltraGCN: skip the rows that a batch does not use, which pay their L2 when next "
        "used. A batch with as many ids as a table has rows updates all of it",
    )
    l2: float = setting(0.0, "The penalty is this / 2 times a sum of squares", ge=0, le=1e9)
    l2_on: Literal["parameters", "epoch", "batch_embeddings", "batch_vectors"] = setting(
        "parameters",
        "What is penalised, in that order: all parameters at every step; all of them once an "
        "epoch, spread over its steps; the batch's rows of E⁽⁰⁾; its final vectors. Rows are "
        "weighted as in the loss",
    )


class Trainer:
    """Holds everything that changes during a run. Step n depends on that, the key and n alone."""

    def __init__(
        self,
        encoder: Embedding,
        objective: Objective,
        batches: Batches,
        settings: TrainingSettings,
        key: int,
    ) -> None:
        self.encoder, self.objective, self.batches = encoder, objective, batches
        self.settings, self._key = settings, key
        self.graph, self.backend = encoder.graph, encoder.backend
        self.scheduled_steps = math.ceil(settings.epochs * batches.per_epoch)
        self.steps = max(1, round(settings.stop_at * self.scheduled_steps))
        self.done = 0
        self._gradient = self.graph.tables(encoder.width)
        zeros = self.backend.zeros
        parameters = encoder.parameters.items()
        self._moments = {name: (zeros(*p.shape), zeros(*p.shape)) for name, p in parameters}
        # A row that a lazy Adam skips pays its L2 when it is next updated.
        self._owed = {name: zeros(len(p), 1)[:, 0] for name, p in parameters}
        self._replay, self._padded_share = None, 0.0
        if isinstance(self.backend, Accelerator) and self.graph.processes.count == 1:
            self._padded_share = self.backend.padded_share
            # A subclass must say so itself, as it may read the step's number or draw on the host.
            replays = all(vars(type(part)).get("replays") for part in (encoder, objective))
            if replays and batches.usual_pairs and not settings.lazy_adam:
                self._replay = self.backend.replayer(self.steps)
        self.run_ahead = _STEPS_AHEAD if self._replay else 1
        """How many steps to take between readings of the loss, each of which stalls a GPU."""

    def step(self) -> Array:
        """Take one step, and return the loss before it, L2 included."""
        settings, draw = self.settings, self.batches.draw(self.done)
        left = 1 - self.done / self.scheduled_steps
        lr = settings.lr * (min(1, left / settings.lr_decay) if settings.lr_decay else 1)
        rates = [
            Rates.at_step(self.done, rate, settings.beta2)
            for rate in (lr, lr * settings.layer_lr_scale)
        ]
        key = derive(self._key, self.done)
        if self._replay and len(draw.users) == self.batches.usual_pairs:
            loss = self._replay(self._step, key, draw, *rates)
        else:
            loss = self._step(key, draw, *rates)
        self.done += 1
        return self.graph.processes.summed(loss)

    def _step(self, key: int, draw: Draw, *rates: Rates) -> Array:
        """The device's part. `rates` are those of the embeddings, and of the other parameters."""
        batch = self.batches.gathered(draw)
        sample = self.objective.sample(batch, self.done, derive(key, "objective"))
        rows = self._rows(sample.uses)
        vectors = self.encoder.forward(rows, derive(key, "encoder"))
        loss = sample.loss(vectors, self._gradient, rows)
        loss += self.encoder.own_loss(batch.users, batch.positives, key)
        loss += self._penalise(sample.uses, batch.share, vectors, rows)
        self.graph.add_up(self._gradient.items, rows.items)
        loss += self._update(self.encoder.backward(self._gradient, rows), rows, *rates)
        for side in SIDES:
            self.backend.clear(self._gradient[side], rows[side])
        return loss

    def _rows(self, uses: Sides[list[Use]]) -> Sides[Rows]:
        """The rows in use, or every row where listing them would save little."""
        exact = self.backend.lists_rows or self.settings.lazy_adam
        if not (share := 1 if exact else self._padded_share):
            return EVERY_ROW
        graph, xp, rows = self.graph, self.backend.xp, list(EVERY_ROW)
        counts = graph.processes.total(
            np.array([sum(len(use.ids) for use in each) for each in uses])
        )
        for side in SIDES:
            if counts[side] < share * graph.whole_sizes[side]:
                used = xp.zeros(graph.sizes[side], dtype=xp.bool)
                for use in uses[side]:
                    used[use.ids] = xp.ones_like(use.ids, dtype=xp.bool)
                used = graph.processes.union(used) if side == ITEMS else used
                if exact:
                    rows[side] = xp.asarray(xp.where(used)[0], dtype=xp.int32)
                else:
                    rows[side] = padded_rows(self.backend, used, int(counts[side]))
        return sides(rows)

    def _penalise(
        self, uses: Sides[list[Use]], share: float, vectors: Sides[Array], rows: Sides[Rows]
    ) -> Array:
        """Leave L2 on parameters to Adam's pass over them. L2 on vectors is applied here."""
        l2, target, penalty = self.settings.l2, self.settings.l2_on, 0.0
        if not l2:
            return penalty
        if target in ("parameters", "epoch"):
            for owed in self._owed.values():
                owed += l2 * share if target == "epoch" else l2
            return penalty
        for side, name in enumerate(Sides._fields):
            weighted = (use for use in uses[side] if use.weights is not None)
            decay: Array = l2 * sum(
                self.backend.bincount(*u, self.graph.sizes[side]) for u in weighted
            )
            if target == "batch_embeddings":
                if side == ITEMS:
                    self.graph.add_up(decay)
                self._owed[name] += decay
            else:
                add_rows(self.backend, self._gradient[side], vectors[side], rows[side], decay)
                chosen = vectors[side][at(rows[side])]
                penalty += ((chosen * chosen).sum(1) * decay[at(rows[side])]).sum() / 2
        return penalty

    def _update(
        self, gradients: Mapping[str, Array], rows: Sides[Rows], of_tables: Rates, of_others: Rates
    ) -> Array:
        settings, penalty = self.settings, 0.0
        table_rows = (rows if settings.lazy_adam else EVERY_ROW)._asdict()
        for name, table in self.encoder.parameters.items():
            rates = of_tables if name in table_rows else of_others
            chosen, owed = table_rows.get(name), self._owed[name]
            arguments = table, gradients[name], self._moments[name], chosen, owed[at(chosen)], rates
            copies = 1 if name == "users" else self.graph.processes.count
            penalty += adam_update(self.backend, *arguments) / copies
            owed[at(chosen)] = 0
        return penalty

    def scorer(self) -> Vectors:
        """The model as it stands, without dropout. The next step may overwrite its vectors."""
        vectors = self.objective.finish(self.encoder.forward(EVERY_ROW))
        users, items = map(self.graph.export, SIDES, vectors)
        return Vectors(users, items)

    def finish(self) -> None:
        """Free what only a further step would need."""
        del self._moments, self._gradient, self._replay

    def parameters(self) -> dict[str, np.ndarray]:
        return {name: self._export(name, p) for name, p in self.encoder.parameters.items()}

    def state(self) -> dict[str, np.ndarray]:
        """What `restore` needs, beside the number of steps done."""
        return {name: self._export(name, array) for name, array in self._state().items()}

    def stored_state(self) -> dict[str, np.ndarray]:
        """`state` without copies: rows stay in the graph's order, which is given beside them."""
        orders = {_ORDERS[side]: self.graph.original_indices(side) for side in SIDES}
        return orders | {name: self.backend.to_numpy(a) for name, a in self._state().items()}

    def restore(self, state: Mapping[str, np.ndarray], done: int) -> None:
        self._adopt(self._state(), state)
        self.done = done

    def start_from(self, parameters: Mapping[str, np.ndarray]) -> None:
        self._adopt(self.encoder.parameters, parameters)

    def _adopt(self, own: Mapping[str, Array], given: Mapping[str, np.ndarray]) -> None:
        for name, array in own.items():
            side, host = _side(name), given[name].reshape(array.shape)
            if side is not None and _ORDERS[side] in given:
                host = host.take(np.argsort(given[_ORDERS[side]].reshape(len(host))), 0)
            array[:] = self.backend.array(host) if side is None else self.graph.adopt(side, host)

    def _export(self, name: str, array: Array) -> np.ndarray:
        side = _side(name)
        return self.backend.to_numpy(array) if side is None else self.graph.export(side, array)

    def _state(self) -> dict[str, Array]:
        return self.encoder.buffers | {
            f"{name}.{part}": array
            for name, table in self.encoder.parameters.items()
            for part, array in zip(
                ("value", "mean", "square", "owed"),
                (table, *self._moments[name], self._owed[name]),
                strict=True,
            )
        }


def _side(name: str) -> int | None:
    """Which side's nodes the rows of a named array stand for, if any."""
    return dict(zip(Sides._fields, SIDES, strict=True)).get(name.partition(".")[0])
