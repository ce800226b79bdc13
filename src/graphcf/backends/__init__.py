"""Devices, and the graph that lives on them."""

import re

from graphcf.backends.protocol import Backend, Device
from graphcf.core.errors import ConfigError, require
from graphcf.core.resources import limit_library_threads

MAX_THREADS = 1024


def open_device(device: str | Device = "cpu", threads: int | None = None) -> Device:
    """Where to train. By default its host uses every core that the process may use."""
    if not isinstance(device, str):
        return device
    name = device.lower()
    if not re.fullmatch(r"cpu|torch-cpu|cuda(:[0-9]{1,3})?", name):
        raise ConfigError(f"Unknown device {device!r}. Choose from cpu, cuda, cuda:N, torch-cpu.")
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MAX_THREADS):
        raise ConfigError(f"threads is {threads!r}; give a whole number from 1 to {MAX_THREADS}.")
    limit_library_threads()
    if name == "cpu":
        from graphcf.backends.cpu.backend import CpuBackend

        return CpuBackend(threads)
    require("torch", "torch")
    from graphcf.backends.torch.device import TorchDevice

    return TorchDevice(name.removeprefix("torch-"), threads)


def open_backend(device: str | Device = "cpu", threads: int | None = None) -> Backend:
    """What ranks on a device, with NumPy arrays going in and coming out."""
    return open_device(device, threads).host
