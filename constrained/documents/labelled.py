"""Reading texts with their right answers, for `--examples` and for `eval`."""

from __future__ import annotations

import json
import re
import reprlib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..formats.schema import compile_schema, read_format
from ..tasks.fields import Field, read_fields, relax
from .errors import InputError
from .inputs import Document, read_file, read_row
from .records import shown
from .spreadsheet import LABEL_SEPARATOR, unguarded
from .tables import CSV_SUFFIXES, TableRow, column_key, read_rows
from .task import Task

_INPUT = column_key("_input")
_NUMBERS = {"number", "integer"}


class Case(NamedTuple):
    """A document and its right answer, and the line of the file that they are on."""

    document: Document
    answer: Any
    line: int


def read_labelled(path: Path, task: Task, column: str | None = None) -> Iterator[Case]:
    """Yields the cases in a JSON Lines or CSV file. A row that is at fault raises `InputError`.

    A row has a `text`, or an `_input` that names a file. Its answer is under `answer` or `label`.
    In a CSV file it may instead have a column for each field, as `extract` writes them.
    """
    is_csv = path.suffix.lower() in (*CSV_SUFFIXES, ".txt")
    reader, column, number = _AnswerReader(task, is_csv), column or "text", 0
    for number, row in enumerate(read_rows(path, [column, _INPUT], is_csv=is_csv), 1):
        if column_key(column) not in row.cells and isinstance(row.cells.get(_INPUT), str):
            document = read_file(Path(unguarded(row.cells[_INPUT])))
        else:
            document = read_row(path, number, row, column)
        if document.error is not None:
            raise document.error
        try:
            yield Case(document, reader.read(row), row.line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {row.line} of {path}: {error}") from error
    if not number:
        raise InputError(f"{path} has no rows")


def with_examples(task: Task, path: Path, column: str | None = None) -> Task:
    """Returns `task` with the examples in a labelled file, each of which must be a whole answer."""
    examples = []
    if task.labels is None:
        root, schema = (
            read_fields(task.format),
            compile_schema(read_format(task.format), strict=False),
        )
    for document, answer, line in read_labelled(path, task, column):
        try:
            if document.picture_file:
                raise ValueError("an example must be a text, not a picture")
            if task.labels is None:
                schema.parse(json.dumps(answer := _completed(answer, root)))
        except ValueError as error:
            raise InputError(f"line {line} of {path}: {error}") from error
        examples.append((document.text, answer))
    return replace(task, examples=examples)


def _completed(answer: Any, field: Field) -> Any:
    """Spells an empty field as its schema does: as null, as an empty list, or by leaving it out."""
    if answer is None and field.types == {"array"}:
        return []
    if not (isinstance(answer, dict) and field.children):
        return answer
    given = {name: value for name, value in answer.items() if value is not None}
    fields = {
        name: _completed(given.get(name), child)
        for name, child in field.children.items()
        if name in given or child.required
    }
    return fields | {name: value for name, value in given.items() if name not in fields}


class _AnswerReader:
    """Reads the answer of a row, and raises `ValueError` for one that does not fit the task."""

    def __init__(self, task: Task, is_csv: bool):
        self._task = task
        self._is_csv = is_csv
        self._labels = {column_key(name): name for name in task.label_names}
        self._exact_labels = set(task.label_names)
        if task.labels is None:
            self._schema = compile_schema(read_format(relax(task.format)), strict=False)

    def read(self, row: TableRow) -> Any:
        if self._task.labels is not None:
            return self._read_labels(self._answer_cell(row, "answer", "label", "labels"))
        answer = self._read_cells(row) if self._is_csv else self._answer_cell(row, "answer")
        self._schema.parse(json.dumps(answer))
        return answer

    def _answer_cell(self, row: TableRow, *names: str) -> Any:
        for name in names:
            if name in row.cells:
                return row.cells[name]
        raise ValueError(f"it has no {' or '.join(map(repr, names[:2]))}")

    def _read_labels(self, cell: Any) -> Any:
        if not self._task.multiple:
            return self._label(cell)
        if isinstance(cell, str) and cell not in self._exact_labels:
            is_json = cell.startswith("[")
            cell = (
                _json(cell, "answer") if is_json else filter(str.strip, cell.split(LABEL_SEPARATOR))
            )
        elif not isinstance(cell, list):
            cell = [] if cell is None else [cell]
        return list(dict.fromkeys(map(self._label, cell)))

    def _label(self, value: Any) -> str:
        name = unguarded(value.strip()) if isinstance(value, str) else shown(value)
        found = name if name in self._exact_labels else self._labels.get(column_key(name))
        if found is None:
            raise ValueError(
                f"{name!r} is none of the labels {reprlib.repr(self._task.label_names)}"
            )
        return found

    def _read_cells(self, row: TableRow) -> Any:
        columns = self._task.columns
        absent = [name for name in columns if column_key(name) not in row.cells]
        if "answer" in row.cells and "answer" not in map(column_key, columns):
            root = columns["value"][1] if "value" in columns and not columns["value"][0] else None
            cell = row.cells["answer"]
            return (
                _typed(cell, root, "answer", row.separator)
                if root
                else _json(cell or "{}", "answer")
            )
        if len(absent) == len(columns):
            raise ValueError(f"it has no 'answer', and no column for a field such as {absent[0]!r}")
        if absent:
            warnings.warn(f"with no column, these fields count as empty: {absent}", stacklevel=1)
        answer: dict[str, Any] = {}
        for name, (path, field) in columns.items():
            value = _typed(row.cells.get(column_key(name), ""), field, name, row.separator)
            if not path:
                return value
            if value is not None:
                holder = answer
                for step in path[:-1]:
                    holder = holder.setdefault(step, {})
                holder[path[-1]] = value
        return answer


def _typed(cell: str, field: Field, column: str, separator: str) -> Any:
    """Returns the value that a CSV cell stands for in this field. An empty cell is None."""
    types = field.types
    if not cell:
        return None
    if "boolean" in types and "string" not in types:
        with suppress(KeyError):
            return {"true": True, "yes": True, "false": False, "no": False}[cell.lower()]
    if types & _NUMBERS and (number := _number(cell, column, separator)) is not None:
        return int(number) if "number" not in types and number % 1 == 0 else number
    if field.schema.get("format") == "date" and not re.fullmatch(r"\d{4}-\d\d-\d\d", cell):
        raise ValueError(f"the column {column!r} has {cell!r}; write a date as YYYY-MM-DD")
    if types & {"array", "object"} and (cell[0] in "[{" or "string" not in types):
        return _json(cell, column)
    if "string" in types:
        return unguarded(cell)
    spelling = "a plain number, such as 1249.5" if types & _NUMBERS else "true or false"
    raise ValueError(f"the column {column!r} has {cell!r}; write {spelling}")


def _number(cell: str, column: str, separator: str) -> Any:
    """Returns the number in a cell, or None. With semicolons, a comma may be its decimal mark."""
    if separator == ";":
        if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell):
            advice = "leave out a mark of thousands, or add a zero to a fraction"
            raise ValueError(f"the column {column!r} has {cell!r}, which is ambiguous; {advice}")
        cell = cell.replace(",", ".")
    is_number = re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", cell, re.ASCII)
    return json.loads(cell) if is_number else None


def _json(cell: str, column: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError:
        raise ValueError(
            f"the column {column!r} must hold JSON, not {reprlib.repr(cell)}"
        ) from None
