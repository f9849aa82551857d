"""Reading calls that no mask has bound, as their syntax is not known. They may be malformed."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...profiles import Profile
from ...reply import ToolCall

_Parameters = Mapping[str, Any]
"""The schema of each declared tool's arguments, by the tool's name."""

_HARMONY_HEADER = re.compile(r"(?:<\|channel\|>\w+)? ?\bto=([^\s<]+)(.{0,80}?<\|message\|>)?")
_HARMONY_END = re.compile(r"<\|(?:call|end|return|start)\|>|\Z")
_GLIMMER_HEADER = re.compile(r"(?:\A|<\|start\|>assistant)\s*(?:to=([^\s<]+))?<\|message\|>")
_GLIMMER_INVOKE = re.compile(r'<atem:invoke name="([^"]+)">(.*?)(</atem:invoke>|\Z)', re.DOTALL)
_GLIMMER_PARAMETER = re.compile(
    r'<atem:parameter name="([^"]+)">(.*?)(</atem:parameter>|\Z)', re.DOTALL
)
_UNREADABLE = object()


def parse_tool_calls(
    profile: Profile, raw: str, tools: Sequence[Mapping[str, Any]] | None
) -> list[ToolCall]:
    """Parse the tool calls in `raw`, a text that starts with an opener and was written without a
    mask.

    A call that cannot be read keeps its raw text, and has no arguments.
    """
    functions = [tool.get("function", tool) for tool in tools or ()]
    declared = {f.get("name"): f.get("parameters") for f in functions if isinstance(f, Mapping)}
    parameters = {name: schema for name, schema in declared.items() if isinstance(name, str)}
    calls: list[ToolCall] = []
    match profile.tool_syntax:
        case "json":
            calls += _json_calls(raw, profile.tool_openers)
        case "harmony":
            calls += _harmony_calls(raw)
        case "glimmer":
            calls += _glimmer_calls(raw, parameters)
    return calls or [ToolCall(None, None, raw)]


def _json_calls(raw: str, openers: Sequence[str]) -> Iterator[ToolCall]:
    """Yield the calls of a JSON syntax, in which each opener has one call or a list of them."""
    opener = next((opener for opener in openers if raw.lstrip().startswith(opener)), "")
    start = len(raw) - len(raw.lstrip())
    while start < len(raw):
        value, end = _decode(raw, start + len(opener))
        following = raw.find(opener, end) if opener else -1
        stop = following if following >= 0 else len(raw)
        text = raw[start:stop].rstrip()
        for call in value if isinstance(value, list) and value else [value]:
            yield _json_call(call, text)
        start = stop


def _json_call(call: Any, raw: str) -> ToolCall:
    """Return the `ToolCall` for one decoded object with a name and arguments."""
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        return ToolCall(None, None, raw)
    arguments = call.get("arguments", call.get("parameters", {}))
    if isinstance(arguments, str):
        arguments = _whole(arguments)
    return ToolCall(call["name"], arguments if isinstance(arguments, dict) else None, raw)


def _harmony_calls(raw: str) -> Iterator[ToolCall]:
    """Yield the calls in gpt-oss's syntax: a header with the tool's name, then JSON."""
    at = 0
    while header := _HARMONY_HEADER.search(raw, at):
        # The JSON is read first, as a string in it may spell a marker.
        arguments, after = _decode(raw, header.end())
        end = _HARMONY_END.search(raw, after)
        at = end.start() if end else len(raw)
        readable = header[2] and isinstance(arguments, dict) and not raw[after:at].strip()
        name = header[1].removeprefix("functions.")
        yield ToolCall(name, arguments if readable else None, raw[header.start() : at])


def _glimmer_calls(raw: str, parameters: _Parameters) -> Iterator[ToolCall]:
    """Yield the calls in Muse's syntax: a header with the tool's name, then tagged arguments."""

    def declared(name: str) -> str:
        """Return the tool that `name` refers to, reading `f.f` as `f` unless `f.f` is declared."""
        # An undotted tool also answers to its name twice.
        head, _, tail = name.partition(".")
        return head if head == tail and name not in parameters else name

    headers = list(_GLIMMER_HEADER.finditer(raw))
    ends = [*(header.start() for header in headers[1:]), len(raw)]
    for header, end in zip(headers, ends, strict=False):
        if header[1] in (None, "self", "user"):
            continue
        text = raw[header.start() : end].removesuffix("<|eom|>").removesuffix("<|eot|>")
        recipient = declared(header[1])
        invokes = _GLIMMER_INVOKE.findall(text)
        if not invokes:
            yield ToolCall(recipient, None, text)
        for name, body, closed in invokes:
            if declared(name) != recipient:
                yield ToolCall(None, None, text)
            else:
                arguments = _glimmer_arguments(body, parameters.get(recipient)) if closed else None
                yield ToolCall(recipient, arguments, text)


def _glimmer_arguments(body: str, schema: Any) -> dict[str, Any] | None:
    """Read the tagged arguments in `body`. Only the tool's `schema` can tell "12" from 12."""
    properties = schema.get("properties") if isinstance(schema, Mapping) else None
    arguments = {}
    for name, text, closed in _GLIMMER_PARAMETER.findall(body):
        if not closed:
            return None
        types = _types(properties.get(name) if isinstance(properties, Mapping) else None)
        value = _whole(text)
        is_text = value is _UNREADABLE or isinstance(value, str)
        if is_text or ("string" in types and not types & _types_of(value)):
            value = text
        arguments[name] = value
    return arguments


def _types(schema: Any) -> set[str]:
    """Return the JSON types that `schema` names, also in its enum and its branches."""
    if not isinstance(schema, Mapping):
        return set()
    types = {name for name in _listed(schema.get("type")) if isinstance(name, str)}
    for value in _listed(schema.get("enum")):
        types |= _types_of(value)
    for branch in _listed(schema.get("anyOf")) + _listed(schema.get("oneOf")):
        types |= _types(branch)
    return types


def _types_of(value: Any) -> set[str]:
    """Return the JSON Schema types that `value` has."""
    names = {
        str: {"string"},
        bool: {"boolean"},
        int: {"integer", "number"},
        float: {"number"},
        list: {"array"},
        dict: {"object"},
    }
    return names.get(type(value), {"null"})


def _listed(value: Any) -> list[Any]:
    """Return `value` as a list: itself if it is one, empty for None, or else of that one item."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _finite(literal: str) -> float:
    """Return the float for a JSON number, or raise `ValueError` for an infinity or NaN."""
    if not math.isfinite(number := float(literal)):
        raise ValueError(f"{literal} is not a JSON number")
    return number


def _decode(text: str, start: int) -> tuple[Any, int]:
    """Return the JSON value at `start` and where it ends, or `_UNREADABLE` and `start`."""
    decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, strict=False)
    try:
        return decoder.raw_decode(text, len(text) - len(text[start:].lstrip()))
    except (ValueError, RecursionError):
        return _UNREADABLE, start


def _whole(text: str) -> Any:
    """Return the value of `text` if all of it is JSON, or else `_UNREADABLE`."""
    value, end = _decode(text, 0)
    return _UNREADABLE if text[end:].strip() else value
