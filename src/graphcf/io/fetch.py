"""The six standard splits, downloaded from their authors' repositories at fixed commits."""

import hashlib
import os
import warnings
from pathlib import Path
from typing import NamedTuple

from graphcf.core.errors import ConfigError, DataError
from graphcf.core.files import PathLike, atomic_path, make_folder

ORIGIN = "https://raw.githubusercontent.com"
_LIGHTGCN = "gusye1234/LightGCN-PyTorch/947ca2b3b1d2d3545b114145710cb06c4e57b3d2/data"
_ULTRAGCN = "xue-pai/UltraGCN/b220010d62af08bd895963a3d71c7c8e55ee1f56/data"


class Split(NamedTuple):
    """A folder under the origin, and the digests of its two files."""

    folder: str
    train: str
    test: str


SPLITS = {
    "gowalla": Split(
        f"{_LIGHTGCN}/gowalla",
        "git-blob:a27782bd7a1d4d0744148dc0460ea94da74763f2",
        "sha256:099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3",
    ),
    "yelp2018": Split(
        f"{_LIGHTGCN}/yelp2018",
        "sha256:1e9568725a9e833d0ac3bae01c94cd95367f73b3bb6104fd26b5f65ea5054093",
        "sha256:9cd9b37926cd1447a06625ffa7914527573fb097c10cb0bbdb1d1b8ded3742fe",
    ),
    "amazon-book": Split(
        f"{_LIGHTGCN}/amazon-book",
        "git-blob:6ef55159c5f1fd7f6d86eb9ff290d0cc2854ac99",
        "git-blob:09e5da4e0bf46c751c4ba0f4375e414fd13512cd",
    ),
    "ml-1m": Split(
        f"{_ULTRAGCN}/ml-1m",
        "sha256:f088986b22f14f17136f9c4ef6f1269201f83dfb9ce259f1fd4ed46d72a92599",
        "sha256:7ca364f7f9321417b521745833b12719a2feb13253bccece2c04d5afe9fc3e15",
    ),
    "amazon-cds": Split(
        f"{_ULTRAGCN}/amazoncds",
        "sha256:dffb4e0cb45813f752ebe4c201a6c35aeb2755289b39b89bc1c148df8afcbd0c",
        "sha256:5ad687ad2d00d7b3da4b366736aa606a63b3df5a53502ffc860f40990d7d6c36",
    ),
    "amazon-electronics": Split(
        f"{_ULTRAGCN}/electronics",
        "sha256:36162d78d851dd566c41380434b33785564761bc9e3bf869a523bb8bdde46cdd",
        "sha256:3484521a88bb32dccf5f09839446b3adbb21796bb075cf6eba37be411eadf0a6",
    ),
}


def fetch(name: str, cache: PathLike | None = None, mirror: str | None = None) -> Path:
    """Return a folder with the split's verified train.txt and test.txt, downloading what it lacks.

    `cache` defaults to $GRAPHCF_CACHE, then the user's cache folder. `mirror` defaults to
    $GRAPHCF_MIRROR, and stands in for https://raw.githubusercontent.com.
    """
    import pooch  # slow to import, and the command's help only needs the names

    if name not in SPLITS:
        raise ConfigError(f"There is no dataset {name!r}. Choose one of: {', '.join(SPLITS)}.")
    split = SPLITS[name]
    origin = (mirror or os.environ.get("GRAPHCF_MIRROR") or ORIGIN).rstrip("/")
    root = cache or os.environ.get("GRAPHCF_CACHE") or pooch.os_cache("graphcf")
    folder = Path(root).expanduser() / name
    make_folder(folder)
    for file, digest in (("train.txt", split.train), ("test.txt", split.test)):
        if not ((folder / file).is_file() and _has_digest(folder / file, digest)):
            _download(f"{origin}/{split.folder}/{file}", folder / file, digest)
    return folder


def _download(url: str, path: Path, digest: str) -> None:
    import pooch

    # requests before 2.33 warns of a chardet that is newer than itself.
    with warnings.catch_warnings(action="ignore"):
        import requests

    # pooch's own registry cannot check git blob hashes, so only its downloader is used.
    with atomic_path(path) as temporary:
        try:
            pooch.HTTPDownloader(chunk_size=1 << 16)(url, temporary, None)
        except requests.RequestException as error:
            # The library's own message would repeat a mirror's password.
            response = error.response
            cause = type(error).__name__ if response is None else f"HTTP {response.status_code}"
            raise DataError(
                f"Cannot download {_without_login(url)} ({cause}). Check the connection, give a "
                f"mirror, or put the file at {path} yourself."
            ) from None
        if not _has_digest(temporary, digest):
            raise DataError(
                f"{_without_login(url)} is not the published file, whose digest is {digest}. "
                "It was not kept. Try again, or give another mirror."
            )


def _has_digest(path: Path, digest: str) -> bool:
    algorithm, expected = digest.split(":")
    prefix = b""
    if algorithm == "git-blob":
        algorithm, prefix = "sha1", b"blob %d\0" % path.stat().st_size
    start = hashlib.new(algorithm, prefix)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest() == expected


def _without_login(url: str) -> str:
    return url.rpartition("@")[2]
