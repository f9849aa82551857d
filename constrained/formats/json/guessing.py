"""Guessing the keys and punctuation up to the next value, so that one batch can score them all."""

from __future__ import annotations

import re

from .escapes import encode
from .states import COLON, IN_BARE, IN_KEY, KEY, OPENED, VALUE, Between, JsonState, start, walk

_FIRST_GAP = re.compile(rb"[\[{]+(\r?\n)?([ \t]*)\S")
_MOST = 200  # Bytes. Objects that start with an object may nest for ever.


def guess(state: JsonState | None, head: bytes) -> bytes:
    """Return the bytes that a model is likely to write from `state` up to its next value.

    The guess copies the layout of `head`, the start of the answer. If that shows none, it indents
    by two spaces, as most models do.
    """
    first = _FIRST_GAP.match(head)
    newline, indent = first.groups(b"") if first else (b"\n", b"  ")
    text = b""
    while type(state) is Between and len(text) < _MOST and (piece := _next(state, newline, indent)):
        text, state = text + piece, walk(state, piece)
    return text


def _next(state: Between, newline: bytes, indent: bytes) -> bytes:
    """Return the likely next colon, key or opening mark with its whitespace, or
    nothing if it is unclear.
    """
    frame, mode = state.frame, state.mode
    if mode == COLON:
        return b":"
    if mode in (KEY, OPENED) and frame.is_object and (key := start(frame, IN_KEY)) and key.listed:
        _, names, free = key.listed[0]
        later = free & -(1 << frame.alternatives[0].used.bit_length())
        gap = newline + indent * frame.depth if newline else b" " * (mode == KEY)
        return b'%s"%s"' % (gap[state.gap :], encode(next(names.among(later or free))))
    if mode == VALUE and state.starts and not state.gap and (frame.is_object or not frame.parent):
        listed, numbers = state.starts.scalars[IN_BARE]
        gap, marks = b" " * frame.is_object, state.starts.marks
        if marks in (b'"', b"{") and not numbers:
            return gap + marks
        return gap if numbers and not (marks or listed) else b""
    return b""
