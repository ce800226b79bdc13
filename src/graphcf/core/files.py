"""Writing files so that a failure never costs the user what was there before."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphcf.core.errors import OutputError
from graphcf.core.scratch import NO_ROOM, scratch_folder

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
    _try_writing(target, path)


def check_folder(folder: PathLike, names: Iterable[str], inputs: Collection[PathLike] = ()) -> None:
    """`check_output` for files in a folder, which need not exist yet and is not made."""
    path = Path(folder).absolute()
    missing = [each for each in (path, *path.parents) if not os.path.lexists(each)]
    if missing and missing[-1].parent.is_dir():
        _try_writing(missing[-1], folder)
    elif missing or not path.is_dir():
        blocker = missing[-1].parent if missing else folder
        raise OutputError(f"Cannot write into {folder}: {blocker} is not a folder. Choose another.")
    else:
        for name in names:
            check_output(Path(folder, name), inputs)


def make_folder(folder: PathLike) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from error


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` only if the block succeeds.

    A replaced file keeps its permissions, and a new one follows the umask. An OSError in the
    block becomes an OutputError that names `path`.
    """
    target = _target(path)
    with _file_beside(target, path) as temporary:
        # Taken first: some writers replace the temporary file with a private one of their own.
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        temporary.chmod(mode | stat.S_IWUSR)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    _sync_folder(target.parent)


def _target(path: PathLike) -> Path:
    """The file that a write to `path` replaces: a link is followed, not overwritten."""
    given = Path(path)
    try:
        mode = given.stat().st_mode  # `exists` hides every error since Python 3.14
    except (FileNotFoundError, NotADirectoryError):
        return Path(os.path.realpath(given))
    except OSError as error:
        raise _unwritable(path, error) from error
    except ValueError as error:
        raise OutputError(f"The output {path!r} is not a file name: {error}.") from error
    if stat.S_ISDIR(mode):
        raise OutputError(f"The output {path} is a folder. Give a file name.")
    if not stat.S_ISREG(mode):
        raise OutputError(f"The output {path} is a device or a pipe. Give an ordinary file.")
    if not os.access(given, os.W_OK):
        raise OutputError(f"The output {path} is read-only. Choose another name.")
    return Path(os.path.realpath(given))


@contextmanager
def _file_beside(target: Path, shown: PathLike) -> Iterator[Path]:
    if not os.path.isdir(target.parent):  # noqa: PTH112 (Path.is_dir may raise)
        raise OutputError(
            f"Cannot write {shown}: the folder {target.parent} does not exist. Create it first."
        )
    try:
        # A folder of its own also takes in the temporary files that a writer makes beside it.
        with scratch_folder(target.parent) as folder:
            # The name ends like the target's, for writers that pick a format by extension.
            temporary = folder / f"new-{target.name[-48:]}"
            temporary.touch()
            try:
                yield temporary
            except OutputError as error:  # from a writer that knows only the temporary name
                raise OutputError(str(error).replace(str(temporary), str(shown))) from error
    except OSError as error:
        raise _unwritable(shown, error) from error


def _try_writing(target: Path, shown: PathLike) -> None:
    with _file_beside(target, shown) as temporary:
        temporary.write_bytes(b"\0")  # a full disk still has room for an empty file


def _unwritable(path: PathLike, error: OSError) -> OutputError:
    fix = "Make room, or choose" if error.errno in NO_ROOM else "Choose"
    return OutputError(f"Cannot write {path}: {error.strerror or error}. {fix} another place.")


def _sync_folder(folder: Path) -> None:
    """Make the rename survive a power cut, where the system can sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
