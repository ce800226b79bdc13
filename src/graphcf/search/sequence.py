"""Training the learned model over ordered histories."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from graphcf.backends.keys import derive, generator
from graphcf.backends.protocol import Sparse
from graphcf.backends.rows import multiplied
from graphcf.data.pairs import Pairs
from graphcf.encoders.sequence import SequenceEncoder
from graphcf.graph.graph import Graph
from graphcf.objectives.batches import Batches
from graphcf.objectives.softmax import SampledSoftmax, SoftmaxSettings
from graphcf.ranker.building import Graphs
from graphcf.scoring.readings import CONTEXT, Readings
from graphcf.training.job import Job
from graphcf.training.loop import Run
from graphcf.training.trainer import Trainer, TrainingSettings

_MOST_EXAMPLES = 400_000
_EPOCHS, _UPDATE_EPOCHS = 3.2, 0.6
UPDATE_SHARE = _UPDATE_EPOCHS / _EPOCHS
_RATE, _UPDATE_RATE = 0.05, 0.015
_BATCHES, _LARGEST_BATCH = 19, 8192
_NEGATIVES = 1024


class _Schedule(TrainingSettings):
    _encoder = SequenceEncoder


def width_for(n_items: int) -> int:
    return 128 if n_items > 2000 else 32


def sequence_cost(n_events: int, n_items: int) -> float:
    """Of training it, and of finding each item's neighbours."""
    examples, width = min(n_events, _MOST_EXAMPLES), width_for(n_items)
    steps = _EPOCHS * max(_BATCHES, examples / _LARGEST_BATCH)
    rows = _EPOCHS * examples * (min(_NEGATIVES, n_items) / 25 + 2 * CONTEXT)
    return width * (rows + 12 * steps * n_items + n_items**2 / 100)


def sequence_trainer(job: Job, graphs: Graphs, is_update: bool = False) -> Trainer:
    """Each example is an event, with the events before it as its context."""
    histories, n_items, backend = graphs.histories, len(job.train.items), job.backend
    firsts = histories.indptr[histories.users()]
    (places,) = (np.arange(len(firsts)) > firsts).nonzero()
    places = places if len(places) else np.zeros(1, np.int64)
    if len(places) > _MOST_EXAMPLES:
        ages = generator(job.seed, "examples").random(len(places))
        ages = ages if histories.times is None else -histories.times[places]
        places = np.sort(places[np.argpartition(ages, _MOST_EXAMPLES)[:_MOST_EXAMPLES]])
    before = histories._replace(steps=None, times=None, types=None)
    before = before.spans(np.maximum(places - CONTEXT, firsts[places]), places)
    contexts = Sparse(before.indptr, before.items, Readings(["context"]).weights(before).ravel())
    graph = Graph(backend, Pairs(np.arange(len(places) + 1), histories.items[places], n_items))
    attributes, values = graphs.attributes
    parts = contexts, graphs.symmetric_succession(), attributes, max(len(values), 1)
    encoder = SequenceEncoder(graph, *parts, width_for(n_items), derive(job.seed, "sequence"))
    size = int(np.clip(len(places) / _BATCHES, 64, _LARGEST_BATCH))
    loss = SoftmaxSettings(batching="users", batch_size=size, negatives=_NEGATIVES)
    epochs, rate = (_UPDATE_EPOCHS, _UPDATE_RATE) if is_update else (_EPOCHS, _RATE)
    settings = _Schedule(epochs=epochs, lr=rate, layer_lr_scale=0.2, lr_decay=0.5, beta2=0.99)
    objective = SampledSoftmax(loss, graph, derive(job.seed, "next items"))
    batches = Batches(graph, "users", size, derive(job.seed, "examples"))
    return Trainer(encoder, objective, batches, settings, job.seed)


def trained_sequence(
    job: Job, graphs: Graphs, label: str, start: Mapping[str, np.ndarray] | None = None
) -> tuple[tuple[np.ndarray, np.ndarray], dict[str, np.ndarray]]:
    """`Features.sequence`, and the parameters that an update can `start` from.

    Those have each item's attributes added in, since the values' numbers change with a catalogue.
    `start["items"]` has NaN for an item that is new.
    """
    trainer = sequence_trainer(job, graphs, start is not None)
    parameters = trainer.encoder.parameters
    if start is not None and start["items"].shape == parameters["items"].shape:
        known = ~np.isnan(start["items"][:, 0])
        parameters["items"][known], parameters["mixing"][:] = start["items"][known], start["mixing"]
        parameters["values"][:] = 0
    trained = job.loop.train(trainer, Run(label, "learning what comes next"))
    assert trained.scorer.vectors is not None
    vectors, mixing = trained.scorer.vectors.item_vectors, parameters["mixing"]
    queries = job.backend.zeros(*vectors.shape)
    job.backend.add_product(vectors, mixing, queries)
    units = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-20))
    items = parameters["items"] + multiplied(
        job.backend, graphs.attributes[0], parameters["values"]
    )
    return (queries, units), {"items": items, "mixing": mixing}
