"""Adjacency lists: each line is a user followed by their items."""

from __future__ import annotations

import zlib

import numpy as np

from graphcf.core.errors import DataError, NoEventsError
from graphcf.core.processes import Processes
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.report import ReadReport
from graphcf.data.shards import DIFFERENT_DATA, dealt_by_user, own_rows
from graphcf.data.texts import Texts
from graphcf.io.sources.text_files import TextFile

_BLOCK_CHARS = 1 << 22
_LINE_END = -1


def read_adjacency(
    files: list[TextFile], guessed: bool, processes: Processes, ordered: bool = False
) -> Interactions:
    """`guessed` says that the format was told from the first lines, not by the user.

    `ordered` says that a line's items are oldest first.
    """
    users, items, degrees, rows, checksum = [], [], [], 0, 0
    for file in files:
        with file.open() as stream:
            while block := stream.read(_BLOCK_CHARS):
                block += stream.readline()
                tokens, lengths = _numbers(block) or _words(block)
                is_user = np.zeros(len(tokens), dtype=bool)
                is_user[lengths.cumsum() - lengths] = True
                users.append(tokens[is_user])
                items.append(np.ascontiguousarray(tokens[~is_user][own_rows(processes, rows)]))
                degrees.append(lengths - 1)
                rows += len(tokens) - len(lengths)
                if processes.count > 1:
                    checksum = zlib.crc32(block.encode(errors="replace"), checksum)
    processes.require_same(checksum, DIFFERENT_DATA)
    if not rows:
        raise NoEventsError(
            f"{files[0].label} has no interactions: no line has a user and an item."
        )
    user_ids, user_of_line = _factorize(users)
    item_ids, item_indices = _factorize(items)
    if processes.count > 1:
        own = item_ids.decode(np.arange(len(item_ids)))
        item_ids = IdMap.factorize([one for part in processes.gather(own) for one in part])[0]
        item_indices = item_ids.encode(own)[item_indices]
    degree = np.concatenate(degrees)
    if guessed and degree.max() <= 3 and len(user_ids) * len(files) < 0.9 * len(degree):
        raise DataError(
            f"{files[0].label} starts like adjacency lists, but its users come again as in a "
            "table. Say which it is with --format csv, adjacency or baskets."
        )
    report = ReadReport(rows=rows, formats=["adjacency lists"])
    if empty := np.count_nonzero(degree == 0):
        report.note(f"Left out {empty:,} lines with a user and no items.")
    own_up_to = (degree.cumsum() + processes.count - 1 - processes.own) // processes.count
    events = Events(
        np.repeat(user_of_line, np.diff(own_up_to, prepend=0)), item_indices, ordered=ordered
    )
    events = dealt_by_user(processes, events)
    return Interactions.from_events(user_ids, item_ids, events, report=report, processes=processes)


def _numbers(block: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Like `_words` and ten times faster, if every id is a number that prints back unchanged."""
    text = f" {block}\n".encode()
    if text.translate(None, b"0123456789 \t\n"):
        return None
    chars = np.frombuffer(text, dtype=np.uint8)
    zeros = np.flatnonzero(chars == ord("0"))
    if ((chars[zeros - 1] <= ord(" ")) & (chars[zeros + 1] > ord(" "))).any():
        return None
    numbers = np.fromstring(text.replace(b"\n", b" %d " % _LINE_END), dtype=np.int64, sep=" ")
    if numbers.max() >= 10**18:
        return None
    is_end = numbers == _LINE_END
    lengths = np.diff(np.flatnonzero(is_end), prepend=-1) - 1
    return numbers[~is_end], lengths[lengths > 0]


def _words(block: str) -> tuple[np.ndarray, np.ndarray]:
    """All ids in order, and how many are on each line that has any."""
    lines = (line.split() for line in block.split("\n"))
    rows = [row for row in lines if row and row[0] not in ("#", "%", "//")]
    tokens = np.array([token for row in rows for token in row], dtype=object)
    return tokens, np.array(list(map(len, rows)), dtype=np.int64)


def _factorize(blocks: list[np.ndarray]) -> tuple[IdMap, np.ndarray]:
    if all(block.dtype == np.int64 for block in blocks):
        return IdMap.factorize(np.concatenate(blocks), integers=False)
    return IdMap.factorize(Texts.of([str(token) for block in blocks for token in block.tolist()]))
