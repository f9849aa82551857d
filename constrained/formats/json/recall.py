"""Remembering masks by where in the schema they were computed, so that llguidance can rest.

Most masks come again: at each token of a string, each item of an array, and each later request.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import pairwise

from ...masks import Mask
from ...vocabulary import Vocabulary
from ..schema.numbers import Number
from ..schema.shapes import EMPTY, Array, Literals, Object, Union
from ..schema.strings import String
from .outline import ANY_STRING, Outline, is_counted, is_free_number, is_free_text
from .position import IN_KEY, IN_SCALAR, IN_STRING, KEY, Frame, Option, Position, encode
from .tokens import JsonTokens

OPEN_KEY = "open key"
"""The slot for any key that could go on in any way, and that no token ends as a declared name."""

_MOST_ENTRIES = 4096
_DEEPEST = 32
_LONGEST_TEXT = 48
_AS_ONES = bytes.maketrans(b"23456789", b"11111111")


@dataclass(eq=False, slots=True)
class Site:
    """A place in the schema, with all that encloses it. Frames at one site have the same masks."""

    text: String | None
    """What a string here must be, if that is one shape."""
    free_digits: bool
    masks: dict[Hashable, Mask] = field(default_factory=dict)
    inside: dict[Hashable, Site] = field(default_factory=dict)


class _Names:
    """What single tokens can tell of an object's declared names."""

    def __init__(self, shape: Object, tokens: JsonTokens):
        spelled = list(map(encode, shape.properties))
        self.plain = not is_counted(shape) and all(keys == ANY_STRING for keys, _ in shape.extras)
        begun = {name for name, longer in pairwise(sorted(spelled)) if longer.startswith(name)}
        self.whole = {name: at for at, name in enumerate(spelled) if name not in begun}
        """The position of each name that begins no other."""
        self.near = {
            encode(name[:end])
            for name in (shape.properties if shape.extras else ())
            for end in range(max(len(name) - tokens.longest_stem, 0), len(name) + 1)
            if name[end:] in tokens.stems
        }
        """The keys so far that one token could close as a declared name."""
        usable = (at for at, value in enumerate(shape.properties.values()) if value.shapes)
        self.last = len(spelled) if shape.extras else max(usable, default=-1)
        """The last position from which a key can follow; -1 if a token can see which key."""
        if not self.plain or any((name + b'"')[0] in tokens.key_starts for name in spelled):
            self.last = -1


