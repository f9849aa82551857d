"""A quick bound on the ending after any token, which tells that the cap is far off."""

from __future__ import annotations

import math
from functools import cache
from itertools import takewhile

from ..schema.building import shapes_in
from ..schema.numbers import Number
from ..schema.shapes import Array, Literals, Object, Shape, Union, members
from ..schema.strings import String
from .frames import Frame, Syntax
from .shortest import Shortest

_ESCAPE = 12  # The bytes of a character that a token has only begun.
_DEEPEST = 24  # Past it the shortest text is taken, which needs no recursion.
_VARIATION = 8  # What an item may have to grow by, to differ from the others.


class Bounds:
    """In bytes. A size counts as infinite while it is being worked out, so that cycles end."""

    def __init__(self, syntax: Syntax, openings: int):
        self._punctuation = len(syntax.comma) + len(syntax.colon) + 2
        self._shortest = Shortest(syntax)
        self._depth = 0
        self._openings = openings
        """The most containers that one token opens."""
        self._spare_members = cache(_spare_members)
        self._sizes: dict[Union | Shape, float] = {}
        self._longest: dict[tuple[Union, int], float] = {}

    def after_any_token(self, frame: Frame) -> float:
        bound = frame.container.bound or self._bound(frame)
        if frame.item is None:
            return bound[1]
        # To differ from each item before it, an item may need one more member for each.
        levels = [level for level in frame.outward() if level.item]
        shapes = (shape for level in levels for shape, _, _ in level.options if shape)
        spare = max(map(self._spare_members, shapes), default=0)
        return bound[1] * (1 + min(sum(len(level.seen) for level in levels), spare))

    def _bound(self, frame: Frame) -> tuple[float, float]:
        """On what ends the open containers, and on that with a member that a token has begun."""
        # From the outside in, so that deep nesting needs no recursion.
        unknown = list(takewhile(lambda level: level.container.bound is None, frame.outward()))
        bound = (unknown[-1].parent or frame).container.bound or (_ESCAPE, 0)
        for level in reversed(unknown):
            outside, worst = bound
            if level.parent is None:
                inside, longest = 0.0, self._longest_ending(level.options[0].value, self._openings)
            else:
                # A later frame may have fewer options, so these are taken from where it opened.
                kind = Object if level.is_object else Array
                unions = (option.value for option in level.parent.options)
                shapes = [it for union in unions for it in union.shapes if isinstance(it, kind)]
                inside = max(map(self._container, shapes))
                longest = max(self._member(shape, self._openings) for shape in shapes)
            bound = level.container.bound = outside + inside, max(worst, outside + inside + longest)
        return bound

    def size(self, union: Union) -> float:
        """At least the bytes of its shortest value."""
        size = self._sizes.get(union)
        if size is None:
            self._sizes[union] = math.inf
            size = self._sizes[union] = min(map(self._shape, union.shapes), default=0)
            if size == math.inf:
                del self._sizes[union]
        return size

    def _shape(self, shape: Shape) -> float:
        if isinstance(shape, Array | Object):
            return self._container(shape)
        if isinstance(shape, Literals):
            return 2 + max(map(_width, map(str, shape.values)))
        return 2 + shape.longest_ending

    def _container(self, shape: Array | Object) -> float:
        size = self._sizes.get(shape)
        if size is None:
            if self._depth > _DEEPEST:
                return math.inf
            self._sizes[shape], self._depth = math.inf, self._depth + 1
            if isinstance(shape, Array):
                size, lacking = 2.0, shape.min_items
            else:
                sizes = (_width(key) + self.size(shape.properties[key]) for key in shape.required)
                size = 2 + sum(sizes) + self._punctuation * len(shape.required)
                lacking = shape.min_properties - len(shape.required)
            if lacking > 0:
                each = self._member(shape, 1 if lacking > 1 else 0)
                size += lacking * each * (lacking if _holds_unique_containers(shape) else 1)
            if size == math.inf and (text := self._shortest.remainder(shape, 0, 0, ())):
                size = (len(text) + _VARIATION) * (1 + max(lacking, 0)) ** 2
            self._sizes[shape], self._depth = size, self._depth - 1
        return size

    def _member(self, shape: Array | Object, openings: int) -> float:
        """At least the bytes that end any one member, once a token has begun it."""
        value = max((self._longest_ending(union, openings) for union in members(shape)), default=0)
        if isinstance(shape, Array):
            return self._punctuation + value + _VARIATION * shape.unique
        extras = [names.longest_ending + _VARIATION for names, _ in shape.extras]
        return self._punctuation + max([0, *map(_width, shape.properties), *extras]) + value

    def _longest_ending(self, union: Union, openings: int) -> float:
        longest = self._longest.get((union, openings))
        if longest is None:
            longest = 0
            for shape in union.shapes:
                size = self._shape(shape)
                if openings and isinstance(shape, Array | Object):
                    size += self._member(shape, openings - 1)
                longest = max(longest, size)
            if longest < math.inf:
                self._longest[union, openings] = longest
        return longest


def _width(text: str) -> int:
    return len(text) if text.isascii() and text.replace(" ", "_").isidentifier() else 6 * len(text)


def _spare_members(shape: Array | Object) -> float:
    """At least the members that it takes to make an item of `shape` differ from any others."""
    if not _holds_unique_containers(shape):
        return 0
    spare = 1.0
    for inner in (it for item in members(shape) for it in shapes_in(item)):
        if isinstance(inner, Array) and inner.items.shapes and not _is_endless(inner.items):
            return math.inf
        if isinstance(inner, Object) and not all(names.is_endless for names, _ in inner.extras):
            return math.inf
        if isinstance(inner, Array | Object):
            spare += len(inner.prefix if isinstance(inner, Array) else inner.properties)
    return spare


def _is_endless(union: Union) -> bool:
    return any(it in (String(), Number(), Number(integer=True)) for it in union.shapes)


def _holds_unique_containers(shape: Array | Object) -> bool:
    shapes = (each for union in members(shape) for each in union.shapes)
    is_unique = isinstance(shape, Array) and shape.unique
    return is_unique and any(isinstance(each, Array | Object) for each in shapes)
