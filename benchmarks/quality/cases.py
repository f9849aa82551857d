"""The questions, and what counts as a right answer to each."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from ..data import corpus

PUBLISHED = {"extraction": 100, "tight": 50, "roomy": 50}
"""The first cases of each setting are published. Wording and defaults are chosen on the rest."""
CAPS = {"extraction": 256, "tight": 300, "roomy": 1024}


class Answer(BaseModel):
    answer: int


@dataclass(frozen=True)
class Case:
    id: str
    prompt: str
    format: Any
    think: bool
    fields: Callable[[Any], dict[str, bool]]
    """Whether each key that is given, or is missing, is right."""


def cases(setting: str, *, tuning: bool) -> list[Case]:
    every = _extractions() if setting == "extraction" else _word_problems()
    return every[PUBLISHED[setting] :] if tuning else every[: PUBLISHED[setting]]


def lenient(text: str) -> Any:
    """The last JSON object in `text`, in a fence or in prose. Comments and last commas may be."""
    text = re.sub(r",(\s*[}\]])", r"\1", re.sub(r"(?m)\s+//[^\"\n]*$", "", text))
    found, at = None, 0
    while (at := text.find("{", at)) >= 0:
        try:
            found, at = json.JSONDecoder().raw_decode(text, at)
        except ValueError:
            at += 1
    return found


def _word_problems() -> list[Case]:
    rows = map(json.loads, corpus("gsm8k.jsonl").read_text("utf-8").splitlines())
    return [
        Case(f"gsm8k_{at}", row["question"], Answer, True, partial(_sum_fields, row["answer"]))
        for at, row in enumerate(rows)
    ]


def _sum_fields(expected: int, value: Any) -> dict[str, bool]:
    return {"answer": value.get("answer") in (expected, str(expected))}


def _extractions() -> list[Case]:
    found = []
    for row in map(json.loads, corpus("bfcl.jsonl").read_text("utf-8").splitlines()):
        if row["kind"] == "simple_python":
            prompt = f"Extract the parameters of this request: {row['messages'][-1]['content']}"
            schema = row["tools"][0]["function"]["parameters"]
            (accepted,) = row["calls"][0].values()
            found.append(Case(row["id"], prompt, schema, False, partial(argument_fields, accepted)))
    return found


def argument_fields(accepted: dict[str, list], value: dict) -> dict[str, bool]:
    """BFCL's rule: each argument has one of its accepted values, and `""` allows leaving it out."""
    given = {key: item for key, item in value.items() if item is not None}
    missing = {key: False for key, ways in accepted.items() if key not in given and "" not in ways}
    return missing | {
        key: any(_same(item, way) for way in accepted.get(key, ())) for key, item in given.items()
    }


def _same(given: Any, wanted: Any) -> bool:
    if isinstance(given, str) and isinstance(wanted, str):
        return _plain(given) == _plain(wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_same, given, wanted))
    if isinstance(given, dict) and isinstance(wanted, dict):
        ways = {key: item if isinstance(item, list) else [item] for key, item in wanted.items()}
        return all(argument_fields(ways, given).values())
    return given == wanted and isinstance(given, bool) == isinstance(wanted, bool)


def _plain(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')
