"""Comparing an answer with the right one, field by field."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..tasks.examples import identity
from ..tasks.fields import Field
from .records import Record, shown, value_at
from .task import Task

Mistake = dict[str, Any]
"""A `field` by its dotted name, with the value that was `expected` and the one that it `got`."""


def with_verdict(record: Record, expected: Any, task: Task) -> Record:
    """Returns `record` with the `expected` answer, its `mistakes` and whether it is `correct`."""
    mistakes = find_mistakes(record["answer"], expected, task)
    correct = not (mistakes or record["error"])
    return record | {"expected": expected, "correct": correct, "mistakes": mistakes}


def find_mistakes(answer: Any, expected: Any, task: Task) -> list[Mistake]:
    """Returns the fields that differ. Where several labels may apply, each label is a field."""
    if task.multiple:
        pairs = [(it, it in expected, it in (answer or ())) for it in task.label_names]
        differing = [pair for pair in pairs if pair[1] != pair[2]]
    elif task.labels is not None:
        differing = [("label", expected, answer)] if expected != answer else []
    else:
        differing = [
            (name, right, got)
            for name, (path, field) in task.columns.items()
            for right, got in [(value_at(expected, path), value_at(answer, path))]
            if comparable(right, field) != comparable(got, field)
        ]
    return [{"field": name, "expected": right, "got": got} for name, right, got in differing]


def comparable(value: Any, field: Field | None = None) -> Any:
    """Returns `value` without case, spacing, the order of a list, or the spelling of a number.

    Null, an empty string and an empty list or object all become None.
    """
    field = field or Field(types=frozenset())
    if isinstance(value, dict):
        members = {
            name: comparable(value[name], field.children.get(name)) for name in sorted(value)
        }
        return {name: it for name, it in members.items() if it is not None} or None
    if isinstance(value, list):
        items = [comparable(item, field.item) for item in value]
        return (items if field.is_tuple else sorted(items, key=shown)) or None
    # Pydantic lets a Decimal be a number or a string.
    if isinstance(value, float) or (isinstance(value, str) and "number" in field.types):
        with suppress(ValueError):
            return int(number) if (number := float(value)).is_integer() else number
    return (identity(value) or None) if isinstance(value, str) else value
