"""The interface between the engine and a format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from ..masks import Mask

KeyOrder = Literal["required", "any", "schema"]


@dataclass(frozen=True)
class FormatSettings:
    """Those of the options that go into compiling a format."""

    max_whitespace: int | None = 22
    separators: tuple[str, str] | None = None
    strict: bool = False
    unique_keys: bool = True
    key_order: KeyOrder = "required"
    max_digits: tuple[int, int, int] | None = (40, 40, 3)
    source: str | None = field(default=None, repr=False)
    whole_words: bool = True


class Matcher(ABC):
    """A place in a format. It never changes, so steps, forks and threads share it."""

    __slots__ = ()

    complete: bool
    """Whether the answer may end here."""
    in_layout: bool = False
    """Whether whitespace here would be no part of a value."""

    @abstractmethod
    def after(self, data: bytes) -> Matcher | None:
        """None if no valid answer goes on with `data`."""

    @abstractmethod
    def mask(self) -> Mask:
        """The tokens that may come next; never a control token. Empty only when complete."""

    @abstractmethod
    def ending(self) -> bytes | None:
        """The shortest known bytes that complete the answer, or None if none were found."""

    def has_room(self, room: float) -> bool:
        """Whether it is quick to tell that any token leaves an ending of at most `room` more."""
        return False

    def fitting(self, room: int) -> Mask | None:
        """The part of `mask()` after which `ending()` can be spelled in `room` tokens.

        None means all of it. To leave a token out is safe; to keep one that does not fit is not.
        """
        return None

    def capped(self, mask: Mask) -> Mask:
        """`mask` less the tokens that would give a number more digits than `max_digits`."""
        return mask

    def forced(self) -> bytes:
        """The bytes that every continuation starts with."""
        return b""

    def likely(self, head: bytes) -> bytes:
        """A guess at the next bytes of an answer that starts with `head`."""
        return b""

    def before_scalar(self, data: bytes) -> bytes:
        """The start of `data` that writes no part of a value: keys, punctuation and layout."""
        return b""

    def escape(self, repeated: bytes) -> bytes | None:
        """The bytes that close the value in which `repeated`, which follows here, is a loop.

        None where the format requires or bounds that repetition.
        """
        return None
