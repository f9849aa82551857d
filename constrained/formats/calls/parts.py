"""The parts that a call is made of. A `Rest` lists those that are still to come."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...caching import charge
from ..compile import CompiledFormat
from .bare import BareMatcher


@dataclass(frozen=True, slots=True)
class Fixed:
    text: bytes


@dataclass(frozen=True, slots=True)
class Space:
    """Optional whitespace."""

    usual: bytes
    most: int


@dataclass(frozen=True, slots=True)
class Id:
    """Letters, digits, `_` and `-`."""

    most: int = 40


@dataclass(frozen=True, slots=True)
class Json:
    """A value that is written as JSON."""

    format: CompiledFormat


@dataclass(frozen=True, slots=True)
class Bare:
    """A string that is not in JSON's quotes. The next part is its closing."""

    start: BareMatcher


@dataclass(frozen=True, slots=True)
class Means:
    """Nothing is written here, and what the calls mean gains this `text`."""

    text: str


@dataclass(frozen=True, slots=True)
class Either:
    """One of some sequences, which are made when they are reached. The first always ends."""

    ways: Callable[[], Iterable[Sequence[Part]]]


Part: TypeAlias = Fixed | Space | Id | Json | Bare | Means | Either


@dataclass(eq=False, slots=True)
class Link:
    part: Part
    rest: Rest
    ending: bytes | None = None
    """Of all from here on, once it has been worked out."""
    ways: list[Rest] | None = None
    """Of an `Either`, once they are made. So equal starts of a call meet in the same links."""


Rest: TypeAlias = Link | None


def chain(parts: Sequence[Part], rest: Rest) -> Rest:
    charge(300 * len(parts))
    for part in reversed(parts):
        rest = Link(part, rest)
    return rest


def either(*ways: Sequence[Part]) -> Either:
    return Either(lambda: ways)
