"""The record of one document, as a line of JSON Lines output holds it, and the doubts about it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..formats.schema.document import escape
from .inputs import Document

Record = dict[str, Any]

VERSION = 1
DEFAULT_THRESHOLD = 0.5

UNSURE = "unsure"
OVERRULED = "overruled"
NOT_IN_TEXT = "not in the text"
FILLED_AT_CAP = "filled in at the cap"
PARTS_DISAGREE = "parts disagree"
NOT_READ = "not read"


class Doubt(NamedTuple):
    """A reason to check the value at `pointer`. With no pointer, it is about the whole record."""

    pointer: str | None
    reason: str
    detail: str = ""


def new_record(document: Document) -> Record:
    """Returns the record of a document that has no answer yet."""
    file = document.picture_file
    return {
        "version": VERSION,
        "input": document.name,
        "answer": None,
        "error": None,
        "doubts": [],
        "confidence": {},
        "sources": {},
        "text": document.text,
        "pictures": file and {"file": str(file), "pages": list(document.scanned_pages)},
    }


def with_doubts(record: Record, threshold: float, field_name: Callable[[str], str]) -> Record:
    """Returns `record` with the doubts that it has at this confidence `threshold`."""
    doubts = [
        {"field": None if it.pointer is None else field_name(it.pointer), **it._asdict()}
        for it in find_doubts(record, threshold)
    ]
    return record | {"doubts": doubts}


def find_doubts(record: Record, threshold: float) -> Iterator[Doubt]:
    """Yields each reason to check a record. Only `unsure` depends on the `threshold`."""
    if pages := record.get("unread_pages"):
        listed = ", ".join(map(str, pages))
        yield Doubt(None, NOT_READ, f"scanned page{'s' * (len(pages) > 1)} {listed}")
    filled = _filled_at_cap(record)
    yield from (Doubt(pointer, FILLED_AT_CAP) for pointer in filled)
    for pointer, others in record.get("disputed", {}).items():
        yield Doubt(pointer, PARTS_DISAGREE, f"also {', '.join(map(shown, others))}")
    for pointer, span in record["sources"].items():
        if span is None:
            yield Doubt(pointer, NOT_IN_TEXT)
    for pointer in record.get("overruled", ()):
        if pointer not in filled:
            yield Doubt(pointer, OVERRULED, "decided again" * (pointer in record["reconsidered"]))
    for pointer, confidence in confidences(record).items():
        if confidence < threshold:
            yield Doubt(pointer, UNSURE, f"{int(confidence * 100)}%")


def _filled_at_cap(record: Record) -> list[str | None]:
    """The cap acts on an answer's end: on its last value, and the overruled ones before that."""
    if "answer_closed" not in record.get("interventions", ()):
        return []
    pointers = [pointer for pointer, _ in scalars(record["answer"])]
    filled: list[str | None] = [pointers.pop() if pointers else None]
    while pointers and filled[0] in record["overruled"] and pointers[-1] in record["overruled"]:
        filled.insert(0, pointers.pop())
    return filled


def confidences(record: Record) -> dict[str, float]:
    """Returns the confidence of each value that the model wrote itself.

    A value that was respelled for it, such as a date, has a confidence near 0 even when right.
    """
    respelled = {*record.get("overruled", ())} & {*record.get("reconsidered", ())}
    return {key: value for key, value in record["confidence"].items() if key not in respelled}


def least_confidence(record: Record) -> float:
    return float(min(confidences(record).values(), default=1.0))


def needs_check(record: Record) -> bool:
    return bool(record["doubts"] or record["error"])


def scalars(value: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the JSON pointer of each string, number, boolean and null in `value`, with it."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from scalars(item, f"{pointer}/{escape(step)}")
    else:
        yield pointer, value


def value_at(answer: Any, path: Sequence[str]) -> Any:
    """Returns the value at `path` in an answer, or None if there is none."""
    for name in path:
        answer = answer.get(name) if isinstance(answer, dict) else None
    return answer


def shown(value: Any) -> str:
    """Returns a value as JSON, with its letters as they are."""
    return json.dumps(value, ensure_ascii=False)
