"""A tool's schema, compiled once for each vocabulary."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from ...caching import Cache, cached_property
from ...errors import FormatError, OptionError
from ...vocabulary import Vocabulary
from ..compile import CompiledFormat, for_request, json_format
from ..json.bounds import Bounds
from ..json.frames import Frame, Syntax
from ..matcher import FormatSettings
from ..schema import Schema, SchemaSource, compile_schema, read_format
from ..schema.building import shapes_in
from ..schema.shapes import ANY, Array, Object, Shape, Union
from ..schema.strings import String

_NESTING = 6  # More containers than any token opens.


class Parameters:
    """The schema of a tool's arguments. Each of its values is compiled when a call reaches it."""

    def __init__(self, schema: Schema, vocabulary: Vocabulary, settings: FormatSettings):
        self.schema = schema
        self.objects = [shape for shape in schema.root.shapes if isinstance(shape, Object)]
        self.vocabulary = vocabulary
        self.shapes = shapes_in(schema.root)
        self._settings = settings
        self._formats: Cache[Shape, CompiledFormat] = Cache()

    @cached_property
    def longest(self) -> tuple[float, int]:
        """Two upper bounds for finishing the arguments from any point: the bytes of JSON that it
        takes, and the number of object members that it adds.
        """
        syntax = Syntax(self._settings)
        size = Bounds(syntax, _NESTING).after_any_token(Frame.top(syntax, self.schema.root))
        objects = (shape for shape in self.shapes if isinstance(shape, Object))
        return size, 1 + sum(1 + max(len(it.required), it.min_properties) for it in objects)

    def format_of(self, shape: Shape) -> CompiledFormat:
        """Return the JSON format of one `shape` inside the arguments, compiled on first use."""

        def build() -> CompiledFormat:
            """Compile a JSON format that allows only `shape`."""
            part = replace(self.schema, root=Union([shape]))
            return json_format(part, self.vocabulary, self._settings)

        return self._formats.fetch(shape, build)


def _close_records(schema: Schema) -> None:
    """Forbid undeclared keys in each object of `schema`, unless it asks for other keys.

    The items of a unique array keep theirs, as they may need them to differ.
    """
    inviting: list[set[str]] = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        """Record the declared keys of a schema that sets `additionalProperties` to true or to a
        schema, and return `node` unchanged.
        """
        match node:
            case {"properties": dict(declared), "additionalProperties": True | {}} if declared:
                inviting.append(set(declared))
        return node

    json.loads(json.dumps(schema.document.root), object_hook=note)
    shapes = shapes_in(schema.root)
    unique = shapes_in(Union([it for it in shapes if isinstance(it, Array) and it.unique]))
    for shape in set(shapes).difference(unique):
        if isinstance(shape, Object) and _is_record(shape, inviting):
            shape.extras = ()


def _is_record(shape: Object, inviting: list[set[str]]) -> bool:
    """Return whether the undeclared keys of the object `shape` can safely be forbidden.

    That is so if it declares enough keys, says nothing of any others, and does not match an entry
    of `inviting`: the declared keys of each schema that explicitly allows `additionalProperties`.
    """
    if any(keys <= shape.properties.keys() for keys in inviting):
        return False
    plain_extras = all(value is ANY and names == String() for names, value in shape.extras)
    usable = sum(bool(value.shapes) for value in shape.properties.values())
    return plain_extras and usable >= max(shape.min_properties, 1)


def compile_parameters(
    name: str, given: Any, vocabulary: Vocabulary, settings: FormatSettings
) -> Parameters:
    """Compile the schema `given` for the arguments of the tool `name`, or take it from a cache.

    Of the `settings`, only `strict` and the source count. A schema that is invalid, or that allows
    no object, raises `OptionError`.
    """
    # A call's layout is its family's, whatever was asked of the answer.
    own = FormatSettings(key_order="any")

    def build(source: SchemaSource) -> Parameters:
        """Compile the schema, and forbid the undeclared keys that it does not ask for."""
        schema = compile_schema(source, strict=False)
        _close_records(schema)
        return Parameters(schema, vocabulary, own)

    try:
        source = read_format(dict(given) if isinstance(given, Mapping) else given)
        parameters = vocabulary.table(_compiled).fetch(source, lambda: build(source))
        if (schema := for_request(parameters.schema, settings)) is not parameters.schema:
            parameters = Parameters(schema, vocabulary, own)
    except FormatError as error:
        raise OptionError(f"the tool {name!r} has bad parameters: {error}") from error
    if not parameters.objects:
        raise OptionError(f"the parameters of the tool {name!r} must be an object")
    return parameters


def _compiled(vocabulary: Vocabulary) -> Cache[Hashable, Parameters]:
    """Create the empty cache in which a vocabulary keeps the compiled schemas of tools."""
    return Cache()
