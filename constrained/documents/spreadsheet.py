"""Writing records as a CSV file that opens rightly in a spreadsheet."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..files import replacing
from .records import Record, shown, value_at
from .task import Task

LABEL_SEPARATOR = ";"

_FORMULA = r"(?!-[0-9]+(?:\.[0-9]+)?\Z)'*(?:\s*[=+\-@]|[\t\r])"


def write_csv(path: Path, records: Iterable[Record], task: Task) -> None:
    """Writes a row for each record: `_input`, a cell for each field, and `_doubts`."""
    # Without a BOM, Excel reads the file in the local code page.
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, ["_input", *task.columns, "_doubts"]))
        for record in records:
            values = [value_at(record["answer"], path) for path, _ in task.columns.values()]
            if task.multiple:
                values = [f"{LABEL_SEPARATOR} ".join(record["answer"] or ())]
            writer.writerow(map(_cell, [record["input"], *values, describe_doubts(record)]))


def describe_doubts(record: Record) -> str:
    """Returns a record's error and doubts as one line, such as `total: unsure (31%)`."""
    notes = [f"error: {record['error']['message']}"] if record["error"] else []
    for doubt in record["doubts"]:
        note = ": ".join(filter(None, (doubt["field"], doubt["reason"])))
        notes.append(f"{note} ({doubt['detail']})" if doubt["detail"] else note)
    return "; ".join(notes)


def unguarded(cell: str) -> str:
    """Returns a cell without the apostrophe that `write_csv` puts before a formula."""
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else shown(value)
    # A spreadsheet would run such a text as a formula. After an apostrophe it stays text.
    return f"'{value}" if re.match(_FORMULA, value) else value
