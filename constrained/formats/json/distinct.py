"""Short values that differ from one another, with which to fill an array of unique items."""

from __future__ import annotations

import heapq
import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count, islice
from typing import Any

from ...checkpoints import with_checkpoints
from ..schema.shapes import Array, Literals, Object, Shape, Union, item
from ..schema.strings import String
from .escapes import encode
from .frames import Syntax
from .names import values_of

_DEEPEST = 8
_VARIED_ITEMS = 4


class Distinct:
    """Lists the values of a union as its shortest value, changed in one place at a time.

    That misses values which differ only in several places, such as most rows of booleans.
    """

    def __init__(self, syntax: Syntax, shortest: Callable[[Union], bytes | None]):
        self._syntax, self._shortest = syntax, shortest

    def values(self, union: Union, wanted: int) -> dict[Hashable, bytes]:
        """Return up to `wanted` different values, short ones first, each with its JSON text."""
        found: dict[Hashable, bytes] = {}
        # Many texts may spell one value, as 1.5 and 1.50 do.
        for text in with_checkpoints(islice(self._of_union(union, 0), 8 * wanted + 256)):
            found.setdefault(value_of(text), text)
            if len(found) == wanted:
                break
        return found

    def _of_union(self, union: Union, depth: int) -> Iterator[bytes]:
        """Yield JSON texts of the values of `union`, short ones first. Some may repeat."""
        shapes = union.shapes if depth < _DEEPEST else ()
        return _by_length(self._of_shape(shape, depth + 1) for shape in shapes)

    def _of_shape(self, shape: Shape, depth: int) -> Iterator[bytes]:
        """Yield JSON texts of the values of `shape`, short ones first."""
        if isinstance(shape, Literals):
            strings = (b'"%s"' % encode(text) for text in values_of(shape, True).texts)
            return _by_length([strings, map(str.encode, values_of(shape, False).texts)])
        if isinstance(shape, Array):
            return self._arrays(shape, depth)
        if isinstance(shape, Object):
            return self._objects(shape, depth)
        if isinstance(shape, String):
            return (b'"%s"' % encode(text) for text in shape.completions(""))
        return map(str.encode, shape.completions(""))

    def _arrays(self, shape: Array, depth: int) -> Iterator[bytes]:
        """Yield the shortest array of `shape`, and then arrays with one item changed
        or more added.
        """
        least = shape.min_items
        if shape.unique and least > 1:
            # Each rotation of the same items is another array.
            items = [] if shape.prefix else list(self.values(shape.items, least).values())
            turns = range(least if len(items) == least else 0)
            yield from (self._joined(b"[%s]", items[at:] + items[:at]) for at in turns)
            return
        items = [self._shortest(item(shape, index)) or b"" for index in range(least)]

        def changed(index: int) -> Iterator[bytes]:
            """Yield the shortest array with each other value at `index`."""
            for text in self._of_union(item(shape, index), depth):
                yield self._joined(b"[%s]", [*items[:index], text, *items[index + 1 :]])

        def longer() -> Iterator[bytes]:
            """Yield the shortest array with one more item each time."""
            more = list(items)
            for index in count(least):
                if not (text := self._shortest(item(shape, index))):
                    return
                more.append(text)
                yield self._joined(b"[%s]", more)

        if all(items):
            yield self._joined(b"[%s]", items)
            if shape.unique:
                yield from changed(0)
            else:
                places = range(max(least - _VARIED_ITEMS, 0), least + 1)
                yield from _by_length([*map(changed, places), longer()])

    def _objects(self, shape: Object, depth: int) -> Iterator[bytes]:
        """Yield the shortest object of `shape`, and then objects with one member
        changed or added.
        """
        if shape.min_properties > len(shape.required):
            return
        values = {
            key: (self._shortest(value) or b"")
            for key, value in shape.properties.items()
            if key in shape.required
        }

        def written(key: str | None = None, text: bytes = b"") -> bytes:
            """Write the shortest object, with `text` as the value of `key` if that is given."""
            members = values if key is None else values | {key: text}
            keys = [name for name in shape.properties if name in members]
            keys += members.keys() - shape.properties.keys()
            colon = self._syntax.colon
            return self._joined(
                b"{%s}", (b'"%s"%s%s' % (encode(k), colon, members[k]) for k in keys)
            )

        def changed(key: str) -> Iterator[bytes]:
            """Yield the shortest object with each value of the declared `key`."""
            return (written(key, text) for text in self._of_union(shape.properties[key], depth))

        def extended(keys: String, value: Union) -> Iterator[bytes]:
            """Yield the shortest object with one undeclared key added, another each time."""
            if text := self._shortest(value):
                names = (key for key in keys.completions("") if key not in shape.properties)
                yield from (written(key, text) for key in names)

        if all(values.values()):
            yield written()
            has_room = shape.max_properties is None or shape.max_properties > len(values)
            extras = (extended(*pair) for pair in shape.extras if has_room)
            yield from _by_length(
                [*map(changed, shape.properties if has_room else values), *extras]
            )

    def _joined(self, brackets: bytes, members: Iterable[bytes]) -> bytes:
        """Put `members` between the `brackets`, with commas between them."""
        return brackets % self._syntax.comma.join(members)


def value_of(text: bytes) -> Hashable:
    """Parse a JSON text into a hashable value, which can be compared with the items that a unique
    array already has.
    """

    def frozen(value: Any) -> Hashable:
        """Turn a parsed JSON value into a hashable one, in which true differs from 1."""
        if isinstance(value, dict):
            return frozenset((key, frozen(member)) for key, member in value.items())
        if isinstance(value, list):
            return list, tuple(map(frozen, value))
        return (bool, json.dumps(value)) if isinstance(value, bool) else value

    return frozen(json.loads(text))


def _by_length(sources: Iterable[Iterator[bytes]]) -> Iterator[bytes]:
    """Merge streams of texts so that shorter texts come first."""
    return iter(heapq.merge(*sources, key=len))
