"""The shortest JSON text of each shape, and of what is left of an open container."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Hashable, Iterator
from itertools import islice
from typing import Any

from ...checkpoints import checkpoint
from ..schema.shapes import Array, Literals, Object, Shape, Union, item, members
from ..schema.strings import String
from .distinct import Distinct
from .escapes import encode
from .frames import Syntax
from .names import values_of

MAX_LENGTH = 2**20
"""A value whose shortest text is longer counts as having none."""

Lookup = Callable[[Union], bytes | None]


class Shortest:
    """The shortest JSON texts of one schema's shapes, written with one format's separators.

    Get it with `shortest_of`.
    """

    def __init__(self, syntax: Syntax):
        self._syntax = syntax
        self._texts: dict[Union, bytes | None] = {}
        self._remainders: dict[tuple[Object, int, bool], bytes | None] = {}
        self._fillers: dict[Array, dict[Hashable, bytes]] = {}
        self._filling: set[Array] = set()
        self._lock = threading.RLock()
        self.is_exact = True
        """False once a text repeats an item of a unique array, for want of enough fillers."""

    def value(self, union: Union) -> bytes | None:
        """Return the shortest JSON text of any shape of `union`, or None if it has none."""
        if union not in self._texts:
            with self._lock:
                self._solve(union)
        return self._texts[union]

    def fillers(self, shape: Array) -> dict[Hashable, bytes]:
        """Return `min_items` different items for a unique array, or none if too few were found."""
        if shape not in self._fillers:
            with self._lock:
                if shape.prefix or shape in self._filling:
                    return {}
                self._filling.add(shape)
                try:
                    found = Distinct(self._syntax, self.value).values(shape.items, shape.min_items)
                finally:
                    self._filling.remove(shape)
                self._fillers[shape] = found if len(found) == shape.min_items else {}
        return self._fillers[shape]

    def remainder(
        self, shape: Array | Object, used: int, count: int, seen: Container[Any]
    ) -> bytes | None:
        """Return the shortest text that closes a container after `count` whole members.

        `used` holds the declared keys that can no longer come, and `seen` the other keys or the
        items.
        """
        if isinstance(shape, Array):
            return self._items(shape, count, seen, self.value)
        if count < shape.min_properties:
            return self._properties(shape, used, count, seen, self.value)
        key = shape, self._syntax.keys(shape).required & used, count > 0
        if key not in self._remainders:
            self._remainders[key] = self._properties(shape, used, count, seen, self.value)
        return self._remainders[key]

    def _solve(self, root: Union) -> None:
        """Find the shortest text of `root` and of all unions that it needs.

        A schema may be recursive, so the texts are improved in rounds until none changes.
        """
        found: dict[Union, bytes | None] = {}
        pending = [root]
        while pending:
            union = pending.pop()
            if union not in found and union not in self._texts:
                found[union] = None
                pending += (needed for shape in union.shapes for needed in _needed(shape))

        def lookup(union: Union) -> bytes | None:
            """Return the best text of `union` so far, and note if it may still
            improve in this round.
            """
            text = found[union] if union in found else self._texts[union]
            if union in unsettled:
                early.add(union)
            return text

        changed: set[Union] = set(found)
        early = changed
        while changed & early:
            unsettled, changed, early = set(found), set(), set()
            for union in reversed(found):
                checkpoint()
                known = found[union]
                texts = filter(None, [known, *(self._text(s, lookup) for s in union.shapes)])
                found[union] = min(texts, key=len, default=None)
                unsettled.remove(union)
                if found[union] is not known:
                    changed.add(union)
        self._texts.update(found)

    def _text(self, shape: Shape, lookup: Lookup) -> bytes | None:
        """Return the shortest text of `shape`, where `lookup` gives the texts of its members."""
        if isinstance(shape, Literals):
            strings, others = (values_of(shape, way).texts[:1] for way in (True, False))
            texts = [*(b'"%s"' % encode(text) for text in strings), *map(str.encode, others)]
            return min(texts, key=len, default=None)
        if isinstance(shape, Array):
            rest = self._items(shape, 0, (), lookup)
            return rest and b"[" + rest
        if isinstance(shape, Object):
            rest = self._properties(shape, 0, 0, (), lookup)
            return rest and b"{" + rest
        if (text := shape.start.ending) is None:
            return None
        return b'"%s"' % encode(text) if isinstance(shape, String) else text.encode()

    def _items(
        self, shape: Array, count: int, seen: Container[Any], lookup: Lookup
    ) -> bytes | None:
        """Return the items that an array still needs after `count`, with its closing bracket."""
        if shape.min_items > MAX_LENGTH:
            return None
        if shape.unique and shape.min_items > max(count, 1):
            if fillers := self.fillers(shape):
                unused = (text for value, text in fillers.items() if value not in seen)
                return self._joined(list(islice(unused, shape.min_items - count)), count, b"]")
            self.is_exact = False
        texts = [lookup(item(shape, index)) for index in range(count, shape.min_items)]
        return self._joined(texts, count, b"]")

    def _properties(
        self, shape: Object, used: int, count: int, seen: Container[str], lookup: Lookup
    ) -> bytes | None:
        """Return the members that an object still needs after `count`, with its closing brace."""

        def member(name: str, value: Union) -> bytes | None:
            """Write the key `name` with the shortest text of `value`."""
            text = lookup(value)
            return text and b'"%s"%s%s' % (encode(name), self._syntax.colon, text)

        def declared(chosen: int) -> list[tuple[int, bytes | None]]:
            """Write each declared key in the bit set `chosen` as a member, paired with its bit."""
            return [
                (keys.bits[key], member(key, shape.properties[key])) for key in keys.among(chosen)
            ]

        keys = self._syntax.keys(shape)
        chosen = declared(keys.required & ~used)
        if (lacking := shape.min_properties - count - len(chosen)) > 0:
            spare = declared(keys.usable & ~keys.required & ~used)
            for names, value in shape.extras:
                fresh = islice(fresh_keys(shape, names, "", seen), min(lacking, MAX_LENGTH // 8))
                spare += [(keys.every + 1, member(key, value)) for key in fresh]
            usable = sorted((pair for pair in spare if pair[1]), key=lambda p: len(p[1] or b""))
            if len(usable) < lacking:
                return None
            chosen = sorted(chosen + usable[:lacking], key=lambda pair: pair[0])
        return self._joined([text for _, text in chosen], count, b"}")

    def _joined(self, texts: list[bytes | None], count: int, bracket: bytes) -> bytes | None:
        """Join the members that follow `count` earlier ones, and close the container.

        The result is None if a member has no text, or if the whole is too long.
        """
        whole = [text for text in texts if text]
        if len(whole) < len(texts) or sum(map(len, whole)) > MAX_LENGTH:
            return None
        return self._syntax.comma.join([b"", *whole] if count else whole) + bracket


def shortest_of(syntax: Syntax) -> Shortest:
    """Return the table of shortest JSON texts for the format that `syntax` belongs to, creating it
    on first use.
    """
    shortest: Shortest = syntax.memo.get(Shortest) or syntax.memo.setdefault(
        Shortest, Shortest(syntax)
    )
    return shortest


def fresh_keys(shape: Object, names: String, prefix: str, seen: Container[str]) -> Iterator[str]:
    """Yield keys that an object of `shape` neither declares nor has `seen`, shortest first.

    Each starts with `prefix`, and fits the string shape `names`.
    """
    keys = (prefix + rest for rest in names.completions(prefix))
    return (key for key in keys if key not in shape.properties and key not in seen)


def _needed(shape: Shape) -> Iterator[Union]:
    """Yield the unions of the members that the shortest text of `shape` may hold."""
    if isinstance(shape, Array):
        yield from (item(shape, at) for at in range(min(shape.min_items, len(shape.prefix) + 1)))
    elif isinstance(shape, Object):
        if shape.min_properties > len(shape.required):
            yield from members(shape)
        else:
            yield from (value for name, value in shape.properties.items() if name in shape.required)
