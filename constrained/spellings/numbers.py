"""Numbers as people write them: `1,249.50`, `1.249,50`, `(12.50)`, `15%`, `2.5k`, `twenty-one`."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import regex

_LOCALES = {".": ("en_US", "en_IN"), ",": ("de_DE",)}
"""By decimal mark, the locales whose ways of grouping digits are tried."""
_MARKS = str.maketrans("٫٬．，", ".,.,")
_SPACES = "'’ \u00a0\u2009\u202f"
_LONGEST = 60
_DIGITS = regex.compile(
    rf"(?:(?<!\d[.,]?)\d{{1,3}}(?:[{_SPACES}]\d{{3}}(?!\d))+(?:[.,]\d+)?"
    r"|(?:(?<![\w.])\.)?\d+(?:[.,٫٬．]\d+)*)(?:[eE][+-]?\d{1,3}(?!\w))?"
)
_MINUS_BEFORE = regex.compile(
    r"(?r)(?:(?<![\w)%])|(?<=\b(?:CHF|EUR|USD)))(?:[-−–]|minus )(?:\p{Sc}\s?|[A-Z]{3}\s)?"
)
_MINUS_AFTER = regex.compile(r"[-−](?!\w)")
_BRACKET_BEFORE = regex.compile(r"(?r)\(\p{Sc}?\Z")
_BRACKET_AFTER = regex.compile(r" ?\p{Sc}?\)")
_SCALES = {
    r"%|(?:percent|per cent|prozent|pour cent|por ciento)\b": -2,
    r"(?:k|thousand|tsd|tausend|mille|mil)\b|千": 3,
    r"lakhs?\b": 5,
    r"[万萬]": 4,
    r"(?:m|mn|mm|mio|millions?|millionen|millones|milioni|milhões|miljoen)\b": 6,
    r"crores?\b": 7,
    r"[亿億]": 8,
    r"(?:b|bn|mrd|billions?|milliard(?:s|en?)?)\b": 9,
    r"(?:tn|trillions?)\b": 12,
}
"""The power of ten that each suffix stands for."""
_SCALE = regex.compile(r"(?i)\s?(?:" + "|".join(f"({suffix})" for suffix in _SCALES) + ")")
_WORD_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")
_NOT_NUMBER_WORDS = {"due", "once", "elf", "cent", "sept", "otto", "o", "um", "tag", "null"}
"""These are numbers in one of those languages, but far more often something else."""
_WORD = regex.compile(r"\p{L}+(?:-\p{L}+)*")
_MOST_WORDS = 12


class Number(NamedTuple):
    """A place in a text, and one number that it can mean."""

    start: int
    end: int
    value: Decimal


def numbers_meant(written: str) -> list[Decimal]:
    """Return each number that `written` can mean, the likeliest first, or none if it is no number.

    A sign, a currency and a unit may stand around the digits. So `"2.499,00 €"` gives 2499, and
    `"2.499"` gives 2.499 and 2499. `"1.249.50"`, which no locale writes, gives 1249.5.
    """
    matches = list(_DIGITS.finditer(written))
    if not matches:
        return list(dict.fromkeys(number.value for number in in_words(written)))[:1]
    if len(matches) > 1:
        return []
    values = [value for _, value in _readings(matches[0][0])]
    sign = -1 if _negative_span(written, *matches[0].span()) else 1
    return list(dict.fromkeys(value.copy_sign(sign) for value in values))


def in_digits(text: str) -> Iterator[Number]:
    """Yield every number that `text` writes in digits, once for each value that it can mean."""
    matches = [(match, _readings(match[0])) for match in _DIGITS.finditer(text)]
    # Where all the unambiguous numbers of a text share a decimal mark, so do the others.
    marks = {found[0][0] for match, found in matches if len(found) == 1 and found[0][0] in match[0]}
    for match, found in matches:
        start, end = match.span()
        usual = marks if len(marks) == 1 else _currency_mark(text, start, end, found)
        for value in [v for mark, v in found if mark in usual] or [v for _, v in found]:
            yield from _with_affixes(text, start, end, value)
        if not found or " " in match[0]:
            # It may be a list, such as `1,2,3`, or two columns, such as `2 100.00`.
            for part in regex.finditer(r"[^ ]+" if found else r"\d+", text, pos=start, endpos=end):
                yield from (Number(*part.span(), value) for _, value in _readings(part[0]))


def in_words(text: str) -> Iterator[Number]:
    """Yield every whole number that `text` writes in words."""
    words = list(_WORD.finditer(text))
    at = 0
    while at < len(words):
        first, longest = words[at], None
        for language in _languages_of(first[0].lower()):
            for last in words[at : at + _MOST_WORDS]:
                phrase = " ".join(text[first.start() : last.end()].lower().split())
                value = _spoken(phrase, language)
                if value is not None and (longest is None or last.end() > longest.end):
                    longest = Number(first.start(), last.end(), Decimal(value))
        if longest:
            yield longest
        while at < len(words) and words[at].end() <= (longest.end if longest else first.end()):
            at += 1


@lru_cache(maxsize=4096)
def _readings(written: str) -> list[tuple[str, Decimal]]:
    """Return each value of some digits, with the decimal mark under which they have it."""
    if len(written) > _LONGEST:
        return []
    plain = regex.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0], 0)), written)
    plain = regex.sub(f"[{_SPACES}]", "", plain.translate(_MARKS))
    if plain.isdigit():
        return [(".", Decimal(plain))]
    if "e" in plain.lower():
        return [(".", Decimal(plain))] if regex.fullmatch(r"\d*\.?\d+[eE].*", plain) else []
    if any(space in written for space in _SPACES):
        return [("," if "," in plain else ".", Decimal(plain.replace(",", ".")))]
    from babel.numbers import parse_decimal

    found = {}
    for mark, locales in _LOCALES.items():
        for locale in locales:
            with suppress(ValueError):
                found[mark] = parse_decimal(plain, locale, strict=True)
    # A model that mends only the decimal mark of `1.249,50` writes this.
    if not found and (mixed := regex.fullmatch(r"[1-9]\d{0,2}([.,])(?:\d{3}\1)+(\d\d?)", plain)):
        found[mixed[1]] = Decimal(f"{plain.replace(mixed[1], '')}e-{len(mixed[2])}")
    return list(found.items())


def _currency_mark(text: str, start: int, end: int, found: list[tuple[str, Decimal]]) -> set[str]:
    """Return the decimal marks that are likely for an amount of money, or none for another number.

    A price seldom has three decimals, unless the mark is the currency's usual one.
    """
    around = text[max(start - 2, 0) : start] + text[end : end + 2]
    if len(found) < 2 or not regex.search(r"\p{Sc}", around):
        return set()
    return {max(found, key=lambda reading: reading[1])[0], "," if "€" in around else "."}


def _with_affixes(text: str, start: int, end: int, value: Decimal) -> Iterator[Number]:
    """Yield the number as it stands, and as a sign before it or a scale after it changes it."""
    sizes = [Number(start, end, value)]
    if scale := _SCALE.match(text, end):
        power = list(_SCALES.values())[(scale.lastindex or 1) - 1]
        sizes.append(Number(start, scale.end(), value.scaleb(power)))
    for size in sizes:
        # A dash or a bracket need not be a sign, and a discount of -5.00 is also one of 5.00.
        yield size
        if span := _negative_span(text, size.start, size.end):
            yield Number(*span, size.value.copy_negate())


def _negative_span(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Return the span of a number with its minus sign or accountant's brackets, if it has any."""
    if minus := _MINUS_BEFORE.match(text, 0, start):
        return minus.start(), end
    if minus := _MINUS_AFTER.match(text, end):
        return start, minus.end()
    opening, closing = _BRACKET_BEFORE.match(text, 0, start), _BRACKET_AFTER.match(text, end)
    return (opening.start(), closing.end()) if opening and closing else None


@lru_cache(maxsize=16_384)
def _languages_of(word: str) -> list[str]:
    """Return the languages in which a number can begin with `word`."""
    if word in _NOT_NUMBER_WORDS:
        return []
    return [language for language in _WORD_LANGUAGES if _spoken(word, language) is not None]


def _spoken(phrase: str, language: str) -> int | None:
    from text_to_num import text2num

    try:
        return int(text2num(phrase, language))
    except (ValueError, OverflowError):
        return None
