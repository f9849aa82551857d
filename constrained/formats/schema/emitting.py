"""The JSON Schema that llguidance compiles, written from the shapes."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

from ...errors import FormatError, SchemaError
from .keys import key_patterns
from .limits import MAX_DEPTH
from .numbers import Number
from .shapes import ANY, EMPTY, Array, Literals, Object, Union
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


class Emitter:
    """Writes each union in place, and moves it to `$defs` if it is met again."""

    def __init__(self) -> None:
        self.written: dict[Union, Json] = {}
        self.loosened: list[tuple[Union, str, str]] = []
        """The unions in which a shape had to be widened, each with a keyword and the reason."""
        self._names: dict[Union, str] = {}

    def emit(self, root: Union) -> Json:
        schema = self._union(root, 1)
        assert isinstance(schema, dict)
        definitions = {}
        for union, name in self._names.items():
            written = self.written[union]
            definitions[name] = written.copy()
            written.clear()
            written["$ref"] = f"#/$defs/{name}"
        return {**schema, "$defs": definitions} if definitions else {**schema}

    def _union(self, union: Union, depth: int) -> Json | bool:
        schema = _SHARED.get(union)
        if schema is not None:
            return schema
        shapes = union.shapes
        if not shapes:
            return False
        if union in self.written:
            self._define(union)
            return self.written[union]
        if depth > MAX_DEPTH:
            problem = f"an answer can pass through more than the limit of {MAX_DEPTH} subschemas"
            raise SchemaError(problem, "", "$ref", "Make the chain of references shorter.")
        schema = self.written[union] = {}
        if depth % _MAX_INLINED == 0:
            self._define(union)
        options = []
        for index, shape in enumerate(shapes):
            if isinstance(shape, Object):
                options.append(self._object(shape, union, depth + 1))
            elif isinstance(shape, Array):
                options.append(self._array(shape, depth + 1))
            elif isinstance(shape, Literals):
                options.append({"enum": list(shape.values)})
            else:
                options.append(self._leaf(shape, union, index))
        schema.update(options[0] if len(options) == 1 else {"anyOf": options})
        return schema

    def _define(self, union: Union) -> None:
        self._names.setdefault(union, str(len(self._names)))

    def _object(self, shape: Object, union: Union, depth: int) -> Json:
        properties = {}
        for name, value in shape.properties.items():
            properties[name] = self._union(value, depth)
        schema: Json = {"type": "object", "properties": properties}
        if shape.required:
            schema["required"] = [name for name in properties if name in shape.required]
        rest = shape.extras[0][1] if shape.extras else EMPTY
        if shape.extras and shape.extras[0][0] != ANY_STRING:
            try:
                patterns, rest = key_patterns(shape)
            except FormatError as error:
                self.loosened.append((union, "patternProperties", str(error)))
                shape.extras, patterns, rest = ((ANY_STRING, ANY),), {}, ANY
            schema["patternProperties"] = {p: self._union(v, depth) for p, v in patterns.items()}
        if rest is not ANY:
            schema["additionalProperties"] = self._union(rest, depth)
        return schema

    def _array(self, shape: Array, depth: int) -> Json:
        schema: Json = {"type": "array"}
        if shape.prefix:
            schema["prefixItems"] = [self._union(item, depth) for item in shape.prefix]
        schema["items"] = self._union(shape.items, depth)
        if shape.min_items:
            schema["minItems"] = shape.min_items
        if shape.max_items is not None:
            schema["maxItems"] = shape.max_items
        return schema

    def _leaf(self, leaf: String | Number, union: Union, index: int) -> Json:
        try:
            return _leaf_schema(leaf)
        except FormatError as error:
            keyword, looser = _loosen(leaf)
            self.loosened.append((union, keyword, str(error)))
            union.shapes[index] = looser
            return self._leaf(looser, union, index)


@lru_cache(maxsize=4096)
def _leaf_schema(leaf: String | Number) -> Json:
    return leaf.to_schema()


def _loosen(leaf: String | Number) -> tuple[str, String | Number]:
    """`leaf` without the keyword that is most likely too much for llguidance."""
    if isinstance(leaf, String):
        return "pattern", String(leaf.min_length, leaf.max_length)
    if leaf.multiple_of is not None:
        return "multipleOf", replace(leaf, multiple_of=None)
    if leaf.minimum is None or (leaf.maximum is not None and leaf.maximum > -leaf.minimum):
        return "maximum", replace(leaf, maximum=None, exclusive_maximum=False)
    return "minimum", replace(leaf, minimum=None, exclusive_minimum=False)
