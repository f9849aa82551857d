"""The shape of a quote, and how far a quote has come in its source."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...caching import cached_property
from ...masks import Ids
from ..patterns.characters import EVERY, Characters
from ..schema.strings import String
from .source import Source


@dataclass(frozen=True)
class QuoteShape(String):
    """The shape of a quote: the legal spans of `source` that have `min_length` to
    `max_length` characters.
    """

    source: Source = field(kw_only=True)

    def is_empty(self) -> bool:
        """Tell whether the source has no span of a legal length."""
        return not len(self.starts)

    @cached_property
    def start(self) -> QuoteState:
        """The state before the first character, at which every legal start is still possible."""
        return QuoteState(self, 0, len(self.starts), 0)

    @cached_property
    def is_endless(self) -> bool:
        """False, since a source has finitely many spans."""
        return False

    @cached_property
    def longest_ending(self) -> int:
        """An upper bound on the JSON bytes of the shortest completion of any prefix."""
        codes, size = self.source.codes, len(self.source.text)
        widths = 1 + np.searchsorted([0x80, 0x800, 0x10000], codes, "right")
        widths[(codes == ord('"')) | (codes == ord("\\"))] = 2
        widths[codes < 0x20] = 6
        offsets = np.append(0, widths.cumsum())
        ends = self.source.next_end[np.minimum(np.arange(size) + self.min_length, size)]
        return int((offsets[np.minimum(ends, size)] - offsets[:-1]).max(initial=0))

    @cached_property
    def starts(self) -> Ids:
        """Where a span of a legal length starts, sorted by the text that follows."""
        starts = self.source.sorted_starts
        return starts[self._longest_at(starts) >= self.min_length]

    @cached_property
    def longest(self) -> Ids:
        """The length of the longest allowed quote from each position at which one may start, in the
        order of `starts`.
        """
        return self._longest_at(self.starts)

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """What the matcher has worked out for these spans. It is freed with them."""
        return {}

    def _longest_at(self, starts: Ids) -> Ids:
        """Return the length of the longest quote that begins at each position in `starts`, keeps to
        `max_length`, and stops where a quote may end.
        """
        size = len(self.source.text)
        most = size if self.max_length is None else self.max_length
        longest: Ids = self.source.last_end[np.minimum(starts + most, size)] - starts
        return longest


class QuoteState(NamedTuple):
    """The `StringState` of a quote: the places in the source at which its text so far occurs.

    The text has `length` characters, and starts at each of `spans.starts[first:stop]`. At least one
    of these occurrences can still reach a legal end.
    """

    spans: QuoteShape
    first: int
    stop: int
    length: int

    @property
    def is_whole(self) -> bool:
        """Whether the text is long enough, and one of its occurrences is at a legal end."""
        spans, first, stop, length = self
        if length < spans.min_length:
            return False
        may_end = spans.source.may_end
        if may_end.item(spans.starts.item(first) + length):
            return True
        return stop - first > 1 and bool(may_end[spans.starts[first:stop] + length].any())

    @property
    def is_free(self) -> bool:
        """False, since only the source's own characters may follow."""
        return False

    @property
    def is_endless(self) -> bool:
        """False, since a source has finitely many spans."""
        return False

    @property
    def may_loop(self) -> bool:
        """False, since any repetition in a quote is the source's own."""
        return False

    @property
    def most(self) -> int:
        """The most characters that may still follow, in any occurrence."""
        spans, first, stop, length = self
        longest = (
            spans.longest.item(first) if stop - first == 1 else spans.longest[first:stop].max()
        )
        return int(longest) - length

    @property
    def ending(self) -> str:
        """The shortest text that takes some occurrence to a legal end."""
        return "" if self.is_whole else next(self.completions())

    def after(self, text: str) -> QuoteState | None:
        """Return the state after `text`, or None if no legal span goes on with it."""
        state = self.narrowed(text)
        if state.first == state.stop:
            return None
        return (
            state
            if self.spans.longest.item(state.first) >= state.length or state.most >= 0
            else None
        )

    def narrowed(self, text: str) -> QuoteState:
        """Return the state that keeps only the occurrences which go on with `text`.

        It may have none left, and it is not checked that they can still reach a legal end.
        """
        spans, first, stop, length = self
        source, end = spans.source.text, length + len(text)
        if stop - first == 1:
            goes_on = source.startswith(text, spans.starts.item(first) + length)
            return QuoteState(spans, first, first + goes_on, end)

        def following(start: int) -> str:
            """Return the characters that follow the occurrence at `start`, as many as
            `text` has.
            """
            return source[start + length : start + end]

        starts = spans.starts.data
        first = bisect_left(starts, text, first, stop, key=following)
        return QuoteState(spans, first, bisect_right(starts, text, first, stop, key=following), end)

    def admits(self, characters: Characters) -> bool:
        """Tell whether some occurrence goes on with one of `characters`."""
        return any(self.next_characters(characters))

    def next_characters(self, among: Characters = EVERY) -> Iterator[Characters]:
        """Yield each character of `among` that some occurrence goes on with, as a set."""
        spans, _, stop, length = self
        for low, high in among.ranges():
            at = self.narrowed(chr(low)).first if stop - self.first > 1 else self.first
            while at < stop:
                position = spans.starts.item(at) + length
                character = spans.source.text[position : position + 1]
                if not chr(low) <= character <= chr(high):
                    break
                alike = self.narrowed(character)
                if alike.most >= 0:
                    yield Characters.of(character)
                at = alike.stop

    def completions(self) -> Iterator[str]:
        """Yield each text that takes an occurrence to a legal end, shortest first."""
        spans, first, stop, length = self
        text, next_end = spans.source.text, spans.source.next_end
        starts, longest = spans.starts[first:stop], spans.longest[first:stop]
        size = max(length, spans.min_length)
        while len(starts := starts[is_open := longest >= size]):
            longest, sizes = longest[is_open], next_end[starts + size] - starts
            size, last = int(sizes.min()), None
            for start in starts[sizes == size].data:
                if (rest := text[start + length : start + size]) != last:
                    yield (last := rest)
            size += 1
