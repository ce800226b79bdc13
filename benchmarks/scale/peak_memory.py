"""Run a graphcf command, and print the process's peak resident gigabytes."""

import re
from pathlib import Path

from graphcf.cli.main import main


def peak_gigabytes(process: int | str = "self") -> float:
    """Linux's own figure, which unlike `getrusage`'s does not start from the parent's."""
    status = Path(f"/proc/{process}/status").read_text()
    return round(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e9, 3)


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


if __name__ == "__main__":
    main(standalone_mode=False)
    print(f"{peak_gigabytes()} ", end="")
