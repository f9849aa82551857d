"""Finding the place at which a text holds a value, in any of the value's usual spellings."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from typing import TypeVar

import regex

from .dates import dates_in, times_in
from .numbers import in_digits, in_words

Span = tuple[int, int]
T = TypeVar("T")

_NUMBER = regex.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_MOMENT = regex.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)?(?:(?:^|[T ])(?P<time>\d\d:\d\d(?::\d\d)?)"
    r"(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?",
    regex.ASCII,
)
_ALIKE = ("'‘’‚`´", '"“”„«»', "-‐‑‒–—−")
_LONGEST_STRING = 2_000
_LEAST_CODE_DIGITS = 6
_FARTHEST_TIME = 40
"""A time belongs to a date if at most this many characters stand between them."""
_LETTER = r"[\w--[_\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WORD_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
_JOINED_BEFORE = regex.compile(r"(?r)\w[-/:.]?")
_JOINED_AFTER = regex.compile(r"[-/:.]?\d")


class Spellings:
    """A text, read once for its numbers, dates and times, in which to look up values."""

    def __init__(self, text: str):
        self._text = text

    def find(self, value: str | int | float | Decimal) -> list[Span]:
        """Return the `(start, end)` of each place that spells `value`, the plainest first.

        A string that is a JSON number, or an ISO date or time, is looked up as what it means.
        Another string may differ in case, whitespace and the style of its quotes and dashes.
        """
        if not isinstance(value, str) or _NUMBER.fullmatch(value):
            found = self._number(Decimal(str(value)))
            return found or (self._code(value) if isinstance(value, str) else [])
        if value and (moment := _MOMENT.fullmatch(value)):
            with suppress(ValueError):
                day = date.fromisoformat(moment["date"]) if moment["date"] else None
                clock = time.fromisoformat(moment["time"]) if moment["time"] else None
                return self._moment(day, clock)
        return self._string(value) or self._code(value)

    def _number(self, value: Decimal) -> list[Span]:
        def is_joined(span: Span) -> bool:
            """Whether it is only a part of something, as the 4 of `A4` or of `3/4/2025` is."""
            before = _JOINED_BEFORE.match(self._text, 0, span[0])
            return bool(before or _JOINED_AFTER.match(self._text, span[1]))

        spans = sorted(self._digits.get(value, ()), key=is_joined)
        if spans and not is_joined(spans[0]):
            return spans
        return [*self._words.get(value, ()), *spans]

    def _moment(self, day: date | None, clock: time | None) -> list[Span]:
        days = self._dates.get(day, []) if day else []
        clocks = self._times.get(clock, []) if clock else []
        if day is None or clock is None:
            return days or clocks
        both = [
            (min(one[0], other[0]), max(one[1], other[1]))
            for one in days[:100]
            for other in clocks[:100]
            if 0 <= max(one[0], other[0]) - min(one[1], other[1]) <= _FARTHEST_TIME
        ]
        # Midnight is what a model writes where the text has a date alone.
        return both or (days if clock == time(0) else [])

    def _string(self, value: str) -> list[Span]:
        if not value.strip() or len(value) > _LONGEST_STRING:
            return []
        words = unicodedata.normalize("NFC", value).split()
        return self._matches(r"\s+".join("".join(map(_alike, word)) for word in words))

    def _code(self, value: str) -> list[Span]:
        """Find a telephone or account number, whose digits may be grouped in another way."""
        characters = regex.sub(r"[\s()./+-]", "", value)
        is_code = regex.fullmatch(r"[A-Z0-9]{1,40}", characters) and not regex.fullmatch(
            r"-?\d+\.\d+|-\d+", value
        )
        if not is_code or sum(map(str.isdigit, characters)) < _LEAST_CODE_DIGITS:
            return []
        digits = r"[ \u00a0()/-]{0,2}".join(characters)
        return self._matches(rf"(?<!\d[.,]){digits}(?![.,]\d)")

    def _matches(self, pattern: str) -> list[Span]:
        whole = regex.compile(f"(?V1i){_WORD_EDGE}{pattern}{_WORD_EDGE}", cache_pattern=False)
        return [match.span() for match in whole.finditer(self._text)]

    @cached_property
    def _digits(self) -> dict[Decimal, list[Span]]:
        return _by_value(in_digits(self._text))

    @cached_property
    def _words(self) -> dict[Decimal, list[Span]]:
        return _by_value(in_words(self._text))

    @cached_property
    def _dates(self) -> dict[date, list[Span]]:
        return _by_value(sorted(dates_in(self._text), key=lambda it: (it.start - it.end, it.start)))

    @cached_property
    def _times(self) -> dict[time, list[Span]]:
        return _by_value(times_in(self._text))


def _by_value(found: Iterable[tuple[int, int, T]]) -> dict[T, list[Span]]:
    spans = defaultdict(list)
    for start, end, value in found:
        spans[value].append((start, end))
    return dict(spans)


def _alike(character: str) -> str:
    """Return a pattern for `character`, and for the other ways in which texts write it."""
    forms = next((list(group) for group in _ALIKE if character in group), [character])
    forms.append(unicodedata.normalize("NFD", character))
    escaped = list(dict.fromkeys(map(regex.escape, forms)))
    return escaped[0] if len(escaped) == 1 else f"(?:{'|'.join(escaped)})"
