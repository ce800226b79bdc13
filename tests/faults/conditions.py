"""What a child process can do to itself, to meet a fault without any privilege."""

import ctypes
import os
import platform
import resource
import signal
import struct

_CAPABILITY_VERSION_3 = 0x20080522


def drop_privileges():
    """Make file permissions count for root too. Another user might not reach this Python."""
    if os.geteuid() == 0:
        header, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, none) == 0


def refuse_chmod():
    """Every kind of chmod fails with EPERM, in libraries too, as on a CIFS mount."""
    load, jump_if, answer, allow, refuse = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50001
    program = [(load, 0, 0, 0)]
    for call in {"x86_64": (90, 91, 268, 452), "aarch64": (52, 53, 452)}[platform.machine()]:
        program += [(jump_if, 0, 1, call), (answer, 0, 0, refuse)]
    program.append((answer, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    seccomp_filter = struct.pack("HP", len(program), ctypes.addressof(code))
    prctl, no_new_privileges, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, 1, 0, 0, 0) == prctl(set_seccomp, 2, seccomp_filter) == 0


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


def killed_after(owner, name):
    work = getattr(owner, name)

    def work_and_die(*arguments):
        work(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    return lambda: setattr(owner, name, work_and_die)
