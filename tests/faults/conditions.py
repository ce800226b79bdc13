"""What a child process can do to itself, to meet a fault without any privilege."""

import ctypes
import os
import resource
import signal

_CAPABILITY_VERSION_3 = 0x20080522


def drop_privileges():
    """Make file permissions count for root too. Another user might not reach this Python."""
    if os.geteuid() == 0:
        header, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, none) == 0


def disk_full_at(size):
    """Writes past `size` bytes of a file fail, as they do on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def killed_at_byte(size):
    """The system ends the process in the middle of a write, with no more warning than kill -9."""

    def prepare():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        disk_full_at(size)()

    return prepare


def killed_in(owner, name):
    return lambda: setattr(owner, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
