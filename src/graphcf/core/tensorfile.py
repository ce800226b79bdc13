"""The container of models and checkpoints: safetensors with a version and checksums."""

import json
import math
import mmap
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file
from zlib_ng.zlib_ng import crc32  # zlib's own is a sixth as fast, and would be most of a load

from graphcf.core.errors import ModelFileError, OutputError
from graphcf.core.files import PathLike, atomic_path

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 100_000_000  # the limit of safetensors itself

# One metadata key: safetensors writes several in a random order, and equal models should give
# equal files.
_KEY = "graphcf"
_LENGTH_BYTES = 8
_DTYPES = {"BOOL": "?"} | {
    f"{letter}{8 * size}": f"<{letter.lower()}{size}"
    for letter, sizes in {"F": (2, 4, 8), "I": (1, 2, 4, 8), "U": (1, 2, 4, 8)}.items()
    for size in sizes
}
_FIX = "Restore it from a copy, or train again."


def write_tensors(
    path: PathLike,
    kind: str,
    tensors: Mapping[str, np.ndarray],
    meta: Mapping[str, Any],
    at_most: int | None = None,
) -> None:
    """Write arrays and JSON-able `meta` atomically. Equal arrays are stored once.

    `at_most` bounds the permissions of a new file.
    """
    stored: dict[str, np.ndarray] = {}
    checksums: dict[str, int] = {}
    aliases: dict[str, str] = {}
    first_with: dict[int, str] = {}
    for name, tensor in sorted(tensors.items()):
        array = np.asarray(tensor, dtype=tensor.dtype.newbyteorder("<"), order="C")
        checksum = _array_checksum(array)
        twin = first_with.setdefault(checksum, name)
        if twin != name and np.array_equal(stored[twin], array):
            aliases[name] = twin
        else:
            stored[name], checksums[name] = array, checksum
    body = {"kind": kind, "meta": meta, "checksums": checksums, "aliases": aliases}
    manifest = {"format": FORMAT_VERSION, "checksum": _json_checksum(body), "body": body}
    with atomic_path(path, at_most=at_most) as temporary:
        try:
            save_file(stored, temporary, metadata={_KEY: json.dumps(manifest)})
        except SafetensorError as error:
            raise OutputError(f"Cannot write {path}: {error}") from error


