"""Shapes, the normal form of a schema: a graph of unions of plain kinds of value.

Containers compare by identity, and a recursive schema is a cycle. In a finished graph every shape
has at least one finite value, so that no prefix of an answer is a dead end.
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
    """The shape of a value that is one of some fixed scalars."""

    values: tuple[Scalar, ...]


@dataclass(eq=False, slots=True)
class Array:
    """The shape of an array: an item for each of `prefix` in turn, and then any
    number of `items`.
    """

    prefix: tuple[Union, ...]
    items: Union
    min_items: int = 0
    max_items: int | None = None
    unique: bool = False


@dataclass(eq=False, slots=True)
class Object:
    """The shape of an object: some of the declared `properties`, and any number of `extras`.

    `required` names only `properties`. An extra key is never a name in `properties`, and matches
    the `String` of at most one pair. The counts cover both kinds of key.
    """

    properties: dict[str, Union]
    required: frozenset[str]
    extras: tuple[tuple[String, Union], ...]
    min_properties: int = 0
    max_properties: int | None = None


Shape: TypeAlias = Literals | String | Number | Array | Object

EMPTY = Union()
ANY = Union()
"""The union that allows any JSON value. Every graph shares it."""
ANY.shapes += [
    Object({}, frozenset(), ((String(), ANY),)),
    Array((), ANY),
    String(),
    Number(),
    Literals((True, False, None)),
]


def members(shape: Shape) -> Iterator[Union]:
    """Yield the union of each kind of member that a container may hold. A scalar has none."""
    if isinstance(shape, Array):
        yield from (*shape.prefix, shape.items)
    elif isinstance(shape, Object):
        yield from shape.properties.values()
        yield from (value for _, value in shape.extras)


def item(shape: Array, index: int) -> Union:
    """Return the union of what an array may hold at `index`."""
    if shape.max_items is not None and index >= shape.max_items:
        return EMPTY
    return shape.prefix[index] if index < len(shape.prefix) else shape.items