class Recall:
    """Shared by threads without a lock: a lost update only costs one mask's computing."""

    def __init__(self, outline: Outline, vocabulary: Vocabulary):
        self._outline = outline
        self._tokens = vocabulary.table(JsonTokens)
        self._longest_token = vocabulary.longest
        self._by_shape: dict[Object, _Names] = {}
        self._top = Site(None, False)
        self._entries = 0

    def _site(self, frame: Frame) -> Site | None:
        """None while several shapes are possible, as the grammar may know better which."""
        site: Site | None = frame.site
        if site is None and len(frame.options) == 1 and frame.depth <= _DEEPEST:
            outer = self._top if frame.parent is None else self._site(frame.parent)
            if outer is not None:
                option = frame.options[0]
                key = self._outlook(option), _telling_count(option, frame.count)
                site = outer.inside.get(key)
                if site is None:
                    site = outer.inside[key] = _new_site(option.value)
                    self._count_entry()
                frame.site = site
        return site

    def slot(self, position: Position) -> tuple[Site, Hashable] | None:
        """Where the mask at `position` is kept; None if it is unlikely to come again."""
        frame, mode, gap, tail, head, _ = position
        site = frame.site or self._site(frame)
        if site is None:
            return None
        if mode < IN_SCALAR:
            return site, (mode, gap, frame.options[0].next_name if mode == KEY else 0)
        if mode == IN_KEY:
            return None if head else self._key_slot(site, position)
        shape = site.text if mode == IN_STRING else None
        if shape and not position.pending() and self._far_from_bounds(shape, position):
            return site, mode if is_free_text(shape) else shape.state_after(position.text()[0])
        if head is not None or len(tail) > _LONGEST_TEXT:
            return None
        alike = mode == IN_SCALAR and site.free_digits
        return site, (mode, tail.translate(_AS_ONES) if alike else tail)

    def keep(self, site: Site, key: Hashable, mask: Mask) -> None:
        site.masks[key] = mask
        self._count_entry()

    def _key_slot(self, site: Site, position: Position) -> tuple[Site, Hashable]:
        frame, tail = position.frame, position.tail
        shape, next_name, _ = frame.options[0]
        assert isinstance(shape, Object)
        names, order = self._names(shape), self._outline.order(shape)
        last = order.next_required[next_name]
        is_open = bool(shape.extras) and last == len(order.names)
        key: Hashable
        if not names.plain or b"\\" in tail or position.pending():
            return site, (IN_KEY, tail, next_name)
        if next_name <= (at := names.whole.get(tail, -1)) <= last:
            # What is left of a whole name is its quote, and then its value.
            option, key = (
                Option(shape, at + 1, shape.properties[order.names[at]]),
                (IN_KEY, is_open),
            )
        elif is_open and tail not in names.near:
            option, key = Option(shape, -1, EMPTY), OPEN_KEY
        else:
            return site, (IN_KEY, tail, next_name)
        return self._site(
            Frame(frame.parent, True, [option], frame.depth, frame.count)
        ) or site, key

    def _outlook(self, option: Option) -> Hashable:
        """As much of `option` as a token can see, unless it starts at a key.

        So that an object's properties share a site if they hold the same kind of value.
        """
        shape, next_name, value = option
        if not isinstance(shape, Object) or next_name < 1:
            return option
        if (last := self._names(shape).last) < 0:
            return option
        order = self._outline.order(shape)
        may_close = order.next_required[next_name] == len(order.names)
        return shape, may_close, next_name <= last, *value.shapes

    def _names(self, shape: Object) -> _Names:
        names = self._by_shape.get(shape)
        if names is None:
            names = self._by_shape[shape] = _Names(shape, self._tokens)
        return names

    def _far_from_bounds(self, shape: String, position: Position) -> bool:
        """Whether the string is long enough, and no token could make it too long."""
        if not shape.min_length and shape.max_length is None:
            return True
        # A character takes 1 to 12 bytes, which mostly spares decoding a long string.
        size = len(position.tail) + (position.head[2] if position.head else 0)
        if shape.max_length is not None and size + self._longest_token > shape.max_length:
            return False
        return size >= 12 * shape.min_length or len(position.text()[0]) >= shape.min_length

    def _count_entry(self) -> None:
        self._entries += 1
        if self._entries > _MOST_ENTRIES:
            self._top, self._entries = Site(None, False), 0


def _telling_count(option: Option, count: int) -> int:
    """`count`, or the least one that the schema cannot tell from it."""
    shape = option.shape
    if isinstance(shape, Array):
        enough = max(shape.min_items, len(shape.prefix))
        return min(count, enough) if shape.max_items is None else count
    if isinstance(shape, Object):
        return min(count, shape.min_properties) if shape.max_properties is None else count
    return count


def _new_site(value: Union) -> Site:
    strings: list[object] = []
    free_digits = True
    for shape in value.shapes:
        if isinstance(shape, Literals):
            strings += (literal for literal in shape.values if isinstance(literal, str))
            free_digits &= all(type(literal) not in (int, float) for literal in shape.values)
        elif isinstance(shape, String):
            strings.append(shape)
        elif isinstance(shape, Number):
            free_digits &= is_free_number(shape)
    only = strings[0] if len(strings) == 1 else None
    return Site(only if isinstance(only, String) else None, free_digits)
