"""Telling a loop from text that merely repeats itself now and then.

Only copies that stand back to back count: a model that restates a draft is not looping.
"""

TOKEN_RUN = 64
"""So many tokens in a row, equal but for whitespace, are a loop."""

MOST_THOUGHTS = 16
"""To end and reopen a thought more often is a loop, even if the thoughts are empty."""

_WINDOW = 400
_FIRST_CHECK = 800
_CHECK_EVERY = 64
_LOOK_BACK = 16_384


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
