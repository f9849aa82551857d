"""Writes the instruction that tells a model its format.

The instruction has one line for each field, since a raw schema is long and small models echo it.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import islice
from typing import Any, NamedTuple

from .schema import read_format
from .schema.document import Document, tuple_form
from .schema.formulas import Node
from .types import Choice, Grammar, Regex

ABRIDGED_CHOICES = 64
"""How many choices of a list are shown where the context has no room for all of them."""

_LEAD = "Give your answer as"
_OPTIONAL = ", optional"
_MOST_LINES = 120
_LONGEST_NOTE = 400
_DEEPEST = 8
_MOST_VISITS = 100 * _MOST_LINES
_MOST_REPEATED_CHOICES = 16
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
_FORMATS = {
    "date": "YYYY-MM-DD",
    "date-time": "YYYY-MM-DDThh:mm:ssZ",
    "time": "hh:mm:ssZ",
    "quote": "copied exactly from the text",
}
_LONGEST_PATTERN = 60
_BARE_VALUES = {
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "string": "text in double quotes",
    'one of "': 'one of "',
    "one of": "one of",
    "list of": "a JSON list of",
}


class Instruction(NamedTuple):
    """The text that tells a model a format, with what a prompt's writer must know of it."""

    text: str = ""
    comes_first: bool = False
    """Whether it lists fields or choices, and so goes before the request. Many requests then share
    it as a prefix, and a model is less apt to copy the defaults that it names."""
    fields: frozenset[str] = frozenset()
    """The keys that it lists for the outermost object."""
    is_whole: bool = True
    """False if the format has fields or choices that it leaves out."""


def describe(format: Any) -> str:
    """Return a short instruction that tells a model a format.

    `Model` adds it to the prompt by itself. Put it in your own prompt when you use a processor.

    Args:
        format: Anything that `Model.generate` takes as its format.

    Returns:
        The instruction, with a line for each of up to 120 fields, and every choice. It is empty
        for no format, and for a grammar that is too long to show.

    Raises:
        FormatError: `format` is not a format.

    Examples:
        >>> describe(Choice(["yes", "no"]))
        'Give your answer as one of "yes", "no", without the quotes.'
    """
    return instruction_for(format).text


def instruction_for(format: Any, most_choices: int | None = None) -> Instruction:
    """Return the instruction that tells a model, in its prompt, to answer in `format`.

    Each list of allowed values shows at most `most_choices` of them, or all if that is None.
    """
    if format is None or (isinstance(format, Mapping) and format == {"type": "text"}):
        return Instruction()
    if isinstance(format, Choice):
        return _choice_instruction(format, most_choices)
    if isinstance(format, Regex):
        pattern = _one_line(format.pattern)
        return Instruction(f"{_LEAD} text that matches this regular expression: {pattern}")
    if isinstance(format, Grammar):
        fits = len(format.text) <= 4 * _LONGEST_NOTE
        return Instruction(f"{_LEAD} text in this grammar:\n{format.text.strip()}" if fits else "")
    schema = read_format(format).load()[0]
    members = list(format) if isinstance(format, type) and issubclass(format, Enum) else []
    if numbered := [member for member in members if isinstance(member.value, int | float)]:
        # A member's number says nothing to a model, but its name does.
        schema["anyOf"] = [{"const": it.value, "description": it.name} for it in numbered]
    return _Sketch(Document(schema), most_choices).instruction()


def _choice_instruction(choice: Choice, most: int | None) -> Instruction:
    """Return the prompt text that asks for one option of `choice`, listing up to `most`.

    If all the options are listed and any has a description, each gets a line of its own.
    """
    options = choice.options
    is_whole = most is None or len(options) <= most
    if is_whole and any(choice.descriptions):
        notes = (f": {_one_line(text)}" if text else "" for text in choice.descriptions)
        lines = (f"- {_json(option)}{note}" for option, note in zip(options, notes, strict=True))
        text = "\n".join([f"{_LEAD} one of these, without the quotes:", *lines])
    else:
        # With one bare option on each line, a small model tends to take the last.
        text = f"{_LEAD} {_one_of(options, most)}, without the quotes."
    return Instruction(text, comes_first=True, is_whole=is_whole)


def _as_json(kind: str) -> str:
    """Return the words that ask for JSON of the type `kind`, such as "a JSON object"."""
    return {"object": "a JSON object", "any value": "JSON"}.get(kind, f"JSON ({kind})")


def _as_bare_value(kind: str) -> str | None:
    """Return the words that ask for a lone scalar or list, such as "an integer".

    `kind` is the answer's type in words. The result is None for an object or any other type. A
    model that is asked for "JSON (integer)" starts an object, and the mask then makes nonsense of
    it. So a scalar is asked for without that word.
    """
    for start, words in _BARE_VALUES.items():
        if kind.startswith(start):
            quotes = ", in double quotes" if start == 'one of "' else ""
            return f"{words}{kind.removeprefix(start)}{quotes}, with no other text"
    return None


