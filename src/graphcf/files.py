"""Writing files so that a failure never costs the user what was there before."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphcf.errors import OutputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse an output that cannot be written, or is also an input, before any work is done."""
    target = _target(path)
    for source in inputs:
        # samefile sees through links and other spellings; a missing file is not the same file.
        with suppress(OSError, ValueError):
            if target.samefile(source):
                raise OutputError(
                    f"The output {path} is also an input and would be lost. Choose another name."
                )
    _create_beside(target, path).unlink()


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` only if the block succeeds.

    A replaced file keeps its permissions, and a new one follows the umask.
    """
    target = _target(path)
    temporary = _create_beside(target, path)
    try:
        # Taken first: some writers replace the temporary file with a private one of their own.
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        temporary.chmod(mode | stat.S_IWUSR)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _target(path: PathLike) -> Path:
    """The file that a write to `path` replaces: a link is followed, not overwritten."""
    given = Path(path)
    try:
        if given.is_dir():
            raise OutputError(f"The output {path} is a folder. Give a file name.")
        if given.exists() and not given.is_file():
            raise OutputError(f"The output {path} is a device or a pipe. Give an ordinary file.")
        if given.exists() and not os.access(given, os.W_OK):
            raise OutputError(f"The output {path} is read-only. Choose another name.")
    except OSError as error:
        raise _unwritable(path, error) from error
    return Path(os.path.realpath(given))


def _create_beside(target: Path, shown: PathLike) -> Path:
    # The name ends like the target's, for writers that pick a format by extension.
    temporary = target.with_name(f".tmp-{secrets.token_hex(6)}-{target.name[-48:]}")
    try:
        temporary.touch(exist_ok=False)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise OutputError(
            f"Cannot write {shown}: the folder {target.parent} does not exist. Create it first."
        ) from error
    except OSError as error:
        raise _unwritable(shown, error) from error
    return temporary


def _unwritable(path: PathLike, error: OSError) -> OutputError:
    return OutputError(f"Cannot write {path}: {error.strerror}. Choose another place.")


def _sync_folder(folder: Path) -> None:
    """Make the rename survive a power cut, where the system can sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
