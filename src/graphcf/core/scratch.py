"""Temporary folders that do not pile up when their process is killed.

Each holds a file that its process keeps locked. The system drops the lock however the process ends,
so a folder whose lock is free is abandoned, and whoever next makes one in that place removes it.
"""

import errno
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_PREFIX = ".graphcf-tmp-"
_LOCK = "in-use"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder in `parent`, or in the temporary folder, that lasts as long as the block."""
    parent = parent or Path(tempfile.gettempdir())
    _remove_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        # The file gets its name only once it is locked, so that it is never seen free.
        with (folder / "unlocked").open("wb") as lock:
            with suppress(OSError):  # where there are no locks, nothing is taken for abandoned
                lock_file(lock.fileno())
                Path(lock.name).rename(folder / _LOCK)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def scratch_problem(cause: str) -> str:
    """The message for a failed write to the temporary folder, which may be on another disk."""
    return (
        f"Cannot write to the temporary folder {tempfile.gettempdir()}: {cause}. "
        "Make room, or set TMPDIR to another."
    )


def _remove_abandoned(parent: Path) -> None:
    if sys.platform == "win32":
        return
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            found = folder.lstat()
            # In a shared place, a link or another user's folder is not ours to look into.
            if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid():
                with (folder / _LOCK).open("rb+") as lock:
                    lock_file(lock.fileno())
                shutil.rmtree(folder)


def lock_file(descriptor: int, wait: bool = False) -> None:
    """Lock an open file until it is closed.

    Unless told to `wait`, raises OSError if another opening has the lock, in this process too.
    """
    if sys.platform != "win32":
        import fcntl

        return fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    import msvcrt

    while True:
        try:
            return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            if not wait:
                raise
            time.sleep(0.05)