def read_tensors(path: PathLike, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return verified, read-only arrays over one memory map of the file, and its `meta`."""
    # safetensors' own NumPy reader copies each array; mapping lets processes share one model.
    try:
        mapped = _map(path, kind)
        header, data = _split(mapped, path, kind)
        body = _manifest_body(header, path, kind)
        tensors = _verified_arrays(header, data, body["checksums"], path)
        tensors |= {name: tensors[twin] for name, twin in body["aliases"].items()}
        return tensors, dict(body["meta"])
    except ModelFileError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path, "its header cannot be read") from error


def header_checksum(path: PathLike, kind: str) -> int:
    """A number that tells files apart, because the header has a checksum of each array."""
    return _json_checksum(_split(_map(path, kind), path, kind)[0])


def join_groups(groups: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Groups of arrays as one mapping, with names such as "group/array"."""
    return {
        f"{group}/{name}": array
        for group, arrays in groups.items()
        for name, array in arrays.items()
    }


def pick_group(tensors: Mapping[str, np.ndarray], group: str) -> dict[str, np.ndarray]:
    """One of the groups that `join_groups` joined; empty if there is none."""
    prefix = f"{group}/"
    return {
        name.removeprefix(prefix): array
        for name, array in tensors.items()
        if name.startswith(prefix)
    }


def check_array(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    """Raise ValueError unless the array has that shape and only finite values."""
    if array.shape != shape:
        raise ValueError(f"the {name} have shape {array.shape}, where {shape} is needed")
    # One quick pass settles it, unless the sum of finite numbers has overflowed.
    if not (np.isfinite(np.einsum("i->", array.ravel())) or np.isfinite(array).all()):
        raise ValueError(f"the {name} are not all finite")


def damaged(path: PathLike, cause: str) -> ModelFileError:
    """The error for one of our files that no longer holds what was written."""
    return ModelFileError(f"{path} is damaged: {cause}. {_FIX}")


def _map(path: PathLike, kind: str) -> mmap.mmap | bytes:
    file = Path(path)
    try:
        if file.exists() and not file.is_file():  # opening a pipe would wait for ever
            raise _foreign(path, kind)
        if file.stat().st_size == 0:
            raise ModelFileError(f"{path} is empty, so it is not a graphcf {kind}. {_FIX}")
        with file.open("rb") as opened:
            if sys.platform == "win32":  # where a mapped file can be neither replaced nor deleted
                return opened.read()
            return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise ModelFileError(f"Cannot open the {kind} {path}: {error.strerror}.") from error


def _split(
    mapped: mmap.mmap | bytes, path: PathLike, kind: str
) -> tuple[dict[str, Any], memoryview]:
    """The JSON header of a safetensors file, and the bytes after it."""
    length = int.from_bytes(mapped[:_LENGTH_BYTES], "little")
    if length > MAX_HEADER_BYTES or mapped[_LENGTH_BYTES : _LENGTH_BYTES + 1] != b"{":
        raise _foreign(path, kind)
    end = _LENGTH_BYTES + length
    if end > len(mapped):
        raise damaged(path, "it is truncated")
    return json.loads(mapped[_LENGTH_BYTES:end]), memoryview(mapped)[end:]


def _manifest_body(header: dict[str, Any], path: PathLike, kind: str) -> dict[str, Any]:
    text = (header.get("__metadata__") or {}).get(_KEY)
    if text is None:
        raise _foreign(path, kind)
    manifest = json.loads(text)
    # The version comes first, because a newer format may change everything else.
    if manifest["format"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {manifest['format']}, newer than this graphcf reads "
            f"({FORMAT_VERSION}). Upgrade graphcf."
        )
    body: dict[str, Any] = manifest["body"]
    if manifest["format"] < 1 or manifest["checksum"] != _json_checksum(body):
        raise damaged(path, "its header fails its checksum")
    if body["kind"] != kind:
        raise ModelFileError(f"{path} is a graphcf {body['kind']}, not a {kind}. Give the {kind}.")
    return body


def _verified_arrays(
    header: dict[str, Any], data: memoryview, checksums: dict[str, int], path: PathLike
) -> dict[str, np.ndarray]:
    needed = max((header[name]["data_offsets"][1] for name in checksums), default=0)
    if needed > len(data):
        raise damaged(path, f"it is truncated, by {needed - len(data):,} bytes")
    if needed < len(data):
        raise damaged(path, f"it has {len(data) - needed:,} bytes too many")
    tensors = {}
    position = 0
    for name in sorted(checksums, key=lambda name: header[name]["data_offsets"]):
        entry = header[name]
        start, stop = entry["data_offsets"]
        dtype = np.dtype(_DTYPES[entry["dtype"]])
        if start != position or stop - start != math.prod(entry["shape"]) * dtype.itemsize:
            raise damaged(path, f"the array {name!r} is not where its header says")
        array = np.frombuffer(data[start:stop], dtype).reshape(entry["shape"])
        if _array_checksum(array) != checksums[name]:
            raise damaged(path, f"the array {name!r} fails its checksum")
        tensors[name], position = array, stop
    return tensors


def _foreign(path: PathLike, kind: str) -> ModelFileError:
    return ModelFileError(f"{path} is not a graphcf {kind}. Give a file from `graphcf train`.")


def _array_checksum(array: np.ndarray) -> int:
    """CRC-32 of the type, the shape and the bytes."""
    return crc32(array.data, crc32(f"{array.dtype.str}{list(array.shape)}".encode()))


def _json_checksum(value: object) -> int:
    return crc32(json.dumps(value).encode())