def _reminders(root: Node, lines: list[str]) -> Iterator[str]:
    """Yield the sentences that end the prompt's list of fields, `lines`, where they apply.

    They tell the model to add no other fields, and to leave out optional ones that have no value.
    The mask would allow both mistakes.
    """
    says_more = root.keys() & {"additionalProperties", "patternProperties", "anyOf", "oneOf"}
    is_listed = root.get("properties", {}).keys() >= set(root["required"])
    if root.get("properties") and is_listed and not says_more and len(lines) <= _MOST_LINES:
        yield "Add no other fields."
    if any(f"{_OPTIONAL})" in line for line in lines):
        yield "Leave out an optional field that has no value."


class _Sketch:
    """Writes the prompt text that describes one schema. The mask enforces what it leaves out."""

    def __init__(self, document: Document, most_choices: int | None):
        self._document = document
        self._most_choices = most_choices
        self._visits = 0.0
        self._is_whole = True
        self._has_choices = False
        self._subject = "the answer"
        self._meanings: list[str] = []
        """What each choice means, for the choices of the subject that is being described."""
        self._listed_at: dict[int, str] = {}
        """By the identity of a long list of choices, the subject that first showed it."""

    def instruction(self) -> Instruction:
        """Return the prompt text for the schema: the answer's type, and a line for each field."""
        root = self._flatten(self._document.root)
        kind = self._kind(root, 0)
        meanings, note = self._take_meanings(""), _note(root)
        lines = list(islice(self._fields(root, ()), _MOST_LINES + 1))
        if len(lines) > _MOST_LINES:
            lines[-1], self._is_whole = "- ...", False
        if not lines:
            text = f"{_LEAD} {_as_bare_value(kind) or _as_json(kind)}. {note}".rstrip() + meanings
            return Instruction(text, self._has_choices, is_whole=self._is_whole)
        closing = filter(None, [note, " ".join(_reminders(root, lines))])
        heading = f"{_LEAD} {_as_json(kind)} with these fields:"
        text = "\n".join([heading, *lines, *closing]) + meanings
        objects = [root, *self._branches(root)]
        keys = frozenset(key for node in objects for key in node.get("properties", ()))
        return Instruction(text, True, keys, self._is_whole)

    def _flatten(self, node: Node | bool, depth: int = 0) -> Node:
        """Return the subschema `node` as one dict, with its `$ref` and `allOf` merged in.

        The result is empty for a boolean schema, and once the walk is too deep or too long.
        """
        if not isinstance(node, dict) or depth > _DEEPEST:
            return {}
        # References can multiply without end. A constant leads nowhere, so it counts for less.
        self._visits += 0.05 if "const" in node else 1
        if self._visits > _MOST_VISITS:
            self._is_whole = False
            return {}
        parts = list(node.get("allOf", ()))
        if "$ref" in node:
            parts.append(self._document.target(node, "$ref"))
        merged: Node = {}
        for part in [*(self._flatten(part, depth + 1) for part in parts), node]:
            properties = merged.get("properties", {}) | part.get("properties", {})
            required = [*merged.get("required", ()), *part.get("required", ())]
            merged |= part | {"properties": properties, "required": required}
        return {key: value for key, value in merged.items() if key not in ("$ref", "allOf")}

    def _kind(self, node: Node, depth: int) -> str:
        """Describe a subschema's type, allowed values and limits, as in "integer, at least 0".

        The `$ref` and `allOf` of `node` must already be merged in.
        """
        branches = self._branches(node) if depth <= _DEEPEST else []
        constants = [branch for branch in branches if _is_constant(branch)]
        if "const" in node:
            return _json(node["const"])
        if "enum" in node:
            return self._choices(node["enum"], node["enum"], constants)
        if depth > _DEEPEST:
            return "any value"
        kinds = [self._kind(branch, depth + 1) for branch in branches if not _is_constant(branch)]
        if not constants and ("type" in node or not kinds):
            implied = ["object"] if node.get("properties") else ["array"] if "items" in node else []
            names = self._document.types(node) if "type" in node else implied
            if not any("enum" in branch for branch in branches):
                kinds = [self._type_in_words(name, node, depth) for name in names]
        if constants:
            listed = node.get("oneOf") or node["anyOf"]
            kinds.insert(0, self._choices(listed, list(map(_constant, constants)), constants))
        limits = [
            text.format(node[key])
            for key, text in _LIMITS.items()
            if type(node.get(key)) in (int, float)
        ]
        return ", ".join([" or ".join(dict.fromkeys(kinds)) or "any value", *limits])

    def _choices(self, listed: object, values: Sequence[Any], constants: Sequence[Node]) -> str:
        """Return a phrase for a field's allowed `values`, such as `one of "a", "b"`.

        `listed` is the list in the schema that they come from. If it is long and was shown before,
        the phrase refers to that field instead. The descriptions in `constants`, the subschemas of
        single values, are saved to be written under the field.
        """
        self._has_choices = True
        if len(values) > _MOST_REPEATED_CHOICES:
            if id(listed) in self._listed_at:
                return f"one of the same values as {self._listed_at[id(listed)]}"
            self._listed_at[id(listed)] = self._subject
        if self._most_choices is not None and len(values) > self._most_choices:
            self._is_whole = False
        for node in constants[: self._most_choices]:
            if note := _note(node) or _note(node, "title"):
                self._meanings.append(f"{_json(_constant(node))} means: {note}")
        return _one_of(values, self._most_choices)

    def _take_meanings(self, indent: str) -> str:
        """Return the saved descriptions of enum values as indented lines, and forget them."""
        meanings, self._meanings = self._meanings, []
        return "".join(f"\n{indent}{meaning}" for meaning in meanings)

    def _fields(self, node: Node, outer: tuple[frozenset[str], ...]) -> Iterator[str]:
        """Yield a line of the prompt for each property of `node`, and of the objects inside it.

        The `$ref` and `allOf` of `node` must already be merged in. `outer` holds the keys of each
        object around `node`, which show where a schema recurs.
        """
        indent, names = "  " * len(outer), frozenset(node.get("properties", ()))
        if names and names in outer:
            yield f"{indent}- the same fields as above"
            return
        if len(outer) > _DEEPEST:
            return
        for name, schema in node.get("properties", {}).items():
            if schema is False:
                continue
            field, self._subject = self._flatten(schema), name
            optional = "" if name in node["required"] else _OPTIONAL
            line = f"{indent}- {name} ({self._kind(field, 0)}{optional})"
            yield ": ".join(filter(None, [line, _note(field)])) + self._take_meanings(f"{indent}  ")
            yield from self._fields(field, (*outer, names))
        holders = list(islice(self._objects_within(node, 0), _MOST_LINES))
        for at, holder in enumerate(holders):
            if len(holders) > 1:
                yield f"{indent}{'or' if at else 'either'}:"
            yield from self._fields(holder, (*outer, names) if names else outer)

    def _objects_within(self, node: Node, depth: int) -> Iterator[Node]:
        """Yield the nearest subschemas under `node` that declare properties.

        The search goes through `anyOf`, `oneOf`, an array's items and `additionalProperties`.
        """
        head, tail = tuple_form(node)
        members = map(self._flatten, [*head, tail, node.get("additionalProperties", True)])
        for inner in [*self._branches(node), *members] if depth < _DEEPEST else ():
            if inner.get("properties"):
                yield inner
            elif inner and not _is_constant(inner):
                yield from self._objects_within(inner, depth + 1)

    def _branches(self, node: Node) -> list[Node]:
        """Return the `anyOf` and `oneOf` branches of `node`, with `$ref` and `allOf` merged in."""
        return list(map(self._flatten, (*node.get("anyOf", ()), *node.get("oneOf", ()))))

    def _type_in_words(self, name: str, node: Node, depth: int) -> str:
        """Describe the JSON type `name` as `node` refines it, as in "list of integer".

        An array shows its items, a map its values, and a string its format or a short pattern.
        """

        def inner(schema: Node | bool) -> str:
            """Describe in words the type of an array's item or of a map's value."""
            return self._kind(self._flatten(schema), depth + 1)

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


