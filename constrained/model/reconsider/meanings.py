"""Reading the value that a model meant, and listing other ways to write the same thing."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import regex

from ...spellings import Spellings, dates_meant, numbers_meant

_NO_VALUE = {"", "null", "none", "nil", "undefined", "n/a", "na", "unknown", "-"}

# What may follow a value, as opposed to a quotation mark or a comma inside it.
_AFTER_QUOTE = rb"""(?x:(?=
    \s* [}\])\0] | \s* ,? \s* (?: \n | // | /\* | \# )
  | \s* , \s* (?: ["'\[\]{}] | \w+[:=] | -?\d | null | true | false | None | \.\.\. )
))"""
_BARE_END = re.compile(rb"\s*(?:[}\])<\n\0]|,\s*[^\d\s]|,\s|[.!][\s\0])")
_TAG_END = re.compile(rb"\s*[<\0]")
_ESCAPE = re.compile(r'(\\["\\])|(\\[/bfnrt]|\\u[0-9a-fA-F]{4})|(["\\])')
_RUNS_ON = re.compile(r'"\s*(?::|,\s*")|^[^"]*"[^"]*,\s+"')
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_AMOUNT = re.compile(r"\W*(?:[A-Z]{3} )?\W*\d[\d.,'\s]*\W*(?:[A-Z]{3})?")
"""Digits with at most a sign and a currency. A word beside them could change what they mean."""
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

    @property
    def is_scalar(self) -> bool:
        """Whether this is one value, and neither a container nor text that ran into the next."""
        if self.is_quoted:
            return not _RUNS_ON.search(self.value)
        return not self.value.startswith(("[", "{"))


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
    return Intent(_unescaped(value), True, text[end.end() :])


def recasings(value: str) -> list[str]:
    """Return `value`, and then the same text in the usual other cases."""
    return list(dict.fromkeys([value, value.lower(), value.capitalize(), value.upper()]))


def respellings(intent: Intent, source: str | None) -> Iterator[list[str]]:
    """Yield groups of texts that mean the same date, number or span, the most faithful first.

    The texts of one group are rival readings, such as the two dates of `03/04/2025`.
    """
    value = intent.value
    dates = [day.isoformat() for day in dates_meant(value)]
    yield dates
    numbers = []
    # Digits in quotes may be a code, whose leading zeros count.
    if _AMOUNT.fullmatch(value) and not dates and not (intent.is_quoted and value[0] == "0"):
        meant = [Decimal(value)] if _JSON_NUMBER.fullmatch(value) else numbers_meant(value)
        numbers = [f"{number.normalize():f}" for number in meant]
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


def _unescaped(written: str) -> str:
    """Return the text of a JSON string that may hold bare quotes, line breaks and backslashes."""
    # One backslash that escapes nothing shows a path or a formula, in which \t is no tab either.
    is_literal = any(found[3] == "\\" for found in _ESCAPE.finditer(written))

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found[1] or (found[2] and not is_literal) else "\\" + found[0]

    text: str = json.loads(f'"{_ESCAPE.sub(escaped, written)}"', strict=False)
    return text


def _near_misses(value: str, source: str) -> list[str]:
    """Return the span of `source` that differs from `value` by a typo or two, if there is one."""
    if not 6 <= len(value) <= _FUZZY_LENGTH:
        return []
    pattern = rf"(?bi)\m(?:{regex.escape(value)}){{e<={1 + (len(value) > 15)}}}\M"
    with suppress(TimeoutError):
        if found := regex.search(pattern, source, timeout=0.1):
            return [found[0]]
    return []
