"""Cells that hold more than one value: records, lists, and either of them written as text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphcf.core.errors import DataError
from graphcf.io.columns.roles import IDS, mostly, named_like, plain
from graphcf.io.tables import (
    Table,
    derived_table,
    file_list,
    identifier,
    literal,
    reading_errors,
    typed_table,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# What describes an item, and so is neither its id nor its name.
ATTRIBUTE = re.compile(
    "(?i)genre|categor|brand|tags?$|label|keyword|type|class|kind|group|colou?r|size|cuisine|country"
    "|city|language|department|aisle|status|stock|availab|price|date|year|author|director|actor|url"
    "|image|gender|address"
)
_MOST_FIELDS = 1000  # an object with more keys is a lookup table, not a record
_PLURAL = re.compile(r"((?<![su])(?<!new)(?<!serie)s|skus|list|seq|sequence|history|basket|cart)$")
_CODE = re.compile(r"[\w.:/-]*\d[\w.:/-]*")
_GROUPED_DIGITS = re.compile(r"\d{1,3}([, ]\d{3}){0,3}|\d+,0+")
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*\'"""
_BRACKETED = re.compile(r"(?s)\[.*\]|\{[^:]*\}|\(.*,.*\)")


def json_table(connection: DuckDBPyConnection, path: Path, label: str) -> Table:
    """Every value is read as text: detected types would respell ids that look like dates."""
    # DuckDB holds twice this limit for each thread, so only a lone object gets the file's size.
    with path.open("rb") as stream:
        start = [stream.readline(1 << 24).strip() for _ in range(2)]
    is_lone = start[0].startswith(b"{") and not start[1].startswith(b"{")
    limit = min(max(1 << 24, is_lone * path.stat().st_size + 1), 1 << 31)
    source = f"{file_list([path])}, hive_partitioning = false, maximum_object_size = {limit}"
    if is_lone and _is_keyed_by_user(path):
        lists = "records = false, columns = {lists: 'MAP(VARCHAR, VARCHAR[])'}"
        pairs = 'unnest(map_keys(lists)) AS "user", unnest(map_values(lists)) AS items'
        sql = f"(SELECT {pairs} FROM read_json({source}, {lists}))"
        return typed_table(connection, sql, label, "JSON")
    detect = f"FROM read_json({source}, sample_size = -1, field_appearance_threshold = 0"
    try:
        with reading_errors(label):
            found = connection.sql(f"{detect}, map_inference_threshold = {_MOST_FIELDS})")
    except DataError:  # records whose keys differ only in case stay text
        with reading_errors(label):
            found = connection.sql(f"{detect}, maximum_depth = 1)")
    types = ", ".join(
        f"{identifier(name)}: {literal(_text_type(kind))}"
        for name, kind in zip(found.columns, found.types, strict=True)
    )
    return typed_table(connection, f"read_json({source}, columns = {{{types}}})", label, "JSON")


def _is_keyed_by_user(path: Path) -> bool:
    """Whether an object is like {"u1": [3, 7], "u2": [5]}, and not a list for each column."""
    with path.open(encoding="utf-8") as stream:
        start = stream.read(1 << 20)
    entry = re.compile(rf"\s*[{{,]\s*({_QUOTED})\s*:\s*\[((?:{_QUOTED}|[^\[\]{{}}\"'])*+)\]")
    keys: list[str] = []
    at = 0
    while len(keys) < 50 and (found := entry.match(start, at)):
        keys.append(found[1])
        at = found.end()
    return len(keys) > 2 and not any(named_like(role, keys) for role in IDS)


def _text_type(kind: Any) -> str:
    if kind.id == "struct":
        fields = (f"{identifier(name)} {_text_type(child)}" for name, child in kind.children)
        return f"STRUCT({', '.join(fields)})"
    return f"{_text_type(kind.children[0][1])}[]" if kind.id == "list" else "VARCHAR"


def flatten(connection: DuckDBPyConnection, table: Table) -> Table:
    """A column for each field of a record, such as `events.aid`. Lists stay lists."""
    if not any("STRUCT(" in kind for kind in table.types):
        return table
    with reading_errors(table.label):
        types = connection.sql(f"FROM {table.sql}").types
    columns = [
        field for n, kind in enumerate(types) for field in _fields(table.name(n), f"c{n}", kind)
    ]
    return derived_table(connection, table, columns)


def _fields(name: str, cell: str, kind: Any) -> Iterator[tuple[str, str]]:
    if kind.id == "struct":
        for place, (key, child) in enumerate(kind.children, start=1):
            yield from _fields(f"{name}.{key}", f"struct_extract_at({cell}, {place})", child)
    elif kind.id in ("list", "array") and "STRUCT(" in str(kind):
        entry = f"entry{len(str(kind))}"  # differs from that of any list inside
        for field, sql in _fields(name, entry, kind.children[0][1]):
            yield field, f"list_transform({cell}, lambda {entry}: {sql})"
    else:
        yield name, cell


