"""The normal form of a schema: a graph of unions of plain shapes.

Shapes compare by identity, and recursive schemas are cycles. In a finished graph every shape
has at least one finite value, so that no prefix of a document is a dead end.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from .numbers import Number
from .strings import String

Scalar: TypeAlias = bool | int | float | str | None


@dataclass(eq=False, slots=True)
class Union:
    """A value of any one of `shapes`. With none, no value is allowed."""

    shapes: list[Shape] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Literals:
    """One of some scalars."""

    values: tuple[Scalar, ...]


@dataclass(eq=False, slots=True)
class Array:
    """Values of `prefix` in turn, then any number of `items`."""

    prefix: tuple[Union, ...]
    items: Union
    min_items: int = 0
    max_items: int | None = None
    unique: bool = False


@dataclass(eq=False, slots=True)
class Object:
    """Some of `properties`, and any number of `extras`.

    `required` names only `properties`. An extra key is never a name in `properties`, and matches
    the `String` of at most one pair. The counts cover both kinds.
    """

    properties: dict[str, Union]
    required: frozenset[str]
    extras: tuple[tuple[String, Union], ...]
    min_properties: int = 0
    max_properties: int | None = None


Shape: TypeAlias = Literals | String | Number | Array | Object

EMPTY = Union()
ANY = Union()
"""Any JSON value. Every graph shares it."""
ANY.shapes += [
    Object({}, frozenset(), ((String(), ANY),)),
    Array((), ANY),
    String(),
    Number(),
    Literals((True, False, None)),
]


def members(shape: Shape) -> Iterator[Union]:
    """What a container may hold."""
    if isinstance(shape, Array):
        yield from (*shape.prefix, shape.items)
    elif isinstance(shape, Object):
        yield from shape.properties.values()
        yield from (value for _, value in shape.extras)


def item(shape: Array, index: int) -> Union:
    """What an array may hold at `index`."""
    if shape.max_items is not None and index >= shape.max_items:
        return EMPTY
    return shape.prefix[index] if index < len(shape.prefix) else shape.items
