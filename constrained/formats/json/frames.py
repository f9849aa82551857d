"""The open containers of a JSON text: the shapes that each may still have, and what it holds.

Frames are immutable, and each remembers the frames that follow from it. So the replies to one
schema pass through the same frames, whatever their values, and find their masks cached there.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...caching import charge
from ..matcher import FormatSettings
from ..schema.shapes import EMPTY, Array, Object, Shape, Union, item
from .names import Keys

NOVEL = "\ud800"
"""A stand-in for any key or value that is neither declared nor used yet. No text can spell it."""

_CROWD = 32
"""A unique array with more items than this is crowded."""


class Syntax:
    """The settings that say how one format writes JSON, with the tables that its frames share.

    They are the separators, the limit on whitespace, the order of keys and whether keys must be
    unique.
    """

    def __init__(self, settings: FormatSettings):
        self.comma, self.colon = (part.encode() for part in settings.separators or (",", ":"))
        self.is_fixed = settings.separators is not None
        self.max_whitespace = 0 if self.is_fixed else settings.max_whitespace
        self.key_order = settings.key_order
        self.unique_keys = settings.unique_keys
        self.key = settings.separators, self.max_whitespace, self.key_order, self.unique_keys
        self.memo: dict[Hashable, Any] = {}

    def keys(self, shape: Object) -> Keys:
        """Return the declared keys of an object's `shape`, numbered for use in bit sets."""
        keys: Keys = self.memo.get(shape) or self.memo.setdefault(shape, Keys(shape))
        return keys


class Seen:
    """An immutable set of values.

    Adding one copies only the recent part, so long containers stay cheap.
    """

    __slots__ = ("_older", "_recent")

    def __init__(self, older: frozenset[Any] = frozenset(), recent: frozenset[Any] = frozenset()):
        self._older, self._recent = older, recent

    def __contains__(self, value: Hashable) -> bool:
        return value in self._recent or value in self._older

    def __len__(self) -> int:
        return len(self._older) + len(self._recent)

    def __iter__(self) -> Iterator[Any]:
        yield from self._older
        yield from self._recent

    def plus(self, value: Hashable) -> Seen:
        """Return a new set that also holds `value`."""
        if len(self._recent) < 64:
            return Seen(self._older, self._recent | {value})
        return Seen(self._older | self._recent, frozenset([value]))


NOTHING_SEEN = Seen()


class Alternative(NamedTuple):
    """One shape that an open container may still have."""

    shape: Array | Object | None
    """The container's shape, or None at the top level."""
    used: int
    """The bit set of the declared keys that can no longer come."""
    value: Union
    """The shapes that the current member may have."""


class Uniqueness(NamedTuple):
    """What a frame must remember inside an array of unique items, at any depth."""

    members: tuple[Hashable, ...]
    """The keys and values that this container has so far."""
    taken: Seen
    """Every key and scalar in the outermost unique array. Any other one makes an item new."""
    is_new: bool
    """Whether the items that this container is part of are sure to differ from those before."""
    is_picky: bool
    """Whether being new may not be enough, since a later position may need this very value."""

    def plus(self, value: Hashable, *, keep: bool) -> Uniqueness:
        """Return a copy that records one more key or scalar as used in the unique array.

        With `keep`, the value is also added to this container's `members`.
        """
        is_new = self.is_new or value not in self.taken
        members = (*self.members, value) if keep else ()
        return Uniqueness(members, self.taken.plus(value), is_new, self.is_picky)


@dataclass(slots=True, eq=False)
class Container:
    """The facts about one open container that stay the same in all of its frames."""

    depth: int
    is_object: bool
    may_run_out: bool
    """Whether a legal key may leave no way to end, as the other keys are few or it skips them."""
    is_plain: bool = False
    """Whether it closes into the same state whatever it holds, and any text in it can end."""
    keys: Sequence[Keys] = ()
    """The declared keys of each shape that an object could have when it opened."""


