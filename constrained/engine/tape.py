"""Text that grows without being copied, and never changes."""

from __future__ import annotations

from collections.abc import Iterable


class Tape:
    """The first `size` bytes of a `buffer`, which is only ever added to.

    So steps and forks share one buffer, until one of them goes on differently.
    """

    __slots__ = ("buffer", "size")

    def __init__(self, buffer: bytearray, size: int = 0):
        self.buffer, self.size = buffer, size

    def plus(self, data: bytes) -> Tape:
        """Return this text with `data` added. It is copied only if a fork has added other bytes."""
        buffer, size = self.buffer, self.size
        if len(buffer) == size:
            buffer += data
        if not buffer.startswith(data, size):
            buffer = buffer[:size] + data
        return Tape(buffer, size + len(data))

    def text(self, start: int = 0) -> bytes:
        """Return the bytes from `start` on, which counts from the end if it is negative."""
        return bytes(self.buffer[max(self.size + start, 0) if start < 0 else start : self.size])

    def partial_matches(self, markers: Iterable[bytes], start: int = 0) -> list[int]:
        """Return the offsets, from `start` on, at which the text ends in a prefix of a marker.

        Each marker gives its earliest such offset, if it has one. A whole marker counts as a
        prefix.
        """
        buffer, size, offsets = self.buffer, self.size, []
        for marker in markers:
            at = buffer.find(marker[0], max(size - len(marker), start), size)
            while at >= 0 and not marker.startswith(buffer[at:size]):
                at = buffer.find(marker[0], at + 1, size)
            if at >= 0:
                offsets.append(at)
        return offsets
