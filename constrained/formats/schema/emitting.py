"""The JSON Schema that llguidance compiles, written from the shapes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from ...errors import SchemaError
from .limits import MAX_DEPTH
from .numbers import Number
from .shapes import ANY, Array, Literals, Object, Shape, Union
from .strings import String
from .terms import ANY_STRING

Json = dict[str, Any]

# llguidance's JSON reader stops at 128 levels, and a union may take four.
_MAX_INLINED = 16
TYPE_UNIONS = {
    "object": Union([ANY.shapes[0]]),
    "array": Union([ANY.shapes[1]]),
    "string": Union([ANY_STRING]),
    "number": Union([Number()]),
    "integer": Union([Number(integer=True)]),
    "boolean": Union([Literals((True, False))]),
    "null": Union([Literals((None,))]),
}
"""Finished unions that every graph may point to, and none may change."""
_SHARED: dict[Union, Json] = {ANY: {}, **{u: {"type": name} for name, u in TYPE_UNIONS.items()}}


@lru_cache(maxsize=4096)
def leaf_schema(leaf: String | Number) -> Json:
    return leaf.to_schema()


key_pattern = lru_cache(maxsize=1024)(String.to_pattern)


class Emitter:
    """Writes each union in place, and moves it to `$defs` if it is met again."""

    def __init__(self) -> None:
        self._written: dict[Union, Json] = {}
        self._definitions: dict[str, Json] = {}
        self._names: dict[Union, str] = {}

    def emit(self, root: Union) -> Json:
        schema = self._union(root, 1)
        for union, name in self._names.items():
            written = self._written[union]
            self._definitions[name] = written.copy()
            written.clear()
            written["$ref"] = f"#/$defs/{name}"
        assert isinstance(schema, dict)
        return {**schema, "$defs": self._definitions} if self._definitions else {**schema}

    def reached(self, union: Union) -> bool:
        return union in self._written

    def _union(self, union: Union, depth: int) -> Json | bool:
        schema = _SHARED.get(union)
        if schema is not None:
            return schema
        shapes = union.shapes
        if not shapes:
            return False
        if union in self._written:
            self._define(union)
            return self._written[union]
        if depth > MAX_DEPTH:
            problem = f"an answer can pass through more than the limit of {MAX_DEPTH} subschemas"
            raise SchemaError(problem, "", "$ref", "Make the chain of references shorter.")
        schema = self._written[union] = {}
        if depth % _MAX_INLINED == 0:
            self._define(union)
        if len(shapes) == 1:
            schema.update(self._shape(shapes[0], depth + 1))
        else:
            schema["anyOf"] = options = []
            for shape in shapes:
                options.append(self._shape(shape, depth + 1))
        return schema

    def _define(self, union: Union) -> None:
        self._names.setdefault(union, str(len(self._names)))

    def _shape(self, shape: Shape, depth: int) -> Json:
        if isinstance(shape, Object):
            properties = {}
            for name, value in shape.properties.items():
                properties[name] = self._union(value, depth)
            schema: Json = {"type": "object", "properties": properties}
            if shape.required:
                schema["required"] = [name for name in properties if name in shape.required]
            if not shape.extras:
                schema["additionalProperties"] = False
            elif shape.extras[0][0] != ANY_STRING:
                schema.update(self._patterns(shape.extras, depth))
            elif shape.extras[0][1] is not ANY:
                schema["additionalProperties"] = self._union(shape.extras[0][1], depth)
            return schema
        if isinstance(shape, Array):
            schema = {"type": "array"}
            if shape.prefix:
                schema["prefixItems"] = [self._union(item, depth) for item in shape.prefix]
            schema["items"] = self._union(shape.items, depth)
            if shape.min_items:
                schema["minItems"] = shape.min_items
            if shape.max_items is not None:
                schema["maxItems"] = shape.max_items
            return schema
        if isinstance(shape, Literals):
            return {"enum": list(shape.values)}
        return leaf_schema(shape)

    def _patterns(self, extras: tuple[tuple[String, Union], ...], depth: int) -> Json:
        patterns = {key_pattern(keys): self._union(value, depth) for keys, value in extras}
        return {"patternProperties": patterns, "additionalProperties": False}
