"""Devices, and the graph that lives on them."""

from graphcf.backends.protocol import Backend
from graphcf.errors import ConfigError

MAX_THREADS = 1024


def open_backend(device: str = "cpu", threads: int | None = None) -> Backend:
    """The backend for a device. By default it uses every core that the process may use."""
    if device != "cpu":
        raise ConfigError(f"Unknown device {device!r}. The only device is 'cpu'.")
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MAX_THREADS):
        raise ConfigError(f"threads is {threads!r}; give a whole number from 1 to {MAX_THREADS}.")
    from graphcf.backends.cpu.backend import CpuBackend

    return CpuBackend(threads)