def parse_records(connection: DuckDBPyConnection, table: Table) -> Table:
    """`flatten` for maps, and for the JSON text that a database's export has in one column."""
    texts = {
        column: f"to_json(c{column})" if "MAP(" in kind else f"c{column}"
        for column, kind in enumerate(table.types)
        if "MAP(" in kind or mostly(re.compile(r'(\[\s*)?\{\s*"').match, _filled(table, column))
    }
    if not texts:
        return table
    table = table.tolerant()
    columns = table.columns()
    for column, text in texts.items():
        valid = f"CASE WHEN json_valid({text}) THEN {text}::JSON END"
        with suppress(DataError), reading_errors(table.label):  # it then stays text
            found = connection.sql(f"SELECT json_group_structure({valid}) FROM {table.sql}")
            structure = _text_structure(json.loads(found.fetchall()[0][0] or "null"))
            if (spelled := json.dumps(structure)).count("VARCHAR") <= _MOST_FIELDS:
                parsed = f"from_json({valid}, {literal(spelled)})"
                connection.sql(f"SELECT {parsed} FROM {table.sql}")
                columns[column] = table.name(column), parsed
    return flatten(connection, derived_table(connection, table, columns))


def _filled(table: Table, column: int) -> list[str]:
    return [value for value in table.values(column) if value not in ("[]", "{}")]


def _text_structure(structure: Any) -> Any:
    if isinstance(structure, dict) and structure:
        return {key: _text_structure(child) for key, child in structure.items()}
    return [_text_structure(structure[0])] if isinstance(structure, list) else "VARCHAR"


def is_plural(name: str) -> bool:
    """Whether a column is named like a list: `product_ids`, `history` or RecBole's `:token_seq`."""
    return name.endswith("_seq") or _PLURAL.search(plain(name)) is not None


def bracketed_sql(table: Table, column: int) -> str | None:
    """The column as a list, if it is written like one in JSON, Python, NumPy or PostgreSQL."""
    values = table.values(column)
    lists = [value for value in values if _BRACKETED.fullmatch(value)]
    # Brackets alone are no proof: "[REC]" is a film, and some ids are GUIDs in braces.
    is_quoted = any(re.fullmatch(rf"\[\s*({_QUOTED})(.*['\"])?\s*\]", value) for value in lists)
    is_list = re.compile(r"[,'\"]|^.[\d\s]*.$").search
    if not is_quoted and not (len(lists) >= 0.9 * len(values) and any(map(is_list, lists))):
        return None
    # NumPy leaves out the commas.
    ends = "," if any("," in re.sub(_QUOTED, "", value) for value in lists) else r",\s"
    entry = rf"{_QUOTED}|[^\[\]{{}}(),\s][^\[\]{{}}(){ends}]*"
    unquoted = (
        """CASE WHEN x[1] = '"' AND json_valid(x) THEN (x ->> '$') """
        r"""WHEN x[1] IN ('"', '''') THEN regexp_replace(x[2:-2], '\\(.)', '\1', 'g') """
        "WHEN trim(x) NOT IN ('null', 'NULL', 'None', 'nan') THEN trim(x) END"
    )
    cell = f"trim(c{column})"
    entries = f"list_transform(regexp_extract_all({cell}, {literal(entry)}), lambda x: {unquoted})"
    bracketed = f"regexp_full_match({cell}, {literal(_BRACKETED.pattern)})"
    return f"CASE WHEN {bracketed} THEN {entries} ELSE [{cell}] END"


def split_sql(column: int, separator: str) -> str:
    parts = f"string_split(c{column}, {literal(separator)})"
    return f"list_filter({parts}, lambda x: trim(x) <> '')"


def list_separator(values: list[str], plural: bool, one_row_each: bool) -> str | None:
    """What separates the entries of `values`, or None if each is one name, such as "Mug, large".

    The parts of a name keep their places, whereas what comes later in one list comes first in
    another. `plural` says that the column is named like a list, and `one_row_each` that no user
    has a second row, so that without lists nobody would have a second item.
    """
    if not plural and all(map(_GROUPED_DIGITS.fullmatch, values)):
        return None
    text = "".join(values)
    for separator in filter(text.__contains__, "|;, "):
        lists = [list(filter(None, map(str.strip, value.split(separator)))) for value in values]
        first = {entries[0] for entries in lists if entries}
        later = [entry for entries in lists for entry in entries[1:]]
        if not later:
            continue
        recurring = sum(entry in first for entry in later) / len(later)
        common = sum(len(entries) > 1 for entries in lists) >= 0.3 * len(lists)
        lengths, codes = len(set(map(len, lists))), _are_codes(first, later)
        if separator == " ":  # most names have spaces
            if codes:
                found = plural or (one_row_each and (lengths > 2 or recurring >= 0.5))
            else:
                found = plural and one_row_each and recurring >= 0.5
        elif plural:
            found = codes or recurring >= 0.2 or (common and (one_row_each or separator != ","))
        else:  # keys such as store|item have a fixed number of parts
            free = lengths > 1 or one_row_each
            found = (codes and lengths > 2) or (free and recurring >= 0.5 and (codes or common))
        if found:
            return separator
    return None


def _are_codes(first: set[str], later: list[str]) -> bool:
    """Whether all entries are ids of one kind, by their lengths or their patterns of digits."""
    forms = {form for entry in first for form in (len(entry), re.sub(r"\d+", "0", entry))}
    alike = sum(
        bool(_CODE.fullmatch(entry))
        and (len(entry) in forms or re.sub(r"\d+", "0", entry) in forms)
        for entry in later
    )
    return alike >= 0.9 * len(later) and mostly(_CODE.fullmatch, list(first))
