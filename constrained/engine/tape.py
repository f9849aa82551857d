"""A sequence that grows without being copied, and never changes."""

from __future__ import annotations

from typing import Any


class Tape:
    """The first `size` items of a `buffer`, a bytearray or a list, which is only ever added to.

    So steps and forks share one buffer, until one of them goes on differently.
    """

    __slots__ = ("buffer", "size")

    def __init__(self, buffer: Any, size: int = 0):
        self.buffer, self.size = buffer, size

    def plus(self, items: Any, after: int | None = None) -> Tape:
        """With `items` at its end, or `after` so many of its own."""
        buffer, size = self.buffer, self.size if after is None else after
        end = size + len(items)
        if len(buffer) == size:
            buffer += items
        if buffer[size:end] != items:
            buffer = buffer[:size] + items
        return Tape(buffer, end)

    def text(self, start: int = 0) -> bytes:
        """The bytes from `start` on, which counts from the end if it is negative."""
        return bytes(self.buffer[max(self.size + start, 0) if start < 0 else start : self.size])
