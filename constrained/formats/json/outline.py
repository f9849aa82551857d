"""Facts about a schema's shapes, worked out on first use and shared by all generations."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ..schema.numbers import Number
from ..schema.shapes import EMPTY, Array, Literals, Object, Shape, Union
from ..schema.strings import String

ANY_STRING = String()


class Order(NamedTuple):
    """An object's declared properties, by position."""

    names: list[str]
    positions: dict[str, int]
    required: list[int]
    next_required: list[int]
    """For each position, the first required one from there on, else `len(names)`."""


class Choices(NamedTuple):
    """Literal values, as they are matched."""

    strings: dict[str, None]
    """Shortest first."""
    scalars: dict[str, None]
    """The others, as JSON text, shortest first."""


class Outline:
    def __init__(self, root: Union):
        self.root = root
        self._orders: dict[Object, Order] = {}
        self._choices: dict[Literals, Choices] = {}

    def order(self, shape: Object) -> Order:
        order = self._orders.get(shape)
        if order is None:
            names = list(shape.properties)
            required = [at for at, name in enumerate(names) if name in shape.required]
            ahead: list[int] = []
            for at in [*required, len(names)]:
                ahead += [at] * (at + 1 - len(ahead))
            index = {name: at for at, name in enumerate(names)}
            order = self._orders[shape] = Order(names, index, required, ahead)
        return order

    def choices(self, shape: Literals) -> Choices:
        choices = self._choices.get(shape)
        if choices is None:
            strings = [value for value in shape.values if isinstance(value, str)]
            scalars = [json.dumps(value) for value in shape.values if not isinstance(value, str)]
            choices = self._choices[shape] = Choices(
                dict.fromkeys(sorted(strings, key=len)), dict.fromkeys(sorted(scalars, key=len))
            )
        return choices

    @cached_property
    def containers(self) -> list[Array | Object]:
        """Every array and object shape, children mostly before their parents."""
        found: dict[Array | Object, None] = {}
        pending = [self.root]
        while pending:
            for shape in pending.pop().shapes:
                if isinstance(shape, Array | Object) and shape not in found:
                    found[shape] = None
                    pending += members(shape)
        return list(reversed(found))


def members(shape: Shape) -> Iterator[Union]:
    if isinstance(shape, Array):
        yield from shape.prefix
        yield shape.items
    elif isinstance(shape, Object):
        yield from shape.properties.values()
        yield from (value for _, value in shape.extras)


def item(shape: Array, index: int) -> Union:
    """What an array may hold at `index`."""
    if shape.max_items is not None and index >= shape.max_items:
        return EMPTY
    return shape.prefix[index] if index < len(shape.prefix) else shape.items


def is_counted(shape: Object) -> bool:
    return shape.min_properties > len(shape.required) or shape.max_properties is not None


def is_free_text(shape: String) -> bool:
    """Whether only its length is constrained."""
    return not (shape.patterns or shape.not_patterns or shape.excluded)


def is_free_number(shape: Number) -> bool:
    return shape.minimum is None and shape.maximum is None and shape.multiple_of is None
