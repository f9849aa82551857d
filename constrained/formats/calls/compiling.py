"""A tool's schema, compiled once for each vocabulary."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from ...caching import Cache
from ...errors import FormatError, OptionError
from ...vocabulary import Vocabulary
from ..compile import CompiledFormat, json_format
from ..matcher import FormatSettings
from ..schema import Schema, SchemaSource, compile_schema, read_format
from ..schema.shapes import Object, Shape, Union


class Parameters:
    """The schema of a tool's arguments. Each of its values is compiled when a call reaches it."""

    def __init__(self, schema: Schema, vocabulary: Vocabulary, settings: FormatSettings):
        self.schema = schema
        self.objects = [shape for shape in schema.root.shapes if isinstance(shape, Object)]
        self._vocabulary = vocabulary
        self._settings = settings
        self._formats: Cache[Shape, CompiledFormat] = Cache()

    def format_of(self, shape: Shape) -> CompiledFormat:
        def build() -> CompiledFormat:
            part = replace(self.schema, root=Union([shape]))
            return json_format(part, self._vocabulary, self._settings)

        return self._formats.fetch(shape, build)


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
