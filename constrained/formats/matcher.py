"""`Matcher`, the one interface between the engine and any format or tool call."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..masks import Mask
from ..vocabulary import Vocabulary

KeyOrder = Literal["required", "any", "schema"]
ValueKind = Literal["string", "number", "word", "text"]


@dataclass(frozen=True)
class FormatSettings:
    """The options that go into compiling a format."""

    max_whitespace: int | None = 22
    separators: tuple[str, str] | None = None
    strict: bool = False
    unique_keys: bool = True
    key_order: KeyOrder = "required"
    max_digits: tuple[int, int, int] | None = (40, 40, 3)
    source: str | None = field(default=None, repr=False)
    whole_words: bool = True


class ValueSpan(NamedTuple):
    """Where one string, number, boolean or null stands in the bytes that a matcher has accepted."""

    pointer: str
    """The value's JSON pointer, into the answer or into the arguments of its call."""
    start: int
    end: int
    kind: ValueKind
    """A "string" is in JSON's quotes, which the span includes. A "word" is one of a few fixed
    spellings, such as `true` or a `Choice`. Any other "text" has no delimiter in its span."""
    member_start: int = 0
    """Where the value's member begins, before its comma and its key."""
    call: int | None = None
    """The index of the tool call that has the value, or None in an answer."""


class Matcher(ABC):
    """The state of a format after some accepted bytes.

    A matcher never changes: `after` returns a new one. So steps, forks and threads share it, and
    a rollback only has to keep the earlier one.
    """

    __slots__ = ()

    complete: bool
    """Whether the text may end here. Other engines call this an accepting state."""
    in_layout: bool = False
    """Whether whitespace here would only be layout, and no part of a value."""

    @abstractmethod
    def after(self, data: bytes) -> Matcher | None:
        """Return the matcher after `data`, or None if no valid text goes on with it."""

    def after_control(self, data: bytes) -> Matcher | None:
        """Return the matcher after a control token whose bytes are `data`.

        The result is None unless the format expects that marker here, as a call syntax may.
        """
        return None

    @abstractmethod
    def mask(self) -> Mask:
        """Return the tokens that may come next. It is empty only if the matcher is `complete`.

        It holds no end token, and a control token only where `after_control` accepts that.
        """

    @abstractmethod
    def ending(self) -> bytes | None:
        """Return the shortest known bytes that complete the text, or None if none were found."""

    def ending_tokens(self, vocabulary: Vocabulary) -> list[int]:
        """Return the fewest tokens that spell `ending()`, or none if it cannot be spelled."""
        return vocabulary.spell(self.ending() or b"") or []

    def ending_bound(self, room: float) -> float:
        """Return a quick upper bound on the tokens that end the text after any allowed token.

        No work is spent on lowering a bound that is already within `room`.
        """
        return math.inf

    def has_room(self, room: float) -> bool:
        """Tell quickly whether, whichever allowed token comes next, `room` more can end the text.

        False means that this is not known, so each token has to be checked with `fitting`.
        """
        return self.ending_bound(room) <= room

    def fitting(self, room: int) -> Mask | None:
        """Return the part of `mask()` after which `ending()` can be spelled in `room` tokens.

        None means all of it. To leave a token out is safe; to keep one that does not fit is not.
        """
        return None

    def capped(self, mask: Mask) -> Mask:
        """Return `mask` less the tokens that would give a number more digits than `max_digits`."""
        return mask

    def forced(self) -> bytes:
        """Return the bytes that every continuation starts with, for a host to jump forward."""
        return b""

    def likely(self, head: bytes) -> bytes:
        """Guess the bytes that the model writes next, or return `b""` if there is no guess.

        `head` is the start of the text so far, and shows how the model spaces and indents.
        """
        return b""

    def before_scalar(self, data: bytes) -> bytes:
        """Return the part of the next bytes, `data`, before any string, number, boolean or null.

        That part holds only keys, punctuation and whitespace.
        """
        return b""

    def escape(self, repeated: bytes) -> bytes | None:
        """Return the bytes that close a value after the model has looped over `repeated` in it.

        `repeated` is the text that follows this matcher. The result is None where the format
        requires that repetition or limits it, so that it is no loop.
        """
        return None

    def value_spans(self, text: bytes) -> list[ValueSpan]:
        """Return the values in `text`, the bytes that led here. The last may be unfinished."""
        return [ValueSpan("", 0, len(text), "text")]
