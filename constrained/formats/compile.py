"""Compiling a user's format into matchers.

Each format is compiled once for a vocabulary, and cached.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..caching import Cache, cached_property
from ..errors import SchemaWarning
from ..vocabulary import Vocabulary
from .json.matcher import JsonFormat
from .matcher import FormatSettings, Matcher
from .quotes.binding import bind_source
from .quotes.source import source_of
from .schema import Schema, compile_schema, read_format
from .schema.sizes import roomy_tokens
from .types import Choice, Grammar, Regex


@dataclass(eq=False)
class CompiledFormat:
    """A format compiled for one vocabulary.

    Threads may share it, and each reply starts from `matcher()`.
    """

    vocabulary: Vocabulary
    matcher: Callable[[], Matcher]
    parse: Callable[[str], Any]
    """Returns an answer's value, or raises a ValueError that says why the answer is not valid."""
    is_json: bool = False
    unenforced: Sequence[SchemaWarning] = ()
    bound: Callable[[], float] | None = None
    """Returns an upper bound on the tokens of the shortest answer, more quickly than finding it."""
    estimate: Callable[[], float] | None = None
    """Computes `roomy_tokens`."""
    schema: Schema | None = None

    def __post_init__(self) -> None:
        self.derived: Cache[Hashable, Any] = Cache()
        """A cache for what higher layers work out for this format. It is freed with the format."""

    @cached_property
    def shortest(self) -> bytes | None:
        """The shortest answer, or None if it is too long to be found."""
        return self.matcher().ending()

    @cached_property
    def shortest_tokens(self) -> int:
        """The number of tokens that spell the shortest answer."""
        return len(self.vocabulary.spell(self.shortest or b"") or ())

    @cached_property
    def roomy_tokens(self) -> float:
        """A number of tokens that is enough for any ordinary answer, or infinity if the format sets
        no limit.
        """
        return math.inf if self.estimate is None else self.estimate()


def compile_format(
    format: Any, vocabulary: Vocabulary, settings: FormatSettings
) -> CompiledFormat | None:
    """Compile any format that a user may give, or return None if it constrains nothing."""
    if format is None or (isinstance(format, Mapping) and format == {"type": "text"}):
        return None
    compiled = vocabulary.table(_compiled_formats)
    if isinstance(format, Regex | Choice | Grammar):
        return compiled.fetch(format, lambda: _compile_text(format, vocabulary))
    given = read_format(format)
    # The cache keeps these, so they must not hold the request's source or its tools.
    layout = FormatSettings(
        max_whitespace=settings.max_whitespace,
        separators=settings.separators,
        unique_keys=settings.unique_keys,
        key_order=settings.key_order,
        max_digits=settings.max_digits,
    )
    found = compiled.fetch(
        (given.key, layout),
        lambda: json_format(compile_schema(given, strict=False), vocabulary, layout),
    )
    assert found.schema is not None
    schema = for_request(found.schema, settings)
    return found if schema is found.schema else json_format(schema, vocabulary, layout)


def for_request(schema: Schema, settings: FormatSettings) -> Schema:
    """Return a cached `schema` with its quote fields tied to this request's source text.

    A schema with no quote, or a request with no source, gives `schema` itself. With `strict`, a
    keyword that the mask cannot enforce raises `SchemaError`.
    """
    if schema.has_quotes and settings.source is not None:
        schema = bind_source(schema, source_of(settings.source, whole_words=settings.whole_words))
    if settings.strict:
        schema.refuse_unenforced()
    return schema


def _compiled_formats(vocabulary: Vocabulary) -> Cache[Hashable, CompiledFormat]:
    """Make a vocabulary's cache of compiled formats."""
    return Cache(50_000)


def json_format(schema: Schema, vocabulary: Vocabulary, settings: FormatSettings) -> CompiledFormat:
    """Wrap a compiled schema as a format. Its JSON states are built on first use."""
    # In a cache, so that its states are let go even if a processor keeps the format for ever.
    kept: Cache[None, JsonFormat] = Cache()

    def format() -> JsonFormat:
        """Return the schema's `JsonFormat`, building it again if the caches were cleared."""
        return kept.fetch(None, lambda: JsonFormat(schema, vocabulary, settings))

    def bound() -> float:
        """Return a quick upper bound on the tokens of the shortest answer, by counting bytes.

        The result is infinite if some byte has no token, or if an array's items must be unique.
        """
        # Where items must differ, only the search can tell that it will succeed.
        is_plain = vocabulary.spells_every_byte and not schema.has_unique_items
        return format().bounds.size(schema.root) if is_plain else math.inf

    return CompiledFormat(
        vocabulary,
        lambda: format().start,
        schema.parse,
        is_json=True,
        unenforced=schema.unenforced,
        bound=bound,
        estimate=lambda: roomy_tokens(schema.root, vocabulary),
        schema=schema,
    )


def _compile_text(format: Regex | Choice | Grammar, vocabulary: Vocabulary) -> CompiledFormat:
    """Compile a format whose answer is plain text."""
    # Imported here, so that JSON does not pay for the other engines.
    from .grammar import compile_grammar
    from .regular import compile_regular, longest_answer

    if isinstance(format, Grammar):
        grammar = compile_grammar(format, vocabulary)
        return CompiledFormat(vocabulary, grammar.matcher, grammar.parse)
    regular = compile_regular(format, vocabulary)
    return CompiledFormat(
        vocabulary,
        regular.matcher,
        regular.parse,
        estimate=lambda: longest_answer(format, vocabulary) + 1,
    )
