"""Reading the value that a model meant, and listing other ways to write the same thing."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import regex

from ...spellings import Spellings, dates_meant, numbers_meant

_NO_VALUE = {"", "null", "none", "nil", "undefined", "n/a", "na", "unknown", "-"}

# What may follow a value, as opposed to a quotation mark or a comma inside it.
_AFTER_QUOTE = rb"""(?=\s*(?:[}\])\0]|,\s*(?:["'\[\]{}]|\w+[:=])))"""
_BARE_END = re.compile(rb"\s*(?:[}\])<\n\0]|,\s*[^\d\s]|,\s|[.!][\s\0])")
_TAG_END = re.compile(rb"\s*[<\0]")
_BARE_QUOTE = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|["\\]')
_FUZZY_LENGTH = 80


class Intent(NamedTuple):
    """The `value` that the model wrote with no mask, and the bytes that came `after` it."""

    value: str
    is_quoted: bool
    after: bytes

    @property
    def is_nothing(self) -> bool:
        """Whether this is one of the usual ways to say that there is no value."""
        return self.value.strip().casefold() in _NO_VALUE


def read_intent(text: bytes, quote: bytes, *, in_tags: bool) -> Intent | None:
    """Return the value at the start of `text`, read leniently, or None if it has not ended yet.

    `quote` is what this syntax puts around a string. A value `in_tags` ends at the next tag.
    """
    text = text.lstrip()
    marks = () if in_tags else (quote, b'"', b"'")
    if opening := next((mark for mark in marks if mark and text.startswith(mark)), b""):
        ending = re.compile(rb"(?<!\\)" + re.escape(opening) + _AFTER_QUOTE)
    else:
        ending = _TAG_END if in_tags else _BARE_END
    if (end := ending.search(text, len(opening))) is None:
        return None
    value = text[len(opening) : end.start()].decode(errors="replace")
    if not opening:
        return Intent(value, False, text[end.start() :])
    with suppress(ValueError):
        escaped = _BARE_QUOTE.sub(lambda found: found[1] or "\\" + found[0], value)
        value = json.loads(f'"{escaped}"', strict=False)
    return Intent(value, True, text[end.end() :])


def respellings(value: str, source: str | None) -> Iterator[list[str]]:
    """Yield groups of texts that mean `value`, the most faithful first.

    The texts of one group are rival readings, such as the two dates of `03/04/2025`.
    """
    yield [value]
    for cased in (value.lower(), value.capitalize(), value.upper()):
        yield [cased]
    dates = [day.isoformat() for day in dates_meant(value)]
    yield dates
    numbers = [] if dates else [f"{number.normalize():f}" for number in numbers_meant(value)]
    for number in numbers:
        yield [number]
    if source is None:
        return
    spellings = Spellings(source)
    for meaning in (value, *dates, *numbers):
        yield [source[start:end] for start, end in spellings.find(meaning)[:1]]
    yield _near_misses(value, source)


def in_quotes(value: str, quote: bytes) -> bytes:
    """Return `value` between `quote`s, escaped if they are JSON's or Python's."""
    if quote in (b'"', b"'"):
        value = json.dumps(value, ensure_ascii=False)[1:-1]
        value = value.replace("'", "\\'") if quote == b"'" else value
    return quote + value.encode(errors="replace") + quote


def _near_misses(value: str, source: str) -> list[str]:
    """Return the span of `source` that differs from `value` by a typo or two, if there is one."""
    if not 6 <= len(value) <= _FUZZY_LENGTH:
        return []
    pattern = rf"(?bi)\m(?:{regex.escape(value)}){{e<={1 + (len(value) > 15)}}}\M"
    with suppress(TimeoutError):
        if found := regex.search(pattern, source, timeout=0.1):
            return [found[0]]
    return []
