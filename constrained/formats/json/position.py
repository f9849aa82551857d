"""Where a JSON text stands: its open containers, and the value being written.

Positions are immutable and share their parts, so one is kept for every token, and trying a
token out costs no undo.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from ...masks import Mask
from ..schema.shapes import Array, Object, Union

# What comes next. Plain numbers, as an enum's look-up would show in the cost of a token.
VALUE: Final = 0
KEY: Final = 1
COLON: Final = 2
OPENED: Final = 3  # A first member, or the container's end.
AFTER: Final = 4  # A comma, or the container's end.
IN_SCALAR: Final = 5
IN_STRING: Final = 6
IN_KEY: Final = 7

_DECODER = json.JSONDecoder(strict=False)
_WHOLE_CHARACTERS = re.compile(
    rb"(?:[^\\]+|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}\\u\w{4}|\\u\w{4}(?=[^\\]|\\[^u]))*"
)

CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
UNLIKELY_KEY = "\ue000".encode()
"""Stands for any key that is neither declared nor taken."""


class Seen(NamedTuple):
    """A persistent set. Adding copies only its recent part, so long objects stay cheap."""

    older: frozenset[Any] = frozenset()
    recent: frozenset[Any] = frozenset()

    def has(self, item: Hashable) -> bool:
        return item in self.recent or item in self.older

    def plus(self, item: Hashable) -> Seen:
        if len(self.recent) < 64:
            return Seen(self.older, self.recent | {item})
        return Seen(self.older | self.recent, frozenset([item]))

    def each(self) -> Iterator[Any]:
        yield from self.older
        yield from self.recent


class Option(NamedTuple):
    """One shape that an open container may still have."""

    shape: Array | Object | None
    """None at the top level."""
    next_name: int
    """The index of the first declared property that may still come."""
    value: Union
    """What the current member may be."""


@dataclass(eq=False, slots=True)
class Frame:
    """An open container after `count` whole members. The top level is one with no parent."""

    parent: Frame | None
    is_object: bool
    options: list[Option]
    depth: int = 0
    count: int = 0
    seen: Seen = Seen()  # noqa: RUF009 (immutable)
    """An object's keys where they might repeat, or an array's items where they must not."""
    members: tuple[Any, ...] | None = None
    """The keys and values so far, kept only inside an array of unique items."""
    guarded: bool = False
    """Whether the grammar may allow a token here that leads to no valid ending."""
    spent_keys: bool = False
    """Whether this object has used a key that leaves the start of some key no way to go on."""
    memo: dict[Any, Any] | None = field(default=None, repr=False)
    levels: Any = field(default=None, repr=False)
    text_mask: Mask | None = field(default=None, repr=False)
    """These three are filled in on demand, by `Endings` and `Recall`."""

    def outward(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent


class Position(NamedTuple):
    frame: Frame
    mode: int
    gap: int = 0
    """The whitespace since the last punctuation or value."""
    tail: bytes = b""
    """The end of the scalar, string or key being written."""
    head: tuple[Any, bytes, int] | None = None
    """What came before `tail`, linked and with its length, so that no step copies it."""
    escaped: bool = False

    def raw(self) -> bytes:
        parts, link = [self.tail], self.head
        while link is not None:
            link, part, _ = link
            parts.append(part)
        return b"".join(reversed(parts))

    def pending(self) -> bytes:
        """The bytes of a character or escape that is not yet whole."""
        end = (self.head[1] + self.tail if self.head and len(self.tail) < 12 else self.tail)[-12:]
        return b"" if end[-1:].isascii() and b"\\" not in end else self.text()[1]

    def text(self) -> tuple[str, bytes]:
        """The string so far, and what is `pending`."""
        raw = self.raw()
        whole = _WHOLE_CHARACTERS.match(raw) if b"\\" in raw else None
        end = whole.end() if whole else len(raw)
        written, used = codecs.utf_8_decode(raw[:end], "replace", False)
        return (_unescape(written) if whole else written), raw[used:]


def decode(raw: bytes) -> str:
    """The value of a whole string, given without its quotes."""
    written = raw.decode("utf-8", "replace")
    return _unescape(written) if "\\" in written else written


def _unescape(written: str) -> str:
    text: str = _DECODER.raw_decode(f'"{written}"')[0]
    return text


def encode(text: str) -> bytes:
    """`text` as the grammar spells it between quotes."""
    if text.isprintable() and '"' not in text and "\\" not in text:
        return text.encode()
    written = json.dumps(text, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")
    return written.encode("utf-8", "backslashreplace")
