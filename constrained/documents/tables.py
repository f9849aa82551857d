"""Reading the rows of a CSV or JSON Lines file, as spreadsheets and people really save them."""

from __future__ import annotations

import csv
import reprlib
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ..files import open_text, read_json_lines
from .errors import InputError

MAX_CHARACTERS = 2_000_000
"""The most characters in one text, whether it is a cell or a file."""
CSV_SUFFIXES = (".csv", ".tsv")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_LINES_BEFORE_HEADER = 30


class TableRow(NamedTuple):
    """One row that is not empty. If it cannot be read, `problem` says why."""

    line: int
    cells: dict[str, Any]
    """The cells by the `column_key` of their columns."""
    problem: str | None = None
    separator: str = ","


def column_key(name: str) -> str:
    """Returns a column's name without the differences that people do not see as such."""
    return " ".join(name.lstrip("\ufeff").casefold().replace("_", " ").split())


def read_rows(path: Path, wanted: Sequence[str], *, is_csv: bool) -> Iterator[TableRow]:
    """Yields the rows of a table, one at a time.

    The header of a CSV file is the first row that names a column in `wanted`. Whatever is above it
    is a title. If `wanted` starts with `text`, the only column of a table counts as that one.
    """
    try:
        yield from _csv_rows(path, wanted) if is_csv else _json_rows(path)
    except OSError as cause:
        raise InputError(f"cannot read {path}: {cause.strerror}") from cause
    except UnicodeError as cause:
        raise InputError(f"{path} is not UTF-8; save it as UTF-8") from cause


def _json_rows(path: Path) -> Iterator[TableRow]:
    for line, value in read_json_lines(path):
        if isinstance(value, str):
            yield TableRow(line, {}, value)
        else:
            yield TableRow(line, {column_key(name): cell for name, cell in value.items()})


def _csv_rows(path: Path, wanted: Sequence[str]) -> Iterator[TableRow]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_CHARACTERS))
    with open_text(path) as file:
        top = list(islice(file, _LINES_BEFORE_HEADER))
        skipped, separator, names = _find_header(path, top, wanted)
        keys = list(map(column_key, names))
        if twice := next((key for key in keys if key and keys.count(key) > 1), None):
            raise InputError(f"{path} has more than one column named {twice!r}; rename one")
        lines = chain(top[skipped:], file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            line = skipped + reader.line_num + 1
            try:
                cells = [cell.strip() for cell in next(reader)]
            except StopIteration:
                return
            except csv.Error as error:
                yield TableRow(line, {}, _explain(error, skipped + reader.line_num))
                continue
            # Files that were joined end to end repeat their header.
            if any(cells) and list(map(column_key, cells)) != keys:
                yield _row(line, keys, cells, separator)


def _row(line: int, keys: Sequence[str], cells: Sequence[str], separator: str) -> TableRow:
    if any(cells[len(keys) :]):
        advice = f"put a text that holds {separator!r} in quotation marks"
        return TableRow(line, {}, f"it has more cells than the header; {advice}")
    try:
        "".join(cells).encode()
    except UnicodeEncodeError:
        return TableRow(line, {}, 'it is not UTF-8; save the file as "CSV UTF-8"')
    named = {key: cell for key, cell in zip_longest(keys, cells, fillvalue="") if key}
    return TableRow(line, named, separator=separator)


def _explain(error: csv.Error, last_line: int) -> str:
    if "field limit" in str(error):
        return f"a cell has more than the limit of {MAX_CHARACTERS:,} characters"
    return f"a cell's quotation marks do not match up, as far as line {last_line} ({error})"


def _find_header(
    path: Path, top: Sequence[str], wanted: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Returns the line number of the header, the separator and the names of the columns."""
    keys = set(map(column_key, wanted))
    rows = [
        (number, separator, _cells(line, separator))
        for number, line in enumerate(top, 1)
        if line.strip(f'{_SEPARATORS}" \n') and not line.lower().startswith("sep=")
        for separator in _SEPARATORS
    ]
    if not rows:
        raise InputError(f"{path} is empty")
    if headers := [row for row in rows if keys & set(map(column_key, row[2]))]:
        number, separator, names = max(headers, key=lambda row: (-row[0], len(row[2])))
        # A table of one column need not quote the commas in it.
        return number, separator if len(names) > 1 else _NO_SEPARATOR, names
    first = [row for row in rows if row[0] == rows[0][0]]
    is_single = all(len(row[2]) == 1 for row in first) and not _has_columns(rows)
    if wanted[0] == "text" and is_single:
        number, _, (name,) = first[0]
        warnings.warn(f"{path}: reading the column {name!r}, as it is the only one", stacklevel=1)
        return number, _NO_SEPARATOR, ["text"]
    names = max(rows[: 4 * len(_SEPARATORS)], key=lambda row: sum(map(bool, row[2])))[2]
    raise InputError(
        f"{path} has no column named {wanted[0]!r}; name the one with the texts by --column. "
        f"Its header seems to be {', '.join(reprlib.repr(name) for name in names[:20] if name)}"
    )


def _has_columns(rows: Sequence[tuple[int, str, list[str]]]) -> bool:
    """Says whether one separator divides most lines, so that a lone first cell is a title."""
    lines = len(rows) // len(_SEPARATORS)
    divided = [separator for _, separator, cells in rows if len(cells) > 1]
    return any(2 * divided.count(separator) > lines for separator in _SEPARATORS)


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]
