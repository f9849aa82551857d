"""Telling where a text that the grammar allows could still run into a dead end."""

from __future__ import annotations

import enum

from ..schema.shapes import Array, Object
from .position import Frame


class Risk(enum.IntEnum):
    """Which tokens could lead to a dead end. Below `ANY`, the position itself is none."""

    NONE = enum.auto()
    CLOSING = enum.auto()
    """Those that close a container, whatever they add to a value first."""
    REPEAT = enum.auto()
    """Those that close a container, depending on the value that they finish."""
    ANY = enum.auto()


def still_guarded(frame: Frame) -> bool:
    """Whether a guarded object stays so once it has one more key."""
    if frame.parent is None or frame.parent.guarded:
        return True
    return any(
        shape.max_properties is not None or frame.count + 1 < shape.min_properties
        for shape, _, _ in frame.options
        if isinstance(shape, Object)
    )


def risk(frame: Frame) -> Risk:
    """Tokens that open a container and go on inside it are not covered."""
    worst, can_differ, inner = Risk.NONE, False, None
    for level in frame.outward():
        if not level.guarded:
            break
        worst = max(worst, Risk.CLOSING)
        shapes = [option.shape for option in level.options]
        if level.is_object:
            objects = [shape for shape in shapes if isinstance(shape, Object)]
            if level.spent_keys or any(_is_cramped(shape, level.count) for shape in objects):
                return Risk.ANY
            can_differ = can_differ or all(map(_can_always_grow, objects))
        elif any(isinstance(s, Array) and s.unique for s in shapes) and not _is_new(inner, level):
            if not can_differ:
                return Risk.ANY
            worst = Risk.REPEAT
        inner = level
    return worst


def _is_new(item: Frame | None, array: Frame) -> bool:
    """Whether an object under way already differs from each item before it."""
    if item is None or not item.is_object or item.members is None:
        return False
    if any(isinstance(shape, Array) and shape.prefix for shape, _, _ in array.options):
        return False  # A later position may need this very value.
    pairs = set(zip(item.members[::2], item.members[1::2], strict=False))
    return not any(isinstance(other, frozenset) and pairs <= other for other in array.seen.each())


def _is_cramped(shape: Object, count: int) -> bool:
    """Whether this key or the next could make a count of properties impossible."""
    most = shape.max_properties
    if most is not None and count + 2 + len(shape.required) > most:
        return True
    return count + 1 < shape.min_properties and not _has_endless_keys(shape)


def _can_always_grow(shape: Object) -> bool:
    return shape.max_properties is None and _has_endless_keys(shape)


def _has_endless_keys(shape: Object) -> bool:
    return any(names.is_endless and value.shapes for names, value in shape.extras)
