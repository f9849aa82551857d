"""A tool's schema, compiled once for each vocabulary."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ...caching import Cache
from ...errors import FormatError, OptionError
from ...vocabulary import Vocabulary
from ..compile import CompiledFormat, json_format
from ..json.bounds import Bounds
from ..json.frames import Frame, Syntax
from ..matcher import FormatSettings
from ..schema import Schema, SchemaSource, compile_schema, read_format
from ..schema.building import reachable
from ..schema.shapes import ANY, Object, Shape, Union

_NESTING = 6  # More containers than any token opens.


class Parameters:
    """The schema of a tool's arguments. Each of its values is compiled when a call reaches it."""

    def __init__(self, schema: Schema, vocabulary: Vocabulary, settings: FormatSettings):
        self.schema = schema
        self.objects = [shape for shape in schema.root.shapes if isinstance(shape, Object)]
        self._vocabulary = vocabulary
        self._shapes = [shape for union in reachable(schema.root) for shape in union.shapes]
        # No tool expects other keys beside its declared ones. Unique items may need them to differ.
        for shape in () if schema.has_unique_items else self._shapes:
            if isinstance(shape, Object) and _is_record(shape):
                shape.extras = ()
        self._settings = settings
        self._formats: Cache[Shape, CompiledFormat] = Cache()

    @cached_property
    def longest(self) -> tuple[float, int]:
        """At least the bytes of JSON that end the arguments after any start, and their members."""
        syntax = Syntax(self._settings)
        size = Bounds(syntax, _NESTING).after_any_token(Frame.top(syntax, self.schema.root))
        objects = (shape for shape in self._shapes if isinstance(shape, Object))
        return size, 1 + sum(1 + max(len(it.required), it.min_properties) for it in objects)

    def format_of(self, shape: Shape) -> CompiledFormat:
        def build() -> CompiledFormat:
            part = replace(self.schema, root=Union([shape]))
            return json_format(part, self._vocabulary, self._settings)

        return self._formats.fetch(shape, build)


def _is_record(shape: Object) -> bool:
    """Whether its declared keys say all there is to say."""
    plain_extras = all(value is ANY for _, value in shape.extras)
    return bool(shape.properties) and plain_extras and shape.min_properties <= len(shape.required)


def compile_parameters(
    name: str, given: Any, vocabulary: Vocabulary, *, strict: bool
) -> Parameters:
    # A call's layout is its family's, whatever was asked of the answer.
    own = FormatSettings(strict=strict, key_order="any")

    def build(source: SchemaSource) -> Parameters:
        return Parameters(compile_schema(source, strict=own.strict), vocabulary, own)

    try:
        source = read_format(dict(given) if isinstance(given, Mapping) else given)
        parameters = vocabulary.table(_compiled).fetch((source, own.strict), lambda: build(source))
    except FormatError as error:
        raise OptionError(f"the tool {name!r} has bad parameters: {error}") from error
    if not parameters.objects:
        raise OptionError(f"the parameters of the tool {name!r} must be an object")
    return parameters


def _compiled(vocabulary: Vocabulary) -> Cache[Hashable, Parameters]:
    return Cache()
