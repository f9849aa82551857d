"""Making a new schema's masks in the background, while the model reads its prompt or thinks.

A mask costs most the first time that its state is met. So a thread writes a sample answer with
every property in it, and asks for the mask after each token. A real answer differs from the sample
in its values, but passes through most of the same states. No reply depends on this work.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from ..formats.compile import CompiledFormat
from ..formats.matcher import Matcher

_LAYOUTS = (b'{\n  "', b'{"')
"""The starts of an indented answer and of one on a single line. Models write both."""
_MOST_PIECES = 600
_MOST_DEPTH = 5
_MOST_SECONDS = 0.1
_FAR = 1000

_busy = threading.Lock()


def look_ahead(format: CompiledFormat | None) -> None:
    """Start a background thread that computes and caches the likely masks of a JSON `format`.

    Nothing happens if this format has had its turn, or the thread is busy with another.
    """
    if format is None or not format.is_json or "looked ahead" in format.derived:
        return
    if _busy.acquire(blocking=False):
        format.derived.put("looked ahead", True)
        threading.Thread(target=_work, args=[format], name="constrained-masks", daemon=True).start()


def make_masks(format: CompiledFormat) -> None:
    """Fill the mask cache of `format` by following a sample answer, token by token.

    The sample is written once indented and once on one line. The work stops at a limit of CPU time.
    """
    deadline, vocabulary = time.thread_time() + _MOST_SECONDS, format.vocabulary

    def may_go_on() -> bool:
        """Let other threads run, and return whether any CPU time is left for this work."""
        time.sleep(0)  # This hands the GIL to a host whose forward pass has ended.
        return time.thread_time() < deadline

    for layout in _LAYOUTS:
        text = b""
        for piece in _sample(format.matcher(), layout):
            text += piece
            if not may_go_on():
                return
        matcher: Matcher | None = format.matcher()
        for token in vocabulary.spell(text) or ():
            if matcher is None or not may_go_on():
                return
            matcher.mask()
            matcher.has_room(_FAR)
            matcher = matcher.after(vocabulary.tokens[token])


def _work(format: CompiledFormat) -> None:
    """Compute the likely masks of `format` in the background thread, then free it for another."""
    try:
        with suppress(Exception):  # A reply that meets the same fault will report it.
            make_masks(format)
    finally:
        _busy.release()


def _sample(matcher: Matcher, layout: bytes) -> Iterator[bytes]:
    """Yield the pieces of a valid answer that has each listed property, and one item in a list."""
    last, depth = b" ", 0
    for _ in range(_MOST_PIECES):
        if matcher.complete:
            return
        piece = matcher.likely(layout) if depth <= _MOST_DEPTH else b""
        if not piece and depth <= _MOST_DEPTH:
            piece = _more(matcher, last, layout)
        piece = piece or (matcher.ending() or b"")[:1]
        if not piece or (after := matcher.after(piece)) is None:
            return
        if matcher.in_layout or after.in_layout:
            depth += sum(map(piece.count, b"[{")) - sum(map(piece.count, b"]}"))
        yield piece
        matcher, last = after, piece[-1:]


def _more(matcher: Matcher, last: bytes, layout: bytes) -> bytes:
    """Return bytes that make a sample JSON answer fuller, or no bytes if none are allowed.

    They begin a value, fill an empty string or lead to another key. `last` is the sample's last
    byte, and `layout` the start of an answer that shows the style of whitespace.
    """
    if matcher.in_layout and last in b"[: ":
        starts = (b" " * (last == b":") + mark for mark in (b'"', b"{", b"[", b"1"))
        return next(filter(matcher.after, starts), b"")
    if not matcher.in_layout and last == b'"' and matcher.after(b"a"):
        return b"a"
    after = matcher.after(b",")
    return b"," if after and b'"' in after.likely(layout) else b""
