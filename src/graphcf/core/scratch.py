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
                _lock(lock.fileno())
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
                    _lock(lock.fileno())
                shutil.rmtree(folder)


def _lock(descriptor: int) -> None:
    """Raises OSError if another opening of the file has the lock, in this process too."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