class Frame:
    """An open container after `count` whole members. The top level is a frame with no parent.

    A method that returns a frame returns None where no valid text goes on that way.
    """

    __slots__ = (
        *("container", "count", "depth", "is_object", "is_risky", "item", "memo", "alternatives"),
        *("parent", "syntax", "seen"),
    )

    def __init__(
        self,
        syntax: Syntax,
        parent: Frame | None,
        alternatives: list[Alternative],
        container: Container,
        count: int = 0,
        seen: Seen = NOTHING_SEEN,
        item: Uniqueness | None = None,
    ):
        charge(1200)
        self.syntax = syntax
        self.parent = parent
        self.alternatives = alternatives
        self.container = container
        self.count = count
        """The number of whole members. It stops growing once the schema no longer cares."""
        self.seen = seen
        """The undeclared keys of an object so far, or the items so far of a unique array."""
        self.item = item
        self.depth, self.is_object = container.depth, container.is_object
        self.is_risky = container.may_run_out or item is not None
        """Whether a text here can be legal byte by byte, and yet have no way to end."""
        self.memo: dict[Hashable, Any] = {}

    @classmethod
    def top(cls, syntax: Syntax, root: Union) -> Frame:
        """Return the frame outside any container, whose one member is the whole answer."""
        return cls(syntax, None, [Alternative(None, 0, root)], Container(0, False, False))

    def outward(self) -> Iterator[Frame]:
        """Yield this frame and then each frame around it, up to the top level."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    @property
    def is_crowded(self) -> bool:
        """Whether this is an outermost unique array that holds many items.

        It would take too long to try each token that begins one of them. So the cost of an
        ending has a margin here, which covers the characters that make an item differ.
        """
        return len(self.seen) > _CROWD and self.unique_array() is self

    def unique_array(self) -> Frame | None:
        """Return the outermost open array whose items must differ, if this frame is in one."""
        frame = self
        while frame.parent is not None and frame.parent.item is not None:
            frame = frame.parent
        return None if frame.item is None else frame

    def open_keys(self, shape: Object, used: int) -> tuple[int, bool]:
        """Return the bit set of the declared keys that may come next, and whether an
        undeclared one may.
        """
        keys, order = self.syntax.keys(shape), self.syntax.key_order
        free, missing = keys.usable & ~used, keys.required & ~used
        if missing and order != "any":
            first = missing & -missing
            free &= ~missing | first if order == "required" else 2 * first - 1
        most = shape.max_properties
        if most is not None and self.count + missing.bit_count() >= most:
            return free & missing, False
        return free, not missing or order == "any"

    def keyed(self, key: str, matched: Collection[Shape]) -> Frame | None:
        """Return the frame of this object after `key` is written, or None if that key may not come.

        `matched` holds the string shapes that the key fits, which decide what value an undeclared
        key may have.
        """
        alternatives, syntax, is_extra = [], self.syntax, False
        for shape, used, _ in self.alternatives:
            assert type(shape) is Object
            keys, (free, takes_extras) = syntax.keys(shape), self.open_keys(shape, used)
            in_order = syntax.key_order == "schema"
            if (bit := keys.bits.get(key)) is not None:
                if bit & free:
                    used |= 2 * bit - 1 if in_order else bit
                    alternatives.append(Alternative(shape, used, shape.properties[key]))
            elif takes_extras and key not in self.seen:
                for names, value in shape.extras:
                    if names in matched:
                        alternatives.append(
                            Alternative(shape, keys.every if in_order else used, value)
                        )
                        is_extra = True
                        break
        if not alternatives:
            return None
        seen = self.seen.plus(key) if is_extra and syntax.unique_keys else self.seen
        item = self.item and self.item.plus(key, keep=True)
        return Frame(syntax, self.parent, alternatives, self.container, self.count, seen, item)

    def opened(self, kind: type[Array | Object]) -> Frame | None:
        """Return the frame of a new array or object that starts as the current member, or None if
        the schema allows none here. It is cached.
        """
        key, memo = kind.__name__, self.memo
        frame: Frame | None = memo.get(key) or memo.setdefault(key, self._opened(kind))
        return frame

    def _opened(self, kind: type[Array | Object]) -> Frame | None:
        """Build the frame of a new array or object that starts as the current member.

        It may have any shape of that `kind` which the schema allows here. If there is none, the
        result is None.
        """
        alternatives = []
        for alternative in self.alternatives:
            for shape in alternative.value.shapes:
                if type(shape) is kind:
                    first = item(shape, 0) if isinstance(shape, Array) else EMPTY
                    alternatives.append(Alternative(shape, 0, first))
        if not alternatives:
            return None
        keys = [self.syntax.keys(shape) for shape, _, _ in alternatives if type(shape) is Object]
        in_order = self.syntax.key_order == "schema"
        may_run_out = any(it.are_few or (in_order and it.are_counted) for it in keys)
        kept = None
        if self.item is not None or any(type(s) is Array and s.unique for s, _, _ in alternatives):
            _, taken, is_new, is_picky = self.item or Uniqueness((), NOTHING_SEEN, True, False)
            is_picky |= any(type(s) is Array and s.unique and s.prefix for s, _, _ in alternatives)
            is_new &= self.is_object or not self.seen
            kept = Uniqueness((), taken, is_new, is_picky)
        alternatives = list(dict.fromkeys(alternatives))
        is_plain = len(alternatives) == 1 and kept is None and not may_run_out
        container = Container(self.depth + 1, kind is Object, may_run_out, is_plain, keys)
        return Frame(self.syntax, self, alternatives, container, item=kept)

    def closed(self) -> Frame | None:
        """Return the parent's frame after this container's closing bracket, or None if the
        container may not close here.
        """
        whole = [
            alternative.shape for alternative in self.alternatives if self._is_whole(alternative)
        ]
        parent, own = self.parent, self.item
        if parent is None or not whole:
            return None
        if parent.item is None or own is None:
            return parent.filled(whole, None)
        pairs = zip(own.members[::2], own.members[1::2], strict=False)
        value = frozenset(pairs) if self.is_object else (list, own.members)
        is_new = parent.item.is_new or own.is_new
        before = parent.item._replace(taken=own.taken, is_new=is_new)
        members = (*before.members, value) if parent._is_part() else ()
        return parent._with_member(whole, value, before._replace(members=members))

    def filled(self, matched: Collection[Shape | None], value: Hashable) -> Frame | None:
        """Return this container's frame after one more complete `value`, which fits the `matched`
        shapes, or None if that value is not allowed.
        """
        if self.item is not None:
            return self._with_member(matched, value, self.item.plus(value, keep=self._is_part()))
        key = tuple(matched) if len(self.alternatives) > 1 else None
        if key not in self.memo:
            self.memo[key] = self._with_member(matched, None, None)
        frame: Frame | None = self.memo[key]
        return frame

    def _with_member(
        self, matched: Collection[Shape | None], value: Hashable, kept: Uniqueness | None
    ) -> Frame | None:
        """Build this container's frame after one more complete member, or return None if no shape
        allows it.

        The container keeps only the shapes that accept a member of the `matched` shapes, and loses
        those of unique arrays that already hold `value`. `kept` is what the new frame remembers in
        order to keep items unique.
        """
        alternatives, seen, count = self.alternatives, self.seen, self.count + 1
        if len(alternatives) > 1:
            alternatives = [
                it for it in alternatives if any(shape in matched for shape in it.value.shapes)
            ]
        if self.parent is not None and not self.is_object:
            arrays = [shape for shape, _, _ in alternatives if isinstance(shape, Array)]
            if kept is not None and any(array.unique for array in arrays):
                arrays = [array for array in arrays if not (array.unique and value in seen)]
                seen = seen.plus(value)
            alternatives = [Alternative(array, 0, item(array, count)) for array in arrays]
        if not alternatives:
            return None
        if (
            kept is None
            and alternatives == self.alternatives
            and not any(map(self._counts, alternatives))
        ):
            return self
        return Frame(self.syntax, self.parent, alternatives, self.container, count, seen, kept)

    def _counts(self, alternative: Alternative) -> bool:
        """Tell whether the number of members still matters to the shape of `alternative`, as it has
        a maximum, or has not yet passed its first member, its minimum or its `prefixItems`.
        """
        shape = alternative.shape
        if isinstance(shape, Array):
            least = max(shape.min_items, len(shape.prefix), 1)
            return shape.max_items is not None or self.count < least
        if shape is None or shape.max_properties is not None:
            return True
        return self.count < max(shape.min_properties, 1)

    def _is_part(self) -> bool:
        """Tell whether this container is inside a unique item, and so has to remember
        its members.
        """
        return self.parent is not None and self.parent.item is not None

    def _is_whole(self, alternative: Alternative) -> bool:
        """Tell whether the container has all the members that `alternative` requires, so that it
        may close.
        """
        shape = alternative.shape
        if isinstance(shape, Object):
            missing = self.syntax.keys(shape).required & ~alternative.used
            return not missing and self.count >= shape.min_properties
        return shape is not None and self.count >= shape.min_items
