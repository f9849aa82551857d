"""Telling a model its format: a line for each field, as a raw schema is long and gets echoed."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from .schema import read_format
from .schema.document import Document, tuple_form
from .schema.formulas import Node
from .types import Choice, Grammar, Regex

_LEAD = "Give your answer as"
_OPTIONAL = ", optional"
_MOST_CHOICES = 64
_MOST_LINES = 120
_LONGEST_NOTE = 400
_DEEPEST = 8
_LIMITS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
}
_FORMATS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DDThh:mm:ssZ", "time": "hh:mm:ssZ"}
_LONGEST_PATTERN = 60


def describe(format: Any) -> str:
    """A short instruction that tells a model `format`. Empty where there is nothing to tell."""
    if format is None or (isinstance(format, Mapping) and format == {"type": "text"}):
        return ""
    if isinstance(format, Choice):
        # Not one on each line, which leads a small model to the last.
        return f"{_LEAD} {_choices(list(format.options))}, without the quotes."
    if isinstance(format, Regex):
        return f"{_LEAD} text that matches this regular expression: {_cut(format.pattern)}"
    if isinstance(format, Grammar):
        fits = len(format.text) <= 4 * _LONGEST_NOTE
        return f"{_LEAD} text in this grammar:\n{format.text.strip()}" if fits else ""
    sketch = _Sketch(Document(read_format(format).load()[0]))
    root = sketch.flat(sketch.document.root)
    lines = list(islice(sketch.fields(root, ()), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[-1] = "- ..."
    kind = sketch.kind(root, 0)
    kind = {"object": "a JSON object", "any value": "JSON"}.get(kind, f"JSON ({kind})")
    note = f" {_cut(root['description'])}" if isinstance(root.get("description"), str) else ""
    if not lines:
        return f"{_LEAD} {kind}.{note}"
    closing = filter(None, [note.strip(), " ".join(_reminders(root, lines))])
    return "\n".join([f"{_LEAD} {kind} with these fields:", *lines, *closing])


def _reminders(root: Node, lines: list[str]) -> Iterator[str]:
    """Of what the mask cannot steer: keys that a schema only tolerates, and fillers for null."""
    says_more = root.keys() & {"additionalProperties", "patternProperties", "anyOf", "oneOf"}
    is_listed = root.get("properties", {}).keys() >= set(root["required"])
    if root.get("properties") and is_listed and not says_more and len(lines) <= _MOST_LINES:
        yield "Add no other fields."
    if any(f"{_OPTIONAL})" in line for line in lines):
        yield "Leave out an optional field that has no value."


class _Sketch:
    """Reads a schema loosely. What it leaves out, the mask still enforces."""

    def __init__(self, document: Document):
        self.document = document
        self._visits = 0

    def flat(self, node: Node | bool, depth: int = 0) -> Node:
        """`node` with its references and `allOf` merged in."""
        self._visits += 1
        if not isinstance(node, dict) or depth > _DEEPEST or self._visits > 100 * _MOST_LINES:
            return {}
        parts = list(node.get("allOf", ()))
        if "$ref" in node:
            parts.append(self.document.target(node, "$ref"))
        merged: Node = {}
        for part in [*(self.flat(part, depth + 1) for part in parts), node]:
            properties = merged.get("properties", {}) | part.get("properties", {})
            required = [*merged.get("required", ()), *part.get("required", ())]
            merged |= part | {"properties": properties, "required": required}
        return {key: value for key, value in merged.items() if key not in ("$ref", "allOf")}

    def kind(self, node: Node, depth: int) -> str:
        """The type of a flat `node`, with its choices and limits."""
        if "const" in node or "enum" in node:
            return _choices([node["const"]] if "const" in node else node["enum"])
        if depth > _DEEPEST:
            return "any value"
        branches = self._branches(node)
        kinds = [self.kind(branch, depth + 1) for branch in branches]
        if "type" in node or not kinds:
            implied = ["object"] if node.get("properties") else ["array"] if "items" in node else []
            names = self.document.types(node) if "type" in node else implied
            kinds = [self._typed(name, node, depth) for name in names]
        limits = [
            text.format(node[key])
            for key, text in _LIMITS.items()
            if type(node.get(key)) in (int, float)
        ]
        return ", ".join([" or ".join(dict.fromkeys(kinds)) or "any value", *limits])

    def fields(self, node: Node, outer: tuple[frozenset[str], ...]) -> Iterator[str]:
        """A line for each property of a flat `node`, or of the objects that it holds."""
        indent, names = "  " * len(outer), frozenset(node.get("properties", ()))
        if names and names in outer:
            yield f"{indent}- the same fields as above"
            return
        if len(outer) > _DEEPEST:
            return
        for name, schema in node.get("properties", {}).items():
            if schema is False:
                continue
            field = self.flat(schema)
            optional = "" if name in node["required"] else _OPTIONAL
            text = field.get("description")
            note = f": {_cut(text)}" if isinstance(text, str) and text.strip() else ""
            yield f"{indent}- {name} ({self.kind(field, 0)}{optional}){note}"
            yield from self.fields(field, (*outer, names))
        holders = list(islice(self._objects_within(node, 0), _MOST_LINES))
        for at, holder in enumerate(holders):
            if len(holders) > 1:
                yield f"{indent}{'or' if at else 'either'}:"
            yield from self.fields(holder, (*outer, names) if names else outer)

    def _objects_within(self, node: Node, depth: int) -> Iterator[Node]:
        head, tail = tuple_form(node)
        members = map(self.flat, [*head, tail, node.get("additionalProperties", True)])
        for inner in [*self._branches(node), *members] if depth < _DEEPEST else ():
            if inner.get("properties"):
                yield inner
            elif inner:
                yield from self._objects_within(inner, depth + 1)

    def _branches(self, node: Node) -> list[Node]:
        return [self.flat(branch) for branch in (*node.get("anyOf", ()), *node.get("oneOf", ()))]

    def _typed(self, name: str, node: Node, depth: int) -> str:
        def inner(schema: Node | bool) -> str:
            return self.kind(self.flat(schema), depth + 1)

        head, tail = tuple_form(node)
        values = node.get("additionalProperties")
        match name:
            case "array" if head:
                return f"[{', '.join(map(inner, head))}]"
            case "array":
                return f"list of {inner(tail)}"
            case "object" if values and values is not True and not node.get("properties"):
                return f"map from names to {inner(values)}"
            case "string" if isinstance(node.get("format"), str):
                return f"string, {_FORMATS.get(node['format'], node['format'])}"
            case "string" if 0 < len(node.get("pattern", "")) <= _LONGEST_PATTERN:
                return f"string matching {node['pattern']}"
        return name


def _choices(values: list[Any]) -> str:
    shown = ", ".join(_cut(json.dumps(v, ensure_ascii=False)) for v in values[:_MOST_CHOICES])
    if len(values) > _MOST_CHOICES:
        return f"one of {len(values):,} fixed values, such as {shown}"
    return shown if len(values) == 1 else f"one of {shown}"


def _cut(text: str) -> str:
    line = " ".join(text.encode(errors="replace").decode().splitlines())
    return line if len(line) <= _LONGEST_NOTE else f"{line[:_LONGEST_NOTE]}..."
