"""Reading a reply as JSON: strictly for its validity, then leniently so that it can be scored."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 64

# No image or prompt of the suite holds such text, so in an answer it can only be a leak.
_MARKER = re.compile(
    r"<[|｜][^<>\s]{1,40}>|<[^<>\s]{1,40}[|｜]>"
    r"|</?(?:\w{1,10}:)?(?:think|thought|tool_call)(?::\w{1,20})?>|<(?:start|end)_of_\w{1,20}>"
    r"|\[/?THINK\]|◁/?think▷|\bto=(?:self|user)\b"
)
_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4})|(["/\\])|.)')
_FENCE = re.compile(r"```(?:json)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
_STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*"?|[][{},]', re.DOTALL)
_CLOSERS = {"{": "}", "[": "]"}


@dataclass(frozen=True)
class Parsed:
    """`answer` is the object that was read, whether strictly or by the named `salvage` steps."""

    answer: dict[str, Any] | None
    problem: str | None
    salvage: tuple[str, ...]
    duplicate_keys: tuple[str, ...]
    leaked_marker: str | None


def parse(content: str, key: str) -> Parsed:
    """Read `content`, which should be an object with the list `key`. Never raises."""
    leak = _MARKER.search(unescaped(content))
    marker = leak[0] if leak else None
    problem = f"the marker {marker} leaked into the answer" if leak else None
    for steps, candidate in _candidates(content):
        try:
            answer, duplicates = _load(candidate)
        except ValueError as error:
            problem = problem or (str(error) if content.strip() else "the answer is empty")
            continue
        if not isinstance(answer, dict):
            problem = problem or "the answer is not an object"
            if not (isinstance(answer, list) and any(isinstance(e, dict | str) for e in answer)):
                continue
            answer, steps = {key: answer}, (*steps, "bare_list")
        if key not in answer and (inner := _serialised(answer, key)):
            answer, steps = inner, (*steps, "inside_string")
        return Parsed(answer, problem, steps, duplicates, marker)
    return Parsed(None, problem, (), (), marker)


def unescaped(content: str) -> str:
    """JSON's escapes undone, in text that need not parse. A control's letter becomes a space."""
    return _ESCAPE.sub(lambda e: chr(int(e[1], 16)) if e[1] else e[2] or " ", content)


def _load(text: str) -> tuple[Any, tuple[str, ...]]:
    """Strict JSON, and the keys that some object in it repeats."""
    if any(len(closers) > MAX_DEPTH for _, closers in _structure(text)):
        raise ValueError(f"the answer nests deeper than {MAX_DEPTH} levels")
    duplicates: set[str] = set()

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        duplicates.update(key for key, n in Counter(key for key, _ in pairs).items() if n > 1)
        return dict(pairs)

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    # Python refuses to read very long integers, which are JSON all the same.
    def integer(digits: str) -> float:
        return int(digits) if len(digits) < 300 else float(digits)

    value = json.loads(text, object_pairs_hook=members, parse_constant=refuse, parse_int=integer)
    return value, tuple(sorted(duplicates))


def _structure(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each bracket and comma outside strings, with the brackets that would close the text there."""
    closers = ""
    for token in _STRUCTURE.finditer(text):
        if token[0] in _CLOSERS:
            closers = _CLOSERS[token[0]] + closers
        elif token[0] in "]}":
            closers = closers[1:]
        elif token[0] != ",":
            continue
        yield token, closers
        if len(closers) > MAX_DEPTH:
            return


def _candidates(content: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """The content itself, then ever more doubtful readings of it, with the steps to each."""
    steps: tuple[str, ...] = ()
    yield steps, content
    if fenced := _FENCE.search(content):
        steps, content = ("code_fence",), fenced[1]
        yield steps, content

    found, start, cut = [], None, ""
    for token, closers in _structure(content):
        if start is None:
            start = token.start() if closers else None
        elif not closers:
            found.append(("embedded", content[start : token.end()]))
            start, cut = None, ""
        elif token[0] not in _CLOSERS:
            # What follows the last comma or closed value may be half a number, so it is dropped.
            end, cut = token.start() if token[0] == "," else token.end(), closers
    if cut:
        found.append(("closed_truncated", content[start:end] + cut))
    for step, text in sorted(found, key=lambda pair: -len(pair[1])):
        yield (*steps, step), text


def _serialised(answer: dict[str, Any], key: str) -> dict[str, Any] | None:
    """The real answer, where the model wrote it as a string inside another object."""
    for member in answer.values():
        if isinstance(member, str) and key in member:
            try:
                inner, _ = _load(member)
            except ValueError:
                continue
            if isinstance(inner, dict) and key in inner:
                return inner
    return None
