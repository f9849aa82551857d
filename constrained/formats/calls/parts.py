"""The parts that a call's grammar is made of, and the linked list of those still to come."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ...caching import charge
from ..compile import CompiledFormat
from .bare import BareMatcher


@dataclass(frozen=True, slots=True)
class Fixed:
    """Exactly this text, such as a tag or a tool's name."""

    text: bytes


@dataclass(frozen=True, slots=True)
class Constant(Fixed):
    """A fixed text that spells a value, such as `True`, and that value as `json`."""

    json: bytes


@dataclass(frozen=True, slots=True)
class Space:
    """Optional whitespace of at `most` so many bytes. A forced ending writes the `usual` one."""

    usual: bytes
    most: int


@dataclass(frozen=True, slots=True)
class Id:
    """A call's id, which the model makes up from letters, digits, `_` and `-`."""

    most: int = 40


@dataclass(frozen=True, slots=True)
class Json:
    """A value that is written as JSON, and followed by its format's own matcher."""

    format: CompiledFormat


@dataclass(frozen=True, slots=True)
class Bare:
    """A string that is not in JSON's quotes. The next part is its closing delimiter."""

    start: BareMatcher


@dataclass(frozen=True, slots=True)
class Emit:
    """A place that takes no bytes, and adds punctuation or a key to the arguments' `json`."""

    json: bytes


@dataclass(frozen=True, slots=True)
class Boundary:
    """A place that takes no bytes, where a call's own text or its arguments start or end."""

    edge: Literal["call_start", "arguments_start", "arguments_end", "call_end"]
    name: str = ""
    """The tool's name, at the start of its arguments."""


@dataclass(frozen=True, slots=True)
class Either:
    """A choice between sequences of parts, which are built only once a call reaches it.

    A forced ending takes the first alternative, so that one must not recurse for ever.
    """

    alternatives: Callable[[], Iterable[Sequence[Part]]]


Part: TypeAlias = Fixed | Space | Id | Json | Bare | Emit | Boundary | Either


@dataclass(eq=False, slots=True)
class Link:
    """One `part` in a linked list, and the `rest` that follows it."""

    part: Part
    rest: Rest
    ending: bytes | None = None
    """The bytes that complete the calls from the start of this part, once they have been found."""
    alternatives: list[Rest] | None = None
    """The lists of an `Either`, kept so that equal starts of a call meet in the same links."""


Rest: TypeAlias = Link | None
"""The parts that are still to come. None is the end of the calls."""


def chain(parts: Sequence[Part], rest: Rest) -> Rest:
    """Return the linked list of `parts`, followed by `rest`."""
    charge(300 * len(parts))
    for part in reversed(parts):
        rest = Link(part, rest)
    return rest


def either(*alternatives: Sequence[Part]) -> Either:
    """Return a choice between `alternatives` that are already built."""
    return Either(lambda: alternatives)
