"""Telling a loop from text that merely repeats itself now and then.

Only copies that stand back to back count: a model that restates a draft is not looping. Prose
never repeats itself for long. Data does, in tables, matrices and leaders, so it may go on longer.
"""

import re

from .tape import Tape

TOKEN_RUN = 64
"""So many tokens in a row, equal but for whitespace, are a loop."""

_DATA_RUN = 1024

MOST_THOUGHTS = 16
"""To end and reopen a thought more often is a loop, even if the thoughts are empty."""

_WINDOW = 400
_FIRST_CHECK = 800
_CHECK_EVERY = 64
_LOOK_BACK = 16_384
_DATA_COPIES = 64
_DATA_BYTES = 4096
_LETTER = re.compile(rb"[A-Za-z\x80-\xff]")


Run = tuple[bytes, int, int]
"""The last token without its whitespace, how often it came in a row, and those tokens' bytes."""


def watch(run: Run, data: bytes, text: Tape, in_layout: bool | None) -> tuple[Run, int]:
    """Check whether `text`, which now ends with the token `data`, has fallen into a loop.

    Returns the updated `run` of equal tokens, and how many bytes at the end of `text` are a loop,
    or 0. `in_layout` says whether the text stands between values, and is None in a thought. Outside
    a thought, tables, numbers and JSON may repeat for longer than prose.
    """
    word = data.strip()
    before, count, size = run
    count, size = (count + 1, size + len(data)) if word == before else (1, len(data))
    span = 0
    if count % TOKEN_RUN == 0:
        is_data = in_layout is not None and word and _is_data(word, in_layout=in_layout)
        span = 0 if is_data and count < _DATA_RUN else min(size, text.size)
    if not span and text.size % _CHECK_EVERY < len(data):
        span = repeating_span(text.text(-2 * _LOOK_BACK))
        if span and in_layout is not None and _repeats_as_data(text.text(), span, in_layout):
            span = 0
    return (word, count, size), span


def _repeats_as_data(text: bytes, span: int, in_layout: bool) -> bool:
    """Return whether the repetition in the last `span` bytes of `text` should be tolerated.

    It is if it looks like table rows, numbers or JSON, and is within the higher limit for those.
    """
    period = (span - _WINDOW) // 2
    if not _is_data(text[-period:], in_layout=in_layout):
        return False
    need = max(_DATA_BYTES, _DATA_COPIES * period)
    return need > len(text) or text[-need:-period] != text[period - need :]


def _is_data(block: bytes, *, in_layout: bool) -> bool:
    """Return whether a repeated `block` looks like table rows, numbers or JSON, not prose."""
    if block.count(b"[") + block.count(b"{") > block.count(b"]") + block.count(b"}"):
        return False  # It nests ever deeper.
    return in_layout or b'"' in block or b"|" in block or not _LETTER.search(block)


def repeating_span(text: bytes | bytearray) -> int:
    """Return how many bytes at the end of `text` are one block over and over, or 0 for no loop.

    The last 400 bytes must come three times, each copy one period after the last.
    """
    if (length := len(text)) < _FIRST_CHECK:
        return 0
    earlier = text.rfind(text[-_WINDOW:], max(length - _LOOK_BACK, 0), length - 1)
    period = length - _WINDOW - earlier
    span = _WINDOW + 2 * period
    if earlier < 0 or span > length:
        return 0
    return span if text[-span:-period] == text[period - span :] else 0
