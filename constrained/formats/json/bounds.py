"""Quick upper bounds on the length of an ending. They show that the token cap is still far off."""

from __future__ import annotations

import math
from functools import cache
from itertools import takewhile

from ...vocabulary import Vocabulary
from ..schema.building import shapes_in
from ..schema.numbers import Number
from ..schema.shapes import Array, Literals, Object, Shape, Union, members
from ..schema.strings import String
from .escapes import encode
from .frames import Container, Frame, Syntax
from .shortest import shortest_of

_ESCAPE = 12  # The bytes of a character that a token has only begun.
_DEEPEST = 24  # Past it the shortest text is taken, which needs no recursion.
_VARIATION = 8  # What an item may have to grow by, to differ from the others.


class Bounds:
    """Computes upper bounds, in bytes, on the texts that one schema may need in order to end.

    A size counts as infinite while it is being computed, so that a recursive schema ends.
    """

    def __init__(self, syntax: Syntax, openings: int):
        self._punctuation = len(syntax.comma) + len(syntax.colon) + 2
        self._shortest = shortest_of(syntax)
        self._syntax = syntax
        self._depth = 0
        self._openings = openings
        """The greatest number of containers that one token can open."""
        self._spare_members = cache(_spare_members)
        self._inner_member = cache(self._longest_inner_member)
        self._levels: dict[Container, tuple[float, float]] = {}
        self._bounds: dict[Container, tuple[float, float]] = {}
        self._sizes: dict[Union | Shape, float] = {}
        self._longest: dict[tuple[Union, int], float] = {}

    def after_any_token(self, frame: Frame) -> float:
        """Bound the bytes of the ending after any one token that is written in `frame`."""
        bound = self._bounds.get(frame.container) or self._bound(frame)
        if frame.item is None:
            return bound[1]
        if self._shortest.is_exact:
            return bound[1] + self._to_differ(frame)
        return bound[1] * (1 + self._added_members(frame))

    def growth(self, frame: Frame, array: Frame) -> float:
        """Return an upper bound on the bytes that finish whatever one more token leaves begun.

        That is the current item of the unique `array`, or else a member that the token begins
        outside it. The array's remaining items are not counted.
        """
        levels = [self._level(it) for it in takewhile(lambda it: it.item, frame.outward())]
        inside = sum(size for size, _ in levels[:-1]) + max(longest for _, longest in levels)
        outside = (self._unused_member(level) for level in array.outward() if level is not array)
        return _ESCAPE + max(inside + self._to_differ(frame), *outside)

    def _added_members(self, frame: Frame) -> float:
        """Return an upper bound on how many members the current item of a unique array must gain to
        differ from the earlier items.

        It needs at most one for each of them.
        """
        levels = [level for level in frame.outward() if level.item]
        shapes = (shape for level in levels for shape, _, _ in level.alternatives if shape)
        spare = max(map(self._spare_members, shapes), default=0)
        return min(sum(len(level.seen) for level in levels), spare)

    def _to_differ(self, frame: Frame) -> float:
        """Return an upper bound on the bytes of the members that the current item of a unique array
        must gain to differ from the earlier items.
        """
        array, added = frame.unique_array(), self._added_members(frame)
        shapes = (shape for shape, _, _ in array.alternatives if shape) if array and added else ()
        return added * max(map(self._inner_member, shapes), default=0)

    def _longest_inner_member(self, shape: Array | Object) -> float:
        """Bound the bytes of any one member of any container inside the items of `shape`."""
        shapes = (inner for union in members(shape) for inner in shapes_in(union))
        return max(
            (self._member(it, 0) for it in shapes if isinstance(it, Array | Object)), default=0
        )

    def _unused_member(self, frame: Frame) -> float:
        """Bound the bytes that end a later member of `frame`, once a token has begun it."""
        if "member" not in frame.memo:
            shape, used, _ = frame.alternatives[0]
            if isinstance(shape, Object):
                keys = self._syntax.keys(shape)
                unused = {key: shape.properties[key] for key in keys.among(keys.every & ~used)}
                shape = Object(unused, frozenset(), shape.extras)
            frame.memo["member"] = 0 if shape is None else self._member(shape, self._openings)
        size: float = frame.memo["member"]
        return size

    def _level(self, frame: Frame) -> tuple[float, float]:
        """Return two upper bounds for the container of `frame` alone: the bytes that finish it, and
        the bytes that finish a member which one token begins in it.
        """
        if frame.parent is None:
            return 0, self._longest_ending(frame.alternatives[0].value, self._openings)
        if frame.container not in self._levels:
            # A later frame may have fewer options, so these are taken from where it opened.
            kind = Object if frame.is_object else Array
            unions = (alternative.value for alternative in frame.parent.alternatives)
            shapes = [it for union in unions for it in union.shapes if isinstance(it, kind)]
            longest = max(self._member(shape, self._openings) for shape in shapes)
            self._levels[frame.container] = max(map(self._container, shapes)), longest
        return self._levels[frame.container]

    def _bound(self, frame: Frame) -> tuple[float, float]:
        """Return two upper bounds on the bytes that close `frame` and all containers around it: as
        they stand now, and after a token has begun one more member.
        """
        # From the outside in, so that deep nesting needs no recursion.
        known = self._bounds
        unknown = list(takewhile(lambda level: level.container not in known, frame.outward()))
        outer = unknown[-1].parent if unknown else frame
        bound = known[outer.container] if outer else (_ESCAPE, 0.0)
        for level in reversed(unknown):
            outside, worst = bound
            inside, longest = self._level(level)
            bound = outside + inside, max(worst, outside + inside + longest)
            known[level.container] = bound
        return bound

    def size(self, union: Union) -> float:
        """Bound the bytes of the shortest value of `union`."""
        size = self._sizes.get(union)
        if size is None:
            self._sizes[union] = math.inf
            try:
                size = self._sizes[union] = min(map(self._shape, union.shapes), default=0)
            except BaseException:  # A checkpoint stopped it, and the marks of cycles must not stay.
                self._sizes.clear()
                self._depth = 0
                raise
            if size == math.inf:
                del self._sizes[union]
        return size

    def _shape(self, shape: Shape) -> float:
        """Bound the bytes that end a value of `shape`, however much of it has been written."""
        if isinstance(shape, Array | Object):
            return self._container(shape)
        if isinstance(shape, Literals):
            return 2 + max(map(_width, map(str, shape.values)))
        return 2 + shape.longest_ending

    def _container(self, shape: Array | Object) -> float:
        """Bound the bytes of an array or object that has only the members which it needs."""
        size = self._sizes.get(shape)
        if size is None:
            if self._depth > _DEEPEST:
                return math.inf
            self._sizes[shape], self._depth = math.inf, self._depth + 1
            if isinstance(shape, Array):
                size, lacking = 2.0, shape.min_items
                if shape.unique and lacking > 1 and (fillers := self._shortest.fillers(shape)):
                    size += sum(len(text) + len(self._syntax.comma) for text in fillers.values())
                    lacking = 0
            else:
                size = 2 + sum(
                    self._key(key) + self.size(shape.properties[key]) for key in shape.required
                )
                lacking = shape.min_properties - len(shape.required)
            if lacking > 0:
                each = self._member(shape, 1 if lacking > 1 else 0)
                size += lacking * each * (lacking if _holds_unique_containers(shape) else 1)
            if size == math.inf and (text := self._shortest.remainder(shape, 0, 0, ())):
                size = (len(text) + _VARIATION) * (1 + max(lacking, 0)) ** 2
            self._sizes[shape], self._depth = size, self._depth - 1
        return size

    def _key(self, key: str) -> float:
        """Bound the bytes of a whole `key`, with its comma, its quotes and its colon."""
        return self._punctuation + _width(key)

    def _member(self, shape: Array | Object, openings: int) -> float:
        """Bound the bytes that end any one member of `shape`, after a token has begun it.

        That token may also have opened up to `openings` containers inside the member.
        """
        value = max((self._longest_ending(union, openings) for union in members(shape)), default=0)
        if isinstance(shape, Array):
            return self._punctuation + value + _VARIATION * shape.unique
        extras = [names.longest_ending + _VARIATION for names, _ in shape.extras]
        return self._punctuation + max([0, *map(_width, shape.properties), *extras]) + value

    def _longest_ending(self, union: Union, openings: int) -> float:
        """Bound the bytes that end a begun value of `union`, in which up to `openings` containers
        are open.
        """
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


