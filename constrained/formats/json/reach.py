"""An upper bound on an ending's length, so that none is sought while the cap is far."""

from __future__ import annotations

from ..schema.numbers import Number
from ..schema.shapes import Array, Literals, Object, Shape, Union
from ..schema.strings import String
from .outline import Outline, members
from .position import Frame, Seen, encode
from .shortest import MAX_LENGTH, Shortest

UNFINISHED = 14
"""Bytes enough for a closing quote, the rest of any escape, and a fresh key's last letter."""


class _Estimate(Shortest):
    """Filler of the greatest length stands in for each leaf, as its automaton is slow to build."""

    def leaf(self, shape: String | Number) -> bytes:
        return b"?" * min(shape.reach + 2, MAX_LENGTH)


class Reach:
    """Bounds the bytes of the ending after one more token, which opens `openings` at most.

    An ending finishes the member being written and then each open container. A container's
    remainder is never longer than its shortest whole text.
    """

    def __init__(self, outline: Outline, separators: tuple[str, str] | None, openings: int):
        self._estimate = _Estimate(outline, separators)
        self._punctuation = len(self._estimate.comma + self._estimate.colon) + UNFINISHED
        self._remainder: dict[Shape | None, int] = {None: 0}
        containers = outline.containers()
        for shape in containers:
            self._remainder[shape] = self._whole(shape)
        self._widest = max(self._remainder.values())
        self._member = self._deepest_member(outline.root, containers, openings)

    def within(self, frame: Frame, room: int) -> bool:
        room -= self._member
        if frame.depth * self._widest <= room:
            return True
        open_shapes = ([option.shape for option in level.options] for level in frame.outward())
        return sum(max(map(self._remainder.__getitem__, shapes)) for shapes in open_shapes) <= room

    def leaves(self, union: Union) -> int:
        """The most bytes that finishing a string or scalar of `union` takes."""
        longest = 0
        for shape in union.shapes:
            if isinstance(shape, Literals):
                strings, scalars = self._estimate.outline.choices(shape)
                longest = max(longest, *map(_width, strings), *map(len, scalars), 0)
            elif isinstance(shape, String | Number):
                longest = max(longest, shape.reach)
        return longest + UNFINISHED

    def _whole(self, shape: Array | Object) -> int:
        text = self._estimate.remainder(shape, 0, 0, Seen())
        length = MAX_LENGTH if text is None else len(text) + len(self._estimate.comma)
        if isinstance(shape, Object):
            # The cheapest of the properties that make up a count may have been skipped.
            lacking = shape.min_properties - len(shape.required)
        else:
            # The shortest items may have been used.
            lacking = shape.min_items if shape.unique else 0
        if lacking > 0:
            values = max(self._alternatives(union) for union in members(shape))
            length += lacking * (self._key(shape) + values)
        return length

    def _alternatives(self, union: Union) -> int:
        """Room for any shape of `union`, with one member more than it needs."""
        longest = self.leaves(union)
        for shape in union.shapes:
            if isinstance(shape, Array | Object):
                whole = self._estimate.remainder(shape, 0, 0, Seen()) or b""
                spare = max(map(self.leaves, members(shape)), default=0)
                longest = max(longest, len(whole) + self._key(shape) + spare)
        return longest

    def _key(self, shape: Array | Object) -> int:
        if isinstance(shape, Array):
            return len(self._estimate.comma)
        patterns = (names.reach for names, _ in shape.extras)
        return max(0, 0, *map(_width, shape.properties), *patterns) + self._punctuation

    def _deepest_member(self, root: Union, containers: list[Array | Object], openings: int) -> int:
        inside = {}
        for shape in containers:
            unions = list(members(shape))
            nested = {s for union in unions for s in union.shapes if s in self._remainder}
            inside[shape] = self._key(shape), max(map(self.leaves, unions), default=0), nested
        member = dict.fromkeys(containers, 0)
        for _ in range(openings + 1):
            before = dict(member)
            for shape, (key, leaf, nested) in inside.items():
                values = (self._remainder[s] + before[s] + 1 for s in nested)  # type: ignore[index]
                member[shape] = key + max(leaf, 0, *values)
            if member == before:
                break
        tops = (
            self._remainder[s] + member[s] for s in root.shapes if isinstance(s, Array | Object)
        )
        return max(self.leaves(root), 0, *tops, *member.values())


def _width(text: str) -> int:
    return len(text) if text.isascii() and text.isidentifier() else len(encode(text))
