"""Recording a step once as a CUDA graph, and then replaying it with new inputs.

A step in the papers' small batches is hundreds of short kernels, and a GPU ends each of them before
Python can launch the next. A replay is one copy to the device and one launch.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphcf.backends.keys import Labels, derive
from graphcf.backends.protocol import Tables

PLAIN_STEPS = 8  # a shorter run is over before recording pays
_ALIGNMENT = 16

Path = tuple[Labels, ...]


class DeviceKey:
    """A key whose bits lie on the device. It is known by the labels that derive it."""

    def __init__(self, find: Callable[[Path], Tensor], path: Path = ()) -> None:
        self._find, self._path, self.bits = find, path, find(path)

    def derived(self, labels: Labels) -> "DeviceKey":
        return DeviceKey(self._find, (*self._path, labels))


class Replay:
    """`Accelerator.replayer` documents it. On PyTorch's CPU it does all but the recording."""

    def __init__(self, device: Tables, place: torch.device, compiles: bool) -> None:
        self._device, self._place, self._compiles = device, place, compiles
        self._calls = 0
        self._paths: list[Path] = []
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Callable[..., Tensor], key: int, *inputs: Any) -> Tensor:
        self._calls += 1
        if self._calls <= PLAIN_STEPS:
            return step(key, *inputs)
        if not self._paths:
            return self._rehearse(step, key, inputs)
        bits: dict[Path, int] = {(): key}
        for path in self._paths[1:]:
            bits[path] = derive(bits[path[:-1]], *path[-1])
        self._staged.fill([*_leaves(inputs), *bits.values()])
        if self._graph is None:
            keys = dict(zip(self._paths, self._staged.views[-len(bits) :], strict=True))
            arguments = DeviceKey(keys.__getitem__), *_rebuilt(inputs, iter(self._staged.views))
            if self._place.type != "cuda":
                return step(*arguments)
            self._record(step, arguments)
        assert self._graph is not None
        self._graph.replay()
        return self._result.clone()

    def _rehearse(self, step: Callable[..., Tensor], key: int, inputs: tuple[Any, ...]) -> Tensor:
        """A step as it will be recorded. It finds the keys in use, and compiles the kernels."""
        bits: dict[Path, int] = {}

        def find(path: Path) -> Tensor:
            bits[path] = derive(bits[path[:-1]], *path[-1]) if path else key
            return torch.tensor(bits[path], device=self._place)

        staged = _Staged(list(_leaves(inputs)), self._place)
        with self._fused():
            result = step(DeviceKey(find), *_rebuilt(inputs, iter(staged.views)))
        self._paths = list(bits)
        self._staged = _Staged([*_leaves(inputs), *bits.values()], self._place)
        return result

    def _record(self, step: Callable[..., Tensor], arguments: tuple[Any, ...]) -> None:
        with torch.cuda.device(self._place), self._fused():
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, None, torch.cuda.Stream(), "thread_local"):
                self._result = step(*arguments)
        self._graph = graph

    @contextmanager
    def _fused(self) -> Iterator[None]:
        """In a long run, PyTorch compiles each `fusable` operation from its plain form."""
        if not self._compiles:
            yield
            return
        plain, self._device.fused = self._device.fused, _Compiled()
        try:
            with torch._dynamo.config.patch(recompile_limit=64), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "TensorFloat32")  # advice to round more
                yield
        finally:
            self._device.fused = plain


class _Compiled(dict[str, Any]):
    def get(self, name: str, plain: Any = None) -> Any:
        return plain if torch.compiler.is_compiling() else torch.compile(plain, dynamic=False)


class _Staged:
    """Arrays and numbers as views of one buffer on the device, so that one copy renews them all."""

    def __init__(self, values: list[Any], place: torch.device) -> None:
        tensors = [torch.from_numpy(np.array(value)) for value in values]
        sizes = (-(-each.nbytes // _ALIGNMENT) * _ALIGNMENT for each in tensors)
        *starts, size = accumulate(sizes, initial=0)
        self._host = torch.zeros(size, dtype=torch.uint8, device="cpu")
        self._buffer = torch.zeros(size, dtype=torch.uint8, device=place)

        def views(buffer: Tensor) -> list[Tensor]:
            return [
                buffer[start : start + each.nbytes].view(each.dtype).view(each.shape)
                for start, each in zip(starts, tensors, strict=True)
            ]

        self.views, self._slots = views(self._buffer), [v.numpy() for v in views(self._host)]
        self.fill(values)

    def fill(self, values: list[Any]) -> None:
        for slot, value in zip(self._slots, values, strict=True):
            slot[...] = value
        # PyTorch keeps a pinned copy until it has been sent, so the host can run ahead.
        source = self._host.pin_memory() if self._buffer.is_cuda else self._host
        self._buffer.copy_(source, non_blocking=True)


def _leaves(inputs: tuple[Any, ...]) -> Iterator[Any]:
    return (leaf for group in inputs for leaf in group)


def _rebuilt(inputs: tuple[Any, ...], leaves: Iterator[Tensor]) -> list[Any]:
    return [group._make(next(leaves) for _ in group) for group in inputs]
