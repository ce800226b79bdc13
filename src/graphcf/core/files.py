"""Writing files so that a failure never costs the user what was there before."""

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from graphcf.core.errors import OutputError
from graphcf.core.scratch import NO_ROOM, lock_file, scratch_folder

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


def shared_mode(paths: Iterable[PathLike]) -> int:
    """The widest permissions that show a new file to nobody who may not read all of `paths`."""
    mode = 0o777
    for path in paths:
        with suppress(OSError, ValueError):  # not a local file
            found = Path(path).stat()
            if stat.S_ISREG(found.st_mode):
                mode &= _readers(found.st_mode, found.st_gid)
    return mode


@contextmanager
def atomic_path(path: PathLike, at_most: int | None = None) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` only if the block succeeds.

    A replaced file keeps its permissions. A new one follows the umask and `at_most`, which comes
    from `shared_mode`. An OSError in the block becomes an OutputError that names `path`.
    """
    target = _target(path)
    with _file_beside(target, path) as temporary:
        # Taken first: some writers replace the temporary file with a private one of their own.
        like = (target if (replaces := target.exists()) else temporary).stat()
        mode = stat.S_IMODE(like.st_mode)
        if at_most is not None and not replaces:
            mode &= _readers(at_most, like.st_gid)
        _set_permissions(temporary, mode | stat.S_IWUSR, like.st_gid)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        _set_permissions(temporary, mode, like.st_gid)
        temporary.replace(target)
    _sync_folder(target.parent)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Wait until no other process or thread is in such a block for `path`. Not re-entrant.

    The lock is on a hidden file beside `path`, since `path` itself gets replaced. The system frees
    it if the process is killed.
    """
    target = _target(path)
    _require_folder(target, path)
    marker = target.with_name(f".{target.name[-48:]}.lock")
    try:
        while (descriptor := _take(marker)) is None:
            pass
    except OSError as error:
        raise _unwritable(path, error) from error
    # Windows deletes no open file. Elsewhere it must go first, or it may be another's by then.
    steps: list[Callable[[], None]] = [marker.unlink, partial(os.close, descriptor)]
    try:
        yield
    finally:
        for step in reversed(steps) if sys.platform == "win32" else steps:
            with suppress(OSError):
                step()


def _take(marker: Path) -> int | None:
    """The locked file's descriptor, or None if its last holder deleted it meanwhile."""
    # NFS locks only what is open for writing, but another user's file may not allow that.
    foreign = marker.exists() and not os.access(marker, os.W_OK)
    flags = os.O_CREAT | (os.O_RDONLY if foreign else os.O_RDWR) | getattr(os, "O_NOFOLLOW", 0)
    with ExitStack() as cleanup:
        cleanup.callback(os.close, descriptor := os.open(marker, flags, 0o666))
        with suppress(OSError):  # a file system without locks
            lock_file(descriptor, wait=True)
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), marker.stat()):
                cleanup.pop_all()
                return descriptor
    return None


def _readers(mode: int, group: int) -> int:
    """A mask for those whom `mode` lets read. A group counts only if it is the process's own."""
    if not hasattr(os, "getegid") or mode & 0o044 == 0o044:
        return 0o777
    return 0o770 if mode & stat.S_IRGRP and group == os.getegid() else 0o700


def _set_permissions(file: Path, mode: int, group: int) -> None:
    """Set permissions if possible: CIFS and S3 mounts refuse, and have one mode for all."""
    if file.stat().st_gid != group:
        try:
            os.chown(file, -1, group)
        except OSError:
            mode &= _readers(mode, -1)  # the group's bits would be for other people
    with suppress(OSError):
        file.chmod(mode)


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


def _require_folder(target: Path, shown: PathLike) -> None:
    if not os.path.isdir(target.parent):  # noqa: PTH112 (Path.is_dir may raise)
        raise OutputError(
            f"Cannot write {shown}: the folder {target.parent} does not exist. Create it first."
        )


@contextmanager
def _file_beside(target: Path, shown: PathLike) -> Iterator[Path]:
    _require_folder(target, shown)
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
