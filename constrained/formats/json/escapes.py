"""Reading and writing the characters of a JSON string. A token may hold any part of a character."""

from __future__ import annotations

import codecs
import json
import re
import string
from typing import NamedTuple

from ...caching import cached
from ..patterns.characters import EVERY, Characters

_PLAIN = frozenset(string.printable[:95]) - set("\"\\/<>&'=+`")
is_plain = _PLAIN.issuperset
PLAIN = Characters.of(_PLAIN)
"""The characters that no JSON writer escapes.

Where the schema restricts a string, they must stand for themselves. Otherwise a model that was
overruled would go on to choose among them by their hex digits.
"""

_PLAIN_BYTES = re.compile(rb'[^"\\\x00-\x1f]*').fullmatch
_HEX = rb"[0-9a-fA-F]"
_UNICODE = rb"\\u(?:[dD][89abAB]%s{2}\\u[dD][c-fC-F]%s{2}|(?![dD][89a-fA-F])%s{4})" % ((_HEX,) * 3)
_BODY = re.compile(rb'(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|%s)*' % _UNICODE)
_ESCAPE = re.compile(rb"\\u00([2-7]%s)|\\." % _HEX)
_WHOLE_ESCAPE = re.compile(_UNICODE)
_LOWEST, _HIGHEST = (rb"\u0000", rb"\ud800\udc00"), (rb"\uffff", rb"\ud7ff", rb"\udbff\udfff")
_UTF8_SIZES = {2: (0x80, 0x7FF), 3: (0x800, 0xFFFF), 4: (0x10000, 0x10FFFF)}


class Stretch(NamedTuple):
    """The result of reading some bytes inside a string or another scalar."""

    text: str
    pending: bytes = b""
    """The first bytes of one more character, or of its escape."""
    rest: bytes | None = None
    """The bytes after the scalar's end, or None if it does not end here."""
    needless: bool = False
    """Whether the bytes escape a `PLAIN` character, which needs no escape."""


def is_plain_bytes(data: bytes) -> bool:
    """Tell whether `data` is ASCII that needs no escape inside a JSON string."""
    return data.isascii() and _PLAIN_BYTES(data) is not None


def read_string(data: bytes) -> Stretch | None:
    """Decode `data` as the next bytes inside a JSON string, or return None if JSON or UTF-8 forbids
    them.

    The result holds the whole characters, the bytes of an unfinished one, and whatever follows the
    closing quote.
    """
    if is_plain_bytes(data):
        return Stretch(data.decode())
    end = _BODY.match(data).end()  # type: ignore[union-attr]
    try:
        text, size = codecs.utf_8_decode(data[:end], "strict", end < len(data))
    except UnicodeDecodeError:
        return None
    needless = False
    if "\\" in text:
        text = json.loads(f'"{text}"')
        needless = any(code and int(code, 16) in PLAIN for code in _ESCAPE.findall(data[:end]))
    if size == len(data):
        return Stretch(text, b"", None, needless)
    if data[size] == 0x22:
        return Stretch(text, b"", data[size + 1 :], needless)
    pending = data[size:]
    return (
        Stretch(text, pending, None, needless)
        if len(pending) < 12 and possible_characters(pending)
        else None
    )


@cached()
def possible_characters(pending: bytes, *, needless: bool = True) -> Characters:
    """Return the characters whose UTF-8 bytes or JSON escape can start with `pending`.

    Unless `needless` is set, the escapes of `PLAIN` characters are left out.
    """
    if pending[0] >= 0x80:
        size = 2 + (pending[0] >= 0xE0) + (pending[0] >= 0xF0)
        bits = pending[0] & 0x7F >> size
        for byte in pending[1:]:
            bits = bits << 6 | byte & 0x3F
        shift = 6 * (size - len(pending))
        least, most = _UTF8_SIZES[size]
        first, last = max(bits << shift, least), min((bits + 1 << shift) - 1, most)
        return Characters.between(*[(first, last)] * (first <= last)) & EVERY
    padded = (pending + filler[len(pending) :] for filler in (*_LOWEST, *_HIGHEST))
    codes = [ord(json.loads(b'"%s"' % each)) for each in padded if _WHOLE_ESCAPE.fullmatch(each)]
    planes = [code for code in codes if code < 0x10000], [code for code in codes if code > 0xFFFF]
    found = Characters.between(*((min(plane), max(plane)) for plane in planes if plane)) & EVERY
    return found if needless else found - PLAIN


def typical(pending: bytes) -> bytes:
    """Return a standard replacement for the unfinished character or escape `pending`.

    In an unrestricted string, the same bytes may follow both, so they can share one table of
    tokens.
    """
    if pending.startswith(b"\\u"):
        if re.match(rb"\\u[dD](?![0-7])", pending):
            return pending[:3].lower() + rb"\ud800\udc00"[3 : len(pending)]
        return rb"\u1000"[: len(pending)]
    if len(pending) == 1 and pending in b"\\\xe0\xed\xf0\xf4":
        return pending
    size = 2 + (pending[0] >= 0xE0) + (pending[0] >= 0xF0)
    return {1: b"\xc3", 2: b"\xe1", 3: b"\xf1"}[size - len(pending)]


def encode(text: str, pending: bytes = b"") -> bytes:
    """Encode `text` as the inside of a JSON string, leaving out the `pending` bytes
    already written.
    """
    if pending[:1] == b"\\":
        code = ord(text[0])
        escaped = json.dumps(text[0]).encode()[1:-1].replace(b"/", b"\\/")
        first = escaped if escaped.startswith(pending.lower()) else b"\\u%04x" % code
        return first[len(pending) :] + encode(text[1:])
    if not text.isprintable() or '"' in text or "\\" in text:
        text = json.dumps(text, ensure_ascii=False)[1:-1]
    return text.encode("utf-8", "backslashreplace")[len(pending) :]


_BARE = re.compile(rb"[-+.0-9A-Za-z]*")


def read_bare(data: bytes) -> Stretch:
    """Split `data` into the characters that continue a number, a boolean or null, and the bytes
    that follow that value.
    """
    end = _BARE.match(data).end()  # type: ignore[union-attr]
    return Stretch(data[:end].decode(), b"", data[end:] or None)
