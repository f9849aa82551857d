"""The labels of a classification, read from a list, a dict or an `Enum`."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import islice
from typing import Any, NamedTuple

from ..errors import FormatError
from ..formats.types import MAX_OPTIONS, Choice


class Label(NamedTuple):
    """One label of a classification."""

    name: str
    """The text that the model reads and writes, which is also the key in `probabilities`."""
    description: str
    value: Any
    """What `Reply.parsed` holds for this label: the caller's own string, number or member."""


def read_labels(labels: object) -> tuple[Label, ...]:
    """Check the `labels` argument of `classify`. Raises `FormatError` if it cannot work."""
    if isinstance(labels, Choice):
        labels = labels.options
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise FormatError(
            "labels must be a list, a dict of label to description, or an Enum, "
            f"not {reprlib.repr(labels)}"
        )
    # A set has no order of its own, and the prompt must be the same in every run.
    values = sorted(labels, key=str) if isinstance(labels, set | frozenset) else labels
    found: dict[str, Label] = {}
    for value in islice(values, MAX_OPTIONS + 1):
        label = Label(_name(value), _description(labels, value), value)
        if (twin := found.setdefault(label.name.strip(), label)) != label:
            raise FormatError(f"the labels {twin.value!r} and {value!r} read the same to a model")
    if not 0 < len(found) <= MAX_OPTIONS:
        raise FormatError(f"classify needs from 1 to {MAX_OPTIONS:,} labels")
    return tuple(found.values())


def _name(value: object) -> str:
    if isinstance(value, Enum):
        value = value.value if isinstance(value.value, str) else value.name
    if not isinstance(value, str | int):
        raise FormatError(f"a label must be a string or an integer, not {reprlib.repr(value)}")
    if len(str(value).strip().splitlines()) != 1:
        raise FormatError(f"a label must be one line with some text, not {reprlib.repr(value)}")
    return str(value)


def _description(labels: object, value: object) -> str:
    if isinstance(labels, Mapping):
        description = labels[value]
    else:
        description = vars(value).get("__doc__") if isinstance(value, Enum) else None
    if not isinstance(description, str | None):
        raise FormatError(
            f"the description of the label {value!r} must be a string, "
            f"not {reprlib.repr(description)}"
        )
    return " ".join((description or "").split())