class TokenBounds(Bounds):
    """The same bounds, with each whole key that is required counted in tokens and not in bytes.

    Where a method speaks of bytes, its result here bounds the fewest tokens that spell them.
    These bounds take longer to compute, and are about half as high where such keys are many.
    """

    def __init__(self, in_bytes: Bounds, vocabulary: Vocabulary):
        super().__init__(in_bytes._syntax, in_bytes._openings)
        self._in_bytes, self._vocabulary = in_bytes, vocabulary

    def size(self, union: Union) -> float:
        """Bound the tokens of the shortest value of `union`."""
        # An ending takes the shape with the fewest bytes, which may not have the fewest tokens.
        return super().size(union) if len(union.shapes) == 1 else self._in_bytes.size(union)

    def _key(self, key: str) -> float:
        """Bound the tokens of a whole `key`, with its comma, its quotes and its colon."""
        syntax = self._syntax
        tokens = len(syntax.comma) + self._vocabulary.count(b'"%s"%s' % (encode(key), syntax.colon))
        return min(tokens, super()._key(key))


def _width(text: str) -> int:
    """Bound the bytes that `text` takes inside a JSON string."""
    if text.isascii() and text.isprintable():
        return len(text) + text.count('"') + text.count("\\")
    return 6 * len(text)


def _spare_members(shape: Array | Object) -> float:
    """Return an upper bound on how many members an item of the unique array `shape` must gain to
    differ from all other items.

    It is 0 unless the items may be containers, and infinite if no bound is known.
    """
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
    """Tell whether `union` allows any string, any number or any integer."""
    return any(it in (String(), Number(), Number(integer=True)) for it in union.shapes)


def _holds_unique_containers(shape: Array | Object) -> bool:
    """Tell whether `shape` is an array of unique items that may be arrays or objects."""
    shapes = (each for union in members(shape) for each in union.shapes)
    is_unique = isinstance(shape, Array) and shape.unique
    return is_unique and any(isinstance(each, Array | Object) for each in shapes)
