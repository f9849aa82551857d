"""Binding a compiled schema to the source text of one request.

A schema is compiled with no source, and cached so. Each quote is then a gap: a condition that the
shapes do not hold. Binding closes those gaps in a copy, which lives only as long as its request.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from ...errors import SchemaError
from ..schema import Schema
from ..schema.building import SHARED, Loose, reachable
from ..schema.formulas import Gap, Location
from ..schema.pruning import prune
from ..schema.shapes import Array, Literals, Object, Shape, Union
from ..schema.strings import String
from .source import Source
from .spans import QuoteShape


def bind_source(schema: Schema, source: Source) -> Schema:
    """Return a copy of `schema` whose quotes allow only the spans of `source`.

    Raises:
        SchemaError: Every valid answer needs a quote that `source` does not hold.
    """
    copies = {union: Union() for union in reachable(schema.root) - set(SHARED.values())}
    gaps_at = {(union, id(shape)): gaps for union, shape, gaps in schema.loose}
    binder, loose = _Binder(source), []
    for union, twin in copies.items():
        for shape in union.shapes:
            bound, gaps = binder.bind(
                _pointing_to(copies, shape), gaps_at.get((union, id(shape)), ())
            )
            if bound is not None and not any(bound is other for other in twin.shapes):
                twin.shapes.append(bound)
            if bound is not None and gaps:
                loose.append(Loose(twin, bound, gaps))
    if binder.unmet or schema.has_unique_items:
        prune(list(copies.values()))
    root = copies.get(schema.root, schema.root)
    if not root.shapes:
        raise _too_few_spans(schema, binder.unmet or binder.met)
    return replace(schema, root=root, loose=loose, holds_quote=source.locate)


class _Binder:
    """Turns the string shapes of quotes into `QuoteShape`s.

    Quotes with the same lengths share one.
    """

    def __init__(self, source: Source):
        self._source = source
        self._spans: dict[QuoteShape, QuoteShape] = {}
        self.met: list[Location] = []
        self.unmet: list[Location] = []
        """The keywords of the quotes that no span of the source fits."""

    def bind(self, shape: Shape, gaps: tuple[Gap, ...]) -> tuple[Shape | None, tuple[Gap, ...]]:
        """Restrict `shape` to texts from the source, if one of its `gaps` marks it as a quote.

        Return the new shape, or None if the source has no text that fits it, and the conditions
        that the mask still does not enforce.
        """
        quote = next((gap.location for gap in gaps if gap.is_quote), None)
        if quote is None or not isinstance(shape, String | Literals):
            return shape, gaps
        gaps = tuple(gap for gap in gaps if not gap.is_quote)
        bound: Shape | None
        if isinstance(shape, Literals):
            held = tuple(value for value in shape.values if self._source.locate(str(value)))
            bound = Literals(held) if held else None
        else:
            spans = QuoteShape(max(shape.min_length, 1), shape.max_length, source=self._source)
            spans = self._spans.setdefault(spans, spans)
            bound = None if spans.is_empty() else spans
            if shape.patterns or shape.not_patterns or shape.excluded:
                where = Location(quote.node, "pattern") if "pattern" in quote.node else quote
                problem = "the mask holds a quote to its source and its lengths, and to no more"
                gaps += (Gap(where, problem, "Use either a quote or a pattern."),)
        (self.unmet if bound is None else self.met).append(quote)
        return bound, gaps


def _pointing_to(copies: dict[Union, Union], shape: Shape) -> Shape:
    """Return a copy of an array or object `shape` in which each member's `Union` is replaced by its
    entry in `copies`. Any other shape is returned as it is.
    """

    def twin(union: Union) -> Union:
        """Return the copy of `union`, or `union` itself if all schemas share it."""
        return copies.get(union, union)

    if isinstance(shape, Array):
        return replace(shape, prefix=tuple(map(twin, shape.prefix)), items=twin(shape.items))
    if isinstance(shape, Object):
        shape = copy(shape)
        shape.properties = {name: twin(value) for name, value in shape.properties.items()}
        shape.extras = tuple((keys, twin(value)) for keys, value in shape.extras)
    return shape


def _too_few_spans(schema: Schema, quotes: list[Location]) -> SchemaError:
    """Return the error for a schema that no answer fits, which points at the first of `quotes`."""
    problem = "unsatisfiable: the source has no span, or too few, that this quote could be"
    remedy = "Pass the text to quote as `source`, loosen the lengths, or make the quote optional."
    return schema.document.error(quotes[0], problem, remedy)