def _is_constant(node: Node) -> bool:
    """Tell whether a subschema allows one value only, by `const` or by an `enum` of one."""
    return "const" in node or len(node.get("enum", ())) == 1


def _constant(node: Node) -> Any:
    """Return the only value of a subschema that has a `const`, or an `enum` of one."""
    return node["const"] if "const" in node else node["enum"][0]


def _one_of(values: Sequence[Any], most: int | None) -> str:
    """Return a phrase such as `one of "a", "b"`. It lists at most `most` of the `values`."""
    shown = ", ".join(map(_json, values[:most]))
    if most is not None and len(values) > most:
        return f"one of {len(values):,} fixed values, such as {shown}"
    return shown if len(values) == 1 else f"one of {shown}"


def _json(value: Any) -> str:
    """Write `value` as JSON for a prompt, keeping non-ASCII text and replacing lone surrogates."""
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def _note(node: Node, keyword: str = "description") -> str:
    """Return a subschema's description, or its text under `keyword`, on one line. It may be ""."""
    text = node.get(keyword)
    return _one_line(text).strip() if isinstance(text, str) else ""


def _one_line(text: str) -> str:
    """Return `text` on one line, cut short if it is long."""
    line = " ".join(text.encode(errors="replace").decode().splitlines())
    return line if len(line) <= _LONGEST_NOTE else f"{line[:_LONGEST_NOTE]}..."
