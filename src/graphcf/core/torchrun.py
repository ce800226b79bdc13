"""The processes of a job that `torchrun` started, over `torch.distributed`."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from graphcf.core.errors import ConfigError, require
from graphcf.core.processes import ALONE, LostProcessError, Processes

T = TypeVar("T")

TIMEOUT_VARIABLE = "GRAPHCF_RANK_TIMEOUT"
_DEFAULT_TIMEOUT = 600


@contextmanager
def joined_processes(device: str) -> Iterator[Processes]:
    """The job's processes, or this process alone if `torchrun` started no other."""
    # WORLD_SIZE alone may belong to a scheduler that runs us as an ordinary program.
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield ALONE
        return
    torch = require("torch", "torch")
    transport = "gloo"
    if device.startswith("cuda"):
        transport = "cpu:gloo,cuda:nccl"  # counts and ids are on the host
        torch.cuda.set_device(int(device.partition(":")[2] or 0))
    _call(torch.distributed.init_process_group, transport, timeout=timedelta(seconds=_timeout()))
    yield _TorchProcesses(torch)
    # Not after an error: NCCL would wait here for processes that are waiting for this one.
    torch.distributed.destroy_process_group()


def own_device(device: str) -> str:
    """Processes on one machine take one GPU each."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("LOCAL_WORLD_SIZE", "1") == "1":
        return device
    if device.startswith("cuda:"):
        raise ConfigError(
            f"Processes cannot share {device}. "
            "Give --device cuda, and CUDA_VISIBLE_DEVICES to choose."
        )
    return f"cuda:{os.environ['LOCAL_RANK']}" if device == "cuda" else device


def _timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE, str(_DEFAULT_TIMEOUT))
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 1 <= seconds <= 1e6:
        raise ConfigError(f"{TIMEOUT_VARIABLE} is {text!r}. Give seconds, from 1 to a million.")
    return seconds


class _TorchProcesses(Processes):
    def __init__(self, torch: Any) -> None:
        self._torch, self._group = torch, torch.distributed
        self.count, self.own = self._group.get_world_size(), self._group.get_rank()
        self.on_this_machine = int(os.environ["LOCAL_WORLD_SIZE"])

    def add_up(self, array: Any) -> None:
        _call(self._group.all_reduce, self._torch.as_tensor(array))

    def summed(self, number: Any) -> Any:
        if self._torch.is_tensor(number):
            self.add_up(total := number.to(self._torch.float64, copy=True))
            return total
        self.add_up(total := self._torch.tensor(float(number), dtype=self._torch.float64))
        return total.item()

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [None] * self.count
        _call(self._group.all_gather_object, values, value)
        return values

    def collect(self, value: T, at: int = 0) -> list[T]:
        values: list[Any] = [None] * (self.count if at == self.own else 0)
        _call(self._group.gather_object, value, values or None, at)
        return values


def _call(collective: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
    try:
        collective(*arguments, **keywords)
    except RuntimeError as error:
        raise LostProcessError(
            f"Rank {os.environ['RANK']} lost another rank, which has ended or has been silent for "
            f"{_timeout():g} s ({TIMEOUT_VARIABLE}). That rank's own output has the cause. "
            f"PyTorch says: {str(error).strip().splitlines()[0]:.200}"
        ) from error
