"""An upper bound on an ending's length, so that none is sought while the cap is far."""

from __future__ import annotations

from collections.abc import Callable

from ..schema.numbers import Number
from ..schema.shapes import Array, Literals, Object, Shape, Union
from ..schema.strings import String
from .outline import Outline, members
from .position import Frame, Seen, encode
from .shortest import MAX_LENGTH, Shortest

UNFINISHED = 14
"""Tokens enough for a closing quote, the rest of any escape, and a fresh key's last letter."""

_UNKNOWN = b"\0"
_SEAM = 2
"""A text that is entered midway, or joined to another, may be cut into tokens less well."""


class _Estimate(Shortest):
    """Filler of the greatest length stands in for each leaf, as its automaton is slow to build."""

    def leaf(self, shape: String | Number) -> bytes:
        filler = _UNKNOWN * min(shape.reach, MAX_LENGTH)
        return b'"%s"' % filler if isinstance(shape, String) else filler or _UNKNOWN


class Reach:
    """Bounds the tokens of the ending after one more token, which opens `openings` at most.

    An ending finishes the member being written and then each open container. A container's
    remainder is never longer than its shortest whole text.
    """

    def __init__(
        self,
        outline: Outline,
        separators: tuple[str, str] | None,
        openings: int,
        count: Callable[[bytes], float],
    ):
        self._estimate = _Estimate(outline, separators)
        self._count = count
        self._punctuation = len(self._estimate.comma + self._estimate.colon) + 2
        self._leaves: dict[Union, int] = {}
        containers = outline.containers
        self._remainder: dict[Shape | None, float] = {s: self._whole(s) for s in containers}
        self._remainder[None] = 0
        self._widest = max(self._remainder.values())
        self.member = self._longest_member(outline.root, containers, openings) + UNFINISHED
        """Bounds what is left of any one member, or of the whole document before it starts."""

    def within(self, frame: Frame, room: int) -> bool:
        spare = room - self.member
        if frame.depth * self._widest <= spare:
            return True
        open_shapes = ([option.shape for option in level.options] for level in frame.outward())
        return sum(max(map(self._remainder.__getitem__, shapes)) for shapes in open_shapes) <= spare

    def leaves(self, union: Union) -> int:
        """The most bytes that a string or scalar of `union` may still need, quotes aside."""
        longest = self._leaves.get(union)
        if longest is None:
            longest = 0
            for shape in union.shapes:
                if isinstance(shape, Literals):
                    strings, scalars = self._estimate.outline.choices(shape)
                    longest = max(longest, *map(len, map(encode, strings)), *map(len, scalars))
                elif isinstance(shape, String | Number):
                    longest = max(longest, shape.reach)
            self._leaves[union] = longest
        return longest

    def _shortest(self, shape: Array | Object) -> float:
        text = self._estimate.remainder(shape, 0, 0, Seen())
        if text is None:
            return MAX_LENGTH
        unknown = text.count(_UNKNOWN)
        # One byte stays, so that the quotes around a leaf do not merge into one token.
        while _UNKNOWN * 2 in text:
            text = text.replace(_UNKNOWN * 2, _UNKNOWN)
        known = self._count(text.replace(_UNKNOWN, b"\x01")) - text.count(_UNKNOWN)
        return known + unknown + len(self._estimate.comma) + _SEAM

    def _whole(self, shape: Array | Object) -> float:
        if isinstance(shape, Object):
            # The cheapest of the properties that make up a count may have been skipped.
            lacking = shape.min_properties - len(shape.required)
        else:
            # The shortest items may have been used, even for the one being written.
            lacking = shape.min_items + 1 if shape.unique else 0
        if lacking <= 0:
            return self._shortest(shape)
        values = max(self._any_value(union) for union in members(shape))
        return self._shortest(shape) + lacking * (self._key(shape) + values)

    def _any_value(self, union: Union) -> float:
        """Room for any shape of `union`, with one member more than it needs."""
        longest: float = self.leaves(union)
        for shape in union.shapes:
            if isinstance(shape, Array | Object):
                spare = max(map(self.leaves, members(shape)), default=0)
                longest = max(longest, self._shortest(shape) + self._key(shape) + spare)
        return longest + _SEAM + 2

    def _key(self, shape: Array | Object) -> int:
        if isinstance(shape, Array):
            return len(self._estimate.comma)
        names = map(len, map(encode, shape.properties))
        return max(0, 0, *names, *(keys.reach for keys, _ in shape.extras)) + self._punctuation

    def _longest_member(
        self, root: Union, containers: list[Array | Object], openings: int
    ) -> float:
        """A member lacks its key and a shortest value, or else has opened containers of its own."""
        nested: dict[Shape | None, list[Array | Object]] = {}
        member: dict[Shape | None, float] = {}
        for shape in (*containers, None):
            unions = [root] if shape is None else list(members(shape))
            shapes = (s for union in unions for s in union.shapes)
            nested[shape] = [s for s in shapes if isinstance(s, Array | Object)]
            values = (*map(self.leaves, unions), *map(self._remainder.__getitem__, nested[shape]))
            member[shape] = (0 if shape is None else self._key(shape)) + max(values, default=0)
        for _ in range(openings):
            before = dict(member)
            for outer, inner in nested.items():
                if inner:
                    opened = max([self._remainder[s] + before[s] for s in inner])
                    member[outer] = max(member[outer], opened)
            if member == before:
                break
        return max(member.values())
