"""Cutting a long text into overlapping parts that end at natural breaks."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..errors import BudgetError

MAX_PARTS = 1_000

_BREAKS = (
    re.compile(r"\n\s*\n|\f"),
    re.compile(r"\n(?=[^a-z])"),  # Before a small letter, a line was only wrapped.
    re.compile(r"[.!?]['\")”]?\s|[。！？]"),
    re.compile(r"[;,]\s|[\n，、；]"),
    re.compile(r"\s"),
)
"""The places to cut, best first: after a paragraph, a line, a sentence, a clause and a word."""
_OVERLAP = 0.2
"""A part repeats at most this share of the one before."""
_SLACK = 0.3
"""A part gives up at most this share of its length, in order to end at a better break."""


def split_text(text: str, count_tokens: Callable[[str], int], limit: int) -> list[tuple[int, int]]:
    """Returns the start and end of each part of `text`. No part has more than `limit` tokens.

    The parts cover the text, and each starts before the last one ends. So a value that one part
    cuts is whole in the next, unless it is longer than their overlap.
    """
    spans: list[tuple[int, int]] = []
    start = 0
    while len(spans) < MAX_PARTS:
        end = _end_of_part(text, start, count_tokens, limit)
        spans.append((start, end))
        if end == len(text):
            return spans
        overlap = int((end - start) * _OVERLAP)
        # The first of the best breaks, which leaves the most overlap.
        start = min(_breaks(text, end - overlap, end - overlap // 4), default=end - overlap)
    raise BudgetError(
        f"the text would take more than {MAX_PARTS:,} parts of {limit:,} tokens; "
        "split it, or load the model with a larger context"
    )


def _end_of_part(text: str, start: int, count_tokens: Callable[[str], int], limit: int) -> int:
    length = 8 * limit
    while True:
        end = min(start + length, len(text))
        if end < len(text):
            end = max(_breaks(text, end - int(length * _SLACK), end), default=end)
        tokens = count_tokens(text[start:end])
        if tokens <= limit or end == start + 1:
            return end
        length = max(1, (end - start) * limit // tokens)


def _breaks(text: str, start: int, end: int) -> list[int]:
    """Returns the places between `start` and `end` of the best kind of break that is there."""
    for pattern in _BREAKS:
        if found := [match.end() for match in pattern.finditer(text, start, end)]:
            return found
    return []
