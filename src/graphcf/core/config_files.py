"""Reading and writing settings as TOML."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphcf.core.errors import ConfigError
from graphcf.core.files import PathLike, atomic_path

MAX_CONFIG_BYTES = 1 << 20


def read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise ValueError(f"it is over {MAX_CONFIG_BYTES:,} bytes")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{path} is not TOML in UTF-8: {error}. "
            'Write one setting a line, such as dim = 64 or objective = "bpr".'
        ) from error


def write_config(path: PathLike, model: str, settings: Mapping[str, Any], note: str) -> None:
    """A file that `train --config` takes. `note` is one line of comment at its top."""
    import tomli_w

    with atomic_path(path) as temporary:
        text = tomli_w.dumps({"model": model, **settings})
        temporary.write_text(f"# {note}\n{text}", encoding="utf-8")
