"""Finding where each value of an answer stands in the source text, for `Reply.sources`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from ..formats.compile import CompiledFormat
from ..formats.quotes.source import Source, source_of
from ..formats.quotes.spans import QuoteShape
from ..formats.schema.document import escape
from ..formats.schema.shapes import Array, Literals, Object, Shape, Union, item
from ..options import Settings

Offsets = tuple[int, int]
Path = tuple[str | int, ...]

_NUMERIC = re.compile(r"-?[0-9.]+")


def find_sources(
    format: CompiledFormat | None, content: str, settings: Settings
) -> dict[str, Offsets | None]:
    """Map the JSON pointer of each string and number in a valid answer to its place in the source.

    The place is None for a value that the source does not hold. Nulls, booleans and the values of
    enums get no entry. A value that the items of an array repeat takes the next place each time.
    """
    if settings.source is None or format is None or format.schema is None:
        return {}
    from ..spellings import Spellings  # Its libraries are slow to import.

    source = source_of(settings.source, whole_words=settings.whole_words)
    spellings = Spellings(source.text)
    found: dict[str, Offsets | None] = {}
    taken: dict[tuple[Any, ...], int] = {}
    answer = json.loads(content, parse_float=Decimal)
    for path, value, shapes in _scalars(answer, format.schema.root):
        # The same value in the same field, in whichever item.
        repeat = value, *(step for step in path if isinstance(step, str))
        start = taken.get(repeat, 0)
        place = _exact_place(value, shapes, source, start)
        if place is None and (places := spellings.find(value)):
            place = next((other for other in places if other[0] >= start), places[0])
        taken[repeat] = place[1] if place else 0
        found["".join(f"/{escape(step)}" for step in path)] = place
    return found


def _exact_place(value: Any, shapes: Sequence[Shape], source: Source, start: int) -> Offsets | None:
    """Return the offsets at which the string `value` stands verbatim in `source`, or None.

    A place from `start` on is preferred. Numbers give None, and so do numeric strings that the
    schema does not mark as quotes.
    """
    is_quote = any(isinstance(shape, QuoteShape) for shape in shapes)
    # A number in a string is looked up by its value, or 2.499 would be found in "2.499,00".
    if not isinstance(value, str) or (_NUMERIC.fullmatch(value) and not is_quote):
        return None
    return source.locate(value, start) or source.locate(value)


def _scalars(answer: Any, root: Union) -> Iterator[tuple[Path, Any, list[Shape]]]:
    """Yield the path, the value and the allowed shapes of each string and number in `answer`.

    Values that the schema lists in an enum or a constant are left out.
    """
    pending: list[tuple[Path, Any, list[Shape]]] = [((), answer, root.shapes)]
    while pending:
        path, value, shapes = pending.pop()
        if isinstance(value, dict | list):
            members = list(value.items() if isinstance(value, dict) else enumerate(value))
            pending += (((*path, key), it, _member(shapes, key)) for key, it in reversed(members))
        elif not (value is None or isinstance(value, bool) or _is_listed(value, shapes)):
            yield path, value, shapes


def _member(shapes: Sequence[Shape], key: str | int) -> list[Shape]:
    """Return the shapes that the containers among `shapes` allow at `key`."""
    unions: list[Union] = []
    for shape in shapes:
        if isinstance(shape, Array) and isinstance(key, int):
            unions.append(item(shape, key))
        elif isinstance(shape, Object) and key in shape.properties:
            unions.append(shape.properties[str(key)])
        elif isinstance(shape, Object) and isinstance(key, str):
            unions += (value for keys, value in shape.extras if keys.accepts(key))
    return [shape for union in dict.fromkeys(unions) for shape in union.shapes]


def _is_listed(value: Any, shapes: Sequence[Shape]) -> bool:
    """Tell whether `value` is one of the values of an enum or a constant among `shapes`."""
    plain = float(value) if isinstance(value, Decimal) else value
    listed = (it for shape in shapes if isinstance(shape, Literals) for it in shape.values)
    return any(it == plain and not isinstance(it, bool) for it in listed)
