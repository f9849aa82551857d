"""A JSON Schema seen as a record of fields, which is how a table and a merge need to see it.

This view is loose on purpose. Whatever it leaves out, the schema itself still checks.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..formats.schema import read_format
from ..formats.schema.document import Document, tuple_form
from ..formats.schema.formulas import Node

_TYPES = frozenset({"object", "array", "string", "number", "integer", "boolean", "null"})
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number"}
_TYPE_NAMES |= {dict: "object", list: "array", type(None): "null"}
_MOST_VISITS = 20_000
_WHOLE = "#/$defs/whole"
_COUNTS = ("minItems", "contains", "minContains", "maxContains", "minProperties")


@dataclass
class Field:
    """One place in an answer.

    Attributes:
        schema: The keywords for a value here, with references followed and a null branch removed.
        types: The JSON types that a value may have.
        required: Whether the object that holds this field must have it.
        children: The named fields of an object.
        item: The field of each item of a list, if the schema says what they are.
        has_variants: Whether a value has one of several forms, whose fields must not be mixed.
    """

    schema: Node = field(default_factory=dict)
    types: frozenset[str] = _TYPES
    required: bool = False
    children: dict[str, Field] = field(default_factory=dict)
    item: Field | None = None
    has_variants: bool = False

    @property
    def is_tuple(self) -> bool:
        return bool(tuple_form(self.schema)[0])

    def leaves(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Field]]:
        """Yields the path and field of each value that is not an object of named fields."""
        if not self.children:
            yield path, self
        for name, child in self.children.items():
            yield from child.leaves((*path, name))


def read_fields(format: Any) -> Field:
    """Returns the root field of a format that stands for a JSON Schema."""
    document = Document(read_format(format).load()[0])
    return _Reader(document).read(document.root, ())


def relax(format: Any) -> dict[str, Any]:
    """Returns a schema like `format`, in which every field may be left out or null.

    The items of a list stay as they are, but there need not be any.
    """
    whole = read_format(format).load()[0]
    dialect = (
        {"$schema": whole["$schema"]} if isinstance(whole, dict) and "$schema" in whole else {}
    )
    root = read_fields(format)
    is_container = root.types <= {"object", "array"} and not (root.has_variants or root.is_tuple)
    relaxed = _relaxed(root, nullable=not is_container)
    return {**dialect, **_rebased(relaxed), "$defs": {"whole": _rebased(whole)}}


def _relaxed(field: Field, *, nullable: bool = True) -> Node:
    dropped = (*_COUNTS, "required", "default", "$defs", "definitions", "$id", "$schema")
    schema = {key: value for key, value in field.schema.items() if key not in dropped}
    if field.has_variants or field.is_tuple:
        schema |= {
            key: field.schema[key] for key in ("required", "minItems") if key in field.schema
        }
    elif field.children:
        # Conditions such as `if` and `dependentRequired` could demand a field again.
        kept = ("description", "additionalProperties", "patternProperties")
        schema = {key: schema[key] for key in kept if key in schema}
        properties = {name: _relaxed(child) for name, child in field.children.items()}
        schema |= {"type": "object", "properties": properties}
    listed = "type" in schema or "enum" in schema or field.has_variants
    if not nullable or (listed and "null" in field.types and _allows_null(schema)):
        return schema
    described = {"description": schema.pop("description")} if "description" in schema else {}
    return {"anyOf": [schema, {"type": "null"}], **described}


def _allows_null(schema: Node) -> bool:
    return "null" in schema.get("type", "null") and None in schema.get("enum", [None])


def _rebased(value: Any) -> Any:
    """Points each local reference into the copy of the whole schema."""
    if isinstance(value, list):
        return list(map(_rebased, value))
    if not isinstance(value, dict):
        return value
    copy = {key: _rebased(item) for key, item in value.items()}
    if isinstance(target := value.get("$ref"), str) and target[:2] in ("#", "#/"):
        copy["$ref"] = _WHOLE + target[1:]
    return copy


class _Reader:
    def __init__(self, document: Document):
        self._document = document
        self._visits = 0

    def read(self, node: Node | bool, outer: tuple[int, ...]) -> Field:
        """`outer` has the ids of the schemas that hold `node`. One that recurs has no children."""
        schema = self._flat(node)
        if id(node) in outer or self._visits > _MOST_VISITS:
            return Field(schema, has_variants=True)
        outer = (*outer, id(node))
        key = "anyOf" if "anyOf" in schema else "oneOf"
        if key in schema and "properties" not in schema:
            return self._union(schema, key, outer)
        children = {
            name: self.read(child, outer)
            for name, child in schema.get("properties", {}).items()
            if child is not False and "object" in self._types(schema)
        }
        for name, child in children.items():
            child.required = name in schema.get("required", ())
        items = schema.get("items")
        item = self.read(items, outer) if isinstance(items, dict) else None
        return Field(schema, self._types(schema), children=children, item=item)

    def _union(self, schema: Node, key: str, outer: tuple[int, ...]) -> Field:
        branches = [self.read(branch, outer) for branch in schema[key]]
        types = self._types(schema) & frozenset().union(*(each.types for each in branches))
        others = [each for each in branches if each.types != {"null"}]
        if len(others) != 1:
            return Field(schema, types, has_variants=True)
        (only,) = others
        beside = {name: value for name, value in schema.items() if name != key}
        return replace(only, schema=only.schema | beside, types=types)

    def _types(self, schema: Node) -> frozenset[str]:
        if "const" in schema or "enum" in schema:
            values = [schema["const"]] if "const" in schema else schema["enum"]
            return frozenset(_TYPE_NAMES[type(value)] for value in values)
        if "type" in schema:
            return frozenset(self._document.types(schema))
        return frozenset({"object"}) if "properties" in schema else _TYPES

    def _flat(self, node: Node | bool, depth: int = 0) -> Node:
        """Returns the keywords of `node`, together with those of its reference and `allOf`."""
        self._visits += 1
        if not isinstance(node, dict) or depth > 16 or self._visits > 2 * _MOST_VISITS:
            return {}
        parts = list(node.get("allOf", ()))
        if "$ref" in node:
            parts.append(self._document.target(node, "$ref"))
        merged: Node = {}
        for part in [*(self._flat(each, depth + 1) for each in parts), node]:
            joined: Node = {}
            if "properties" in merged:
                joined["properties"] = merged["properties"] | part.get("properties", {})
            if "required" in merged:
                joined["required"] = sorted({*merged["required"], *part.get("required", ())})
            merged |= part | joined
        return {key: value for key, value in merged.items() if key not in ("$ref", "allOf")}
