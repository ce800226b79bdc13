"""Any `torch.nn.Module` as an encoder: autograd inside it, and our own code around it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphcf.backends.keys import derive
from graphcf.backends.protocol import Array, Rows, Sparse
from graphcf.core.errors import ConfigError
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import ITEMS, SIDES, USERS, Graph, Propagation, Sides, sides


class TorchGraph:
    """The training graph as a module sees it. Row n of a table is node n here."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.n_users, self.n_items = graph.sizes

    def propagate(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """D^-½ A D^-½ times both tables, with gradients, on the device's fast product."""
        return _Propagate.apply(self._propagation, users, items)

    @cached_property
    def edges(self) -> tuple[Tensor, Tensor, Tensor]:
        """The user, the item and the weight of each edge."""
        backend, matrix = self._graph.backend, self._graph.by_user
        users = backend.per_entry(backend.xp.arange(self.n_users), matrix)
        return _tensor(users), _tensor(matrix.indices).long(), _tensor(matrix.values)

    @cached_property
    def user_ids(self) -> list[Any]:
        """The id of each row, for looking up features."""
        return self._ids(USERS)

    @cached_property
    def item_ids(self) -> list[Any]:
        return self._ids(ITEMS)

    @cached_property
    def _propagation(self) -> Propagation:
        return self._graph.propagation()

    def _ids(self, side: int) -> list[Any]:
        assert self._graph.ids is not None
        return self._graph.ids[side].decode(self._graph.original_indices(side))


class TorchBatch:
    """A batch as a module's loss sees it: the user's row, item's row and weight of each pair."""

    def __init__(self, graph: Graph, users: Array, positives: Sparse, key: int) -> None:
        self._graph, self._key = graph, key
        self._users = graph.backend.per_entry(users, positives)
        self.users, self.items = _tensor(self._users).long(), _tensor(positives.indices).long()
        self.weights = _tensor(positives.values)

    def negatives(self, count: int = 1) -> Tensor:
        """Pairs × `count` rows of items that the pair's user has not seen. Each call draws anew."""
        if not (isinstance(count, int) and count > 0):
            raise ConfigError(f"batch.negatives was given {count!r}. Give a whole number above 0.")
        graph, backend, self._key = self._graph, self._graph.backend, derive(self._key, "again")
        ids, seen = backend.xp.arange(len(self._users)), graph.by_user
        drawn = backend.sample_absent(self._key, ids, seen, self._users, graph.sizes.items, count)
        return _tensor(drawn).long()


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, propagation: Propagation, *tables: Tensor) -> tuple[Tensor, ...]:
        graph, context.propagation = propagation.graph, propagation
        _require_tables(graph, tables, "graph.propagate was given")
        out = graph.tables(tables[0].shape[1])
        propagation.apply(sides(_array(graph, table) for table in tables), out)
        return tuple(map(_tensor, out))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_Propagate.apply(context.propagation, *gradients)  # the matrix is symmetric


class ModuleEncoder(Embedding):
    """vectors = module(E⁽⁰⁾ of users, E⁽⁰⁾ of items, graph), on a copy of the module.

    The module's parameters share their memory with `parameters`, so that our Adam moves them.
    """

    def __init__(self, module: Any, settings: Any, graph: Graph, key: int) -> None:
        super().__init__(settings, graph, key)
        self._inputs = [_tensor(table).detach().requires_grad_() for table in self.tables]
        self._place = self._inputs[0].device
        self._module = copy.deepcopy(module).to(self._place, torch.float32)
        self._view, self._outputs = TorchGraph(graph), ()
        self._terms = {"loss": 1.0} if settings.objective == "module" else {}
        if settings.auxiliary_weight and callable(getattr(module, "auxiliary_loss", None)):
            self._terms["auxiliary_loss"] = settings.auxiliary_weight
        self._losses: list[Tensor] = []
        # This also gives lazy layers their shapes, from a seed.
        self.width = self._run(key, training=False).users.shape[1]
        self._learned = {
            f"module.{name}": tensor
            for name, tensor in self._module.named_parameters()
            if tensor.requires_grad and tensor.numel()
        }
        for name, tensor in self._learned.items():
            tensor.data = tensor.data.contiguous()
            self.parameters[name] = _array(graph, tensor).reshape(-1, (1, *tensor.shape)[-1])
        self._find_buffers()

    def forward(self, rows: Sides[Rows], key: int | None = None) -> Sides[Array]:
        vectors = self._run(key or 0, training=key is not None)
        self._find_buffers()
        return vectors

    def own_loss(self, users: Array, positives: Sparse, key: int) -> Array:
        if not self._terms:
            return 0.0
        batch = TorchBatch(self.graph, users, positives, derive(key, "negatives"))
        for name, weight in self._terms.items():
            with self._seeded(derive(key, name)), torch.enable_grad():
                loss = getattr(self._module, name)(*self._outputs, batch)
                if not (torch.is_tensor(loss) and loss.ndim == 0 and loss.requires_grad):
                    raise ConfigError(
                        f"{type(self._module).__name__}.{name} returned {loss!r:.60}. It must be a "
                        "tensor of one number that has a gradient, such as a sum or a mean."
                    )
                self._losses.append(weight * loss)
        self._find_buffers()
        total = torch.stack(self._losses).detach().sum()
        return float(total) if self.backend.xp is np else total

    def backward(self, gradient: Sides[Array], rows: Sides[Rows]) -> dict[str, Array]:
        sources = [*self._inputs, *self._learned.values()]
        # A side may be constant, such as given item features.
        live = [side for side in SIDES if self._outputs[side].requires_grad]
        slopes = torch.autograd.grad(
            [self._outputs[side] for side in live] + self._losses,
            sources,
            [_tensor(gradient[side]) for side in live] + [*map(torch.ones_like, self._losses)],
            materialize_grads=True,
        )
        self._outputs, self._losses = (), []
        return {
            name: _array(self.graph, slope).reshape(table.shape)
            for (name, table), slope in zip(self.parameters.items(), slopes, strict=True)
        }

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        """torch's own draws follow the seed, and its generators are left as they were."""
        gpus = [self._place] * (self._place.type == "cuda")
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(seed)
            yield

    def _run(self, seed: int, training: bool) -> Sides[Array]:
        with self._seeded(seed), torch.set_grad_enabled(training):
            self._outputs = self._module.train(training)(*self._inputs, self._view)
        _require_tables(self.graph, self._outputs, f"{type(self._module).__name__} returned")
        return sides(_array(self.graph, table) for table in self._outputs)

    def _find_buffers(self) -> None:
        """Again after each call, because a module may replace a buffer."""
        self.buffers = {
            f"buffer.{name}": _array(self.graph, tensor.view(-1))
            for name, tensor in self._module.named_buffers()
            if tensor.layout == torch.strided and tensor.is_contiguous()
        }


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else array


def _array(graph: Graph, tensor: Tensor) -> Array:
    plain = tensor.detach().contiguous()
    return plain.numpy() if graph.backend.xp is np else plain


def _require_tables(graph: Graph, tables: Any, source: str) -> None:
    """Kernels check no bounds."""
    given = tables if isinstance(tables, tuple | list) else [tables]
    found = [(*t.shape, t.dtype) if torch.is_tensor(t) else (type(t).__name__,) for t in given]
    width = found[0][1] if found and len(found[0]) == 3 else 0
    if not width or found != [(size, width, torch.float32) for size in graph.sizes]:
        raise ConfigError(
            f"{source} {found}. It must be two float32 tables of one width, with "
            f"{graph.sizes.users:,} rows for the users and {graph.sizes.items:,} for the items."
        )
