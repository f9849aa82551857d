"""Text that grows without being copied, and never changes."""

from __future__ import annotations


class Tape:
    """The first `size` bytes of a `buffer`, which is only ever added to.

    So steps and forks share one buffer, until one of them goes on differently.
    """

    __slots__ = ("buffer", "size")

    def __init__(self, buffer: bytearray, size: int = 0):
        self.buffer, self.size = buffer, size

    def plus(self, data: bytes) -> Tape:
        buffer, size = self.buffer, self.size
        if len(buffer) == size:
            buffer += data
        if not buffer.startswith(data, size):
            buffer = buffer[:size] + data
        return Tape(buffer, size + len(data))

    def text(self, start: int = 0) -> bytes:
        """The bytes from `start` on, which counts from the end if it is negative."""
        return bytes(self.buffer[max(self.size + start, 0) if start < 0 else start : self.size])
