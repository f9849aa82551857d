"""The questions, and what counts as a right answer to each."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any

from pydantic import BaseModel

from ..data import corpus

PUBLISHED = {"extraction": 100, "tight": 50, "roomy": 50, "calls": 100}
"""The first cases of each setting are published. Wording and defaults are chosen on the rest."""
CAPS = {"extraction": 256, "tight": 300, "roomy": 1024, "calls": 256}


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


@dataclass(frozen=True)
class CallCase:
    id: str
    prompt: str
    tools: list[dict]
    accepted: list[dict[str, dict]]
    """For each call that is due, by its tool's name, the accepted values of each argument."""

    def is_right(self, calls: list[tuple[Any, Any]]) -> bool:
        """Whether the names and arguments are those of the calls that are due, in any order."""
        return len(calls) == len(self.accepted) and any(
            all(map(_is_call, calls, order)) for order in permutations(self.accepted)
        )

    def is_written_in(self, text: str) -> bool:
        """Whether free text is right, going by the calls in its tags or else by all its JSON."""
        tagged = "".join(re.findall(r"(?s)<tool_call>(.*?)(?:</tool_call>|$)", text))
        return any(
            self.is_right(
                [(it["name"], it.get("arguments")) for it in lenient(part) if "name" in it]
            )
            for part in (tagged, text)
        )


def cases(setting: str, *, tuning: bool) -> list:
    every = {"extraction": _extractions, "calls": _call_cases}.get(setting, _word_problems)()
    return every[PUBLISHED[setting] :] if tuning else every[: PUBLISHED[setting]]


def lenient(text: str) -> list[dict]:
    """The JSON objects in `text`, in a fence or in prose. Comments and last commas may be."""
    text = re.sub(r",(\s*[}\]])", r"\1", re.sub(r"(?m)\s+//[^\"\n]*$", "", text))
    found, at = [], 0
    while (at := text.find("{", at)) >= 0:
        try:
            value, at = json.JSONDecoder().raw_decode(text, at)
            found.append(value)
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


def _call_cases() -> list[CallCase]:
    """The four kinds take turns."""
    kinds = defaultdict(list)
    for row in map(json.loads, corpus("bfcl.jsonl").read_text("utf-8").splitlines()):
        prompt = row["messages"][-1]["content"]
        kinds[row["kind"]].append(CallCase(row["id"], prompt, row["tools"], row["calls"]))
    return [case for turn in zip(*kinds.values(), strict=False) for case in turn]


def _is_call(call: tuple[Any, Any], accepted: dict[str, dict]) -> bool:
    name, arguments = call
    known = isinstance(name, str) and name in accepted and isinstance(arguments, dict)
    return known and all(argument_fields(accepted[name], arguments).values())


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
