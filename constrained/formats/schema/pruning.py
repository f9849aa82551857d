"""Removing every shape that has no value, so that no prefix of a document is a dead end."""

from __future__ import annotations

from collections import defaultdict

from ...checkpoints import checkpoint
from .shapes import EMPTY, Array, Object, Shape, Union, members
from .values import can_be_distinct, some_keys


def prune(unions: list[Union]) -> None:
    """Remove from `unions`, in place, each shape that no finite JSON value fits.

    Any other union that they point to must have been pruned already.
    """
    while True:
        _keep_grounded(unions)
        arrays = [(union, shape) for union in unions for shape in union.shapes if _counts(shape)]
        starved = [(union, shape) for union, shape in arrays if not can_be_distinct(shape)]
        if not starved:
            return
        for union, shape in starved:
            union.shapes.remove(shape)


def _counts(shape: Shape) -> bool:
    """Tell whether `shape` is an array that needs two or more different items."""
    return isinstance(shape, Array) and shape.unique and shape.min_items > 1


def _keep_grounded(unions: list[Union]) -> None:
    """Remove from `unions` the shapes with no finite value, such as one that must nest for ever.

    This is a least fixed point: a union counts as empty until one of its shapes is shown to have a
    value. The shapes that stay lose the members that can never be written.
    """
    candidates = {union: union.shapes for union in unions}
    waiting: dict[Union, set[Union]] = defaultdict(set)
    for union in unions:
        union.shapes = []
    pending = dict.fromkeys(unions)
    while pending:
        checkpoint()
        union, _ = pending.popitem()
        if any(map(_has_value, candidates[union])):
            union.shapes = candidates[union]
            pending.update((other, None) for other in waiting.pop(union, ()) if not other.shapes)
        else:
            for shape in candidates[union]:
                for member in members(shape):
                    waiting[member].add(union)
    for union in unions:
        union.shapes = [_trim(shape) for shape in union.shapes if _has_value(shape)]


def _has_value(shape: Shape) -> bool:
    """Tell whether `shape` has a value, given which of its members' unions are empty so far."""
    if isinstance(shape, Array):
        longest = _longest(shape)
        return longest is None or shape.min_items <= longest
    if not isinstance(shape, Object):
        return True
    if not all(shape.properties[name].shapes for name in shape.required):
        return False
    least, most = shape.min_properties, shape.max_properties
    if most is not None and most < max(least, len(shape.required)):
        return False
    if least <= len(shape.required):
        return True
    missing = least - sum(bool(value.shapes) for value in shape.properties.values())
    for keys, value in shape.extras:
        if missing > 0 and value.shapes:
            missing -= len(some_keys(keys, shape, missing))
    return missing <= 0


def _longest(array: Array) -> int | None:
    """Return the most items that `array` can have, or None if there is no limit."""
    for index, item in enumerate((*array.prefix, array.items)):
        if not item.shapes:
            return index if array.max_items is None else min(index, array.max_items)
    return array.max_items


def _trim(shape: Shape) -> Shape:
    """Remove from a container's shape the members that can never be written, and return it."""
    if isinstance(shape, Array):
        shape.max_items = longest = _longest(shape)
        if longest is not None and longest <= len(shape.prefix):
            shape.prefix, shape.items = shape.prefix[:longest], EMPTY
    elif isinstance(shape, Object):
        full = shape.max_properties == len(shape.required)
        shape.extras = tuple(
            (keys, value)
            for keys, value in shape.extras
            if value.shapes and not full and some_keys(keys, shape, 1)
        )
        shape.properties = {
            name: value
            for name, value in shape.properties.items()
            if name in shape.required
            or (value.shapes and not full)
            or any(keys.accepts(name) for keys, _ in shape.extras)
        }
    return shape
