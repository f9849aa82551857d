"""The interface between the processor and the engine that runs a format."""

from __future__ import annotations

from typing import Protocol

from ..masks import Mask


class Matcher(Protocol):
    """One generation's cursor in a format. Every answer depends on the pushed bytes alone."""

    def push(self, data: bytes, token: int | None = None) -> bool:
        """Move past `data`, which `token` spells if given. False, and no move, if it is illegal."""

    def pop(self, count: int) -> None:
        """Undo the last `count` successful pushes."""

    def accepts(self, data: bytes) -> bool:
        """Whether `push(data)` would succeed."""

    def complete(self) -> bool:
        """Whether the answer may end here."""

    def mask(self) -> Mask:
        """The tokens that may come next; never a control token. Empty only when complete."""

    def forced(self) -> bytes:
        """The bytes that every continuation starts with."""

    def ending(self) -> bytes | None:
        """The shortest known bytes that complete the answer, or None if none were found."""

    def fitting(self, room: int) -> Mask | None:
        """The part of `mask()` after which `ending()` can be spelled in `room` tokens.

        None means all of it, and must be cheap to tell while the room is ample. To leave a
        token out is safe; to keep one that does not fit is not.
        """

    def escape(self, span: int) -> bytes | None:
        """The bytes that close the value in which the last `span` bytes repeat.

        None where the format requires or bounds that repetition.
        """
