"""The labelled tasks, and the errors of an answer to one of their rows."""

from __future__ import annotations

import json
import re
from functools import cache

from ..data import corpus

TASKS = ("restaurants", "home", "music", "banking", "hotels")


@cache
def task(name: str) -> dict:
    """Return a task's `instruction`, and its `schema` or its `labels`."""
    return json.loads((corpus("labelled") / name / "task.json").read_text("utf-8"))


@cache
def rows(name: str, split: str) -> list[tuple[str, object]]:
    """Return the `(text, answer)` pairs of a task's `examples`, `tune` or `test` split."""
    lines = (corpus("labelled") / name / f"{split}.jsonl").read_text("utf-8").splitlines()
    return [(row["text"], row["answer"]) for row in map(json.loads, lines)]


def quoting(schema: dict) -> dict:
    """Return `schema` with each field marked as a quote, since the tasks ask for spans."""
    fields = {name: {**field, "format": "quote"} for name, field in schema["properties"].items()}
    return {**schema, "properties": fields}


def errors(text: str, right: object, given: object) -> list[str]:
    """Return the cause of each error in the answer `given`."""
    if isinstance(right, str):
        return [] if given == right else ["wrong label"]
    wanted, got = _spans(right), _spans(given)
    return [
        _cause(text, wanted, wanted.get(name), got.get(name))
        for name in {**wanted, **got}
        if wanted.get(name) != got.get(name)
    ]


def _cause(text: str, wanted: dict[str, str], right: str | None, given: str | None) -> str:
    if given is None:
        return "missing"
    if given not in text.casefold():
        return "not in the text"
    if right is not None and (right in given or given in right):
        return "wrong bounds"
    return "another field's span" if given in wanted.values() else "not called for"


def _spans(answer: object) -> dict[str, str]:
    """Return the fields that have a value, without case, outer punctuation and leading articles."""
    fields = answer.items() if isinstance(answer, dict) else ()
    noise = r"^\W*(?:(?:a|an|the|at|on|in|for)\s+)*|\W+$"
    return {name: re.sub(noise, "", str(v).casefold()) for name, v in fields if v is not None}
