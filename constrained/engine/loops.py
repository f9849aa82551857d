"""Telling a loop from text that merely repeats itself now and then.

Only copies that stand back to back count: a model that restates a draft is not looping. Prose
never repeats itself for long. Data does, in tables, matrices and leaders, so it gets more rope.
"""

import re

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


def longest_run(word: bytes, *, in_layout: bool) -> int:
    """How many tokens in a row may spell `word` in an answer."""
    return _DATA_RUN if word and _is_data(word, in_layout=in_layout) else TOKEN_RUN


def repeats_as_data(text: bytearray, span: int, *, in_layout: bool) -> bool:
    """Whether the `span` that `repeating_span` found is data, and too short yet to be a loop."""
    period = (span - _WINDOW) // 2
    if not _is_data(bytes(text[-period:]), in_layout=in_layout):
        return False
    need = max(_DATA_BYTES, _DATA_COPIES * period)
    return need > len(text) or text[-need:-period] != text[period - need :]


def _is_data(block: bytes, *, in_layout: bool) -> bool:
    if block.count(b"[") + block.count(b"{") > block.count(b"]") + block.count(b"}"):
        return False  # It nests ever deeper.
    return in_layout or b'"' in block or b"|" in block or not _LETTER.search(block)


def repeating_span(text: bytearray, previous_length: int) -> int:
    """How many bytes at the end of `text` are one block over and over; 0 if it is no loop.

    The last 400 bytes must come three times, each copy one period after the last.
    """
    length = len(text)
    if length // _CHECK_EVERY == previous_length // _CHECK_EVERY or length < _FIRST_CHECK:
        return 0
    earlier = text.rfind(text[-_WINDOW:], max(length - _LOOK_BACK, 0), length - 1)
    period = length - _WINDOW - earlier
    span = _WINDOW + 2 * period
    if earlier < 0 or span > length:
        return 0
    return span if text[-span:-period] == text[period - span :] else 0
