"""As much of a schema as one token can see, in a form that is equal across schemas."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ...vocabulary import Vocabulary
from ..schema.shapes import Array, Literals, Object, Shape, Union
from ..schema.strings import String
from .horizon import Horizon
from .names import Names
from .outline import Outline, is_free_text
from .position import encode
from .tokens import JsonTokens


class Level(NamedTuple):
    """What may follow a member of a container."""

    bracket: str
    """The one that may close it; empty if more is required."""
    members: Hashable


class Views:
    """Like the grammar, a view knows nothing of unique items or counts of properties."""

    def __init__(self, outline: Outline, vocabulary: Vocabulary):
        self._outline = outline
        self._tokens = vocabulary.table(JsonTokens)
        self._horizon = vocabulary.table(Horizon)
        self._names: dict[Object, Names] = {}
        self._values: dict[tuple[Union, int], Hashable] = {}

    def names(self, shape: Object) -> Names:
        names = self._names.get(shape)
        if names is None:
            order = self._outline.order(shape)
            names = self._names[shape] = Names(shape, order, self._tokens, self._horizon)
        return names

    def value(self, union: Union, depth: int = 0) -> Hashable:
        """`union` from just before it, to a token that has opened `depth` containers."""
        view = self._values.get((union, depth))
        if view is None:
            view = frozenset([self._shape(shape, depth) for shape in union.shapes])
            self._values[union, depth] = view
        return view

    def level(self, shape: Array | Object, done: int, depth: int = 0) -> Level:
        """What follows `done` items of an array, or the declared names before that position."""
        if isinstance(shape, Object):
            names = self.names(shape)
            return Level("}" if names.may_close(done) else "", names.before_comma(done))
        most = self._horizon.members
        lacking = min(max(shape.min_items - done, 0), most)
        room = most if shape.max_items is None else min(shape.max_items - done, most)
        items = [self.value(item, depth) for item in (*shape.prefix[done:][:most], shape.items)]
        return Level("" if lacking else "]", ("[", lacking, room, *items))

    def _shape(self, shape: Shape, depth: int) -> Hashable:
        if isinstance(shape, Array | Object):
            return self.level(shape, 0, depth + 1) if depth < self._horizon.depth else None
        if isinstance(shape, Literals):
            strings, scalars = self._outline.choices(shape)
            return frozenset([*scalars, *map(self._horizon.opening, map(encode, strings))])
        if isinstance(shape, String) and is_free_text(shape):
            most = self._horizon.characters
            longest = most if shape.max_length is None else min(shape.max_length, most)
            return min(shape.min_length, most), longest
        return shape
