"""Remembering masks by where in the schema they were computed, so that llguidance can rest.

Most masks come again: at each token of a string, each item of an array, and each later request.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from ...masks import Mask
from ..schema.numbers import Number
from ..schema.shapes import Array, Literals, Object, Union
from ..schema.strings import String
from .position import IN_SCALAR, IN_STRING, Frame, Option, Position

_MOST_ENTRIES = 4096
_DEEPEST = 32
_LONGEST_TEXT = 48
_AS_ONES = bytes.maketrans(b"23456789", b"11111111")


@dataclass(eq=False, slots=True)
class Site:
    """A place in the schema, with all that encloses it. Frames at one site have the same masks."""

    free_lengths: tuple[int, float] | None
    """The bounds of a string here, if nothing else about it is constrained."""
    free_digits: bool
    masks: dict[Hashable, Mask] = field(default_factory=dict)
    inside: dict[tuple[Option, int], Site] = field(default_factory=dict)


class Recall:
    """Shared by threads without a lock: a lost update only costs one mask's computing."""

    def __init__(self, longest_token: int):
        self._longest_token = longest_token
        self._top = Site(None, False)
        self._entries = 0

    def site(self, frame: Frame) -> Site | None:
        """None while several shapes are possible, as the grammar may know better which."""
        site: Site | None = frame.site
        if site is None and len(frame.options) == 1 and frame.depth <= _DEEPEST:
            outer = self._top if frame.parent is None else self.site(frame.parent)
            if outer is not None:
                option = frame.options[0]
                key = option, _telling_count(option, frame.count)
                site = outer.inside.get(key)
                if site is None:
                    site = outer.inside[key] = _new_site(option.value)
                    self._count_entry()
                frame.site = site
        return site

    def key(self, site: Site, position: Position, written: int) -> Hashable | None:
        """What else the mask depends on. `written` is the length of the whole text."""
        _, mode, gap, tail, head, _ = position
        if mode < IN_SCALAR:
            return mode, gap
        if mode == IN_STRING and site.free_lengths and not position.pending():
            least, most = site.free_lengths
            # A character takes 1 to 12 bytes.
            roomy = (written if head else len(tail)) + self._longest_token <= most
            if roomy and (not least or (head and least < 20) or len(tail) > 12 * (least - 1)):
                return mode
        if head is not None or len(tail) > _LONGEST_TEXT:
            return None
        return mode, tail.translate(_AS_ONES) if mode == IN_SCALAR and site.free_digits else tail

    def keep(self, site: Site, key: Hashable, mask: Mask) -> None:
        site.masks[key] = mask
        self._count_entry()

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
    match strings:
        case [String() as only] if is_free_text(only):
            most = math.inf if only.max_length is None else only.max_length
            return Site((only.min_length, most), free_digits)
    return Site(None, free_digits)


def is_free_text(shape: String) -> bool:
    """Whether only its length is constrained."""
    return not (shape.patterns or shape.not_patterns or shape.excluded)


def is_free_number(shape: Number) -> bool:
    return shape.minimum is None and shape.maximum is None and shape.multiple_of is None
