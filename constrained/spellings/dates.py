"""Dates and times as people write them: `03/04/2025`, `4. März 2025`, `Dec 28th`, `2:30 pm`."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from functools import cache
from typing import NamedTuple

import regex

_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs sk hu ro hr sl bg ru uk el tr ca id ar he hi"
_MOST_YEARS = 4
_CENTURY_TURNS_AT = 69
"""A year of two digits below this is likelier in the 2000s, as POSIX has it."""

_DAY = r"(?<!\d:?)(?P<day>\d\d?)(?:st|nd|rd|th|er|\.?[º°ª])?(?!:?\d)"
_NAME = r"(?<![\p{L}\p{M}])(?P<name>\p{L}[\p{L}\p{M}]{1,14}+)\.?"
_YEAR = r"(?P<year>\d{4}|(?<=[-/'’])\d\d|\d\d(?![.,]?\d| ?[ap]\.?m\b| ?\p{L}))(?!:?\d)"
_GAP = r"[\s,./'’-]{0,3}"
_OF = rf"{_GAP}(?:(?:day\s+of|of|del?|the)\s+)?"
_UNTIL = r"(?:\s?(?:[-–]|to|and)\s?\d\d?(?:st|nd|rd|th)?)?"
_NAMED = [
    regex.compile(rf"(?i){_DAY}{_UNTIL}{_OF}{_NAME}(?:{_OF}{_YEAR})?"),
    regex.compile(rf"(?i){_NAME}{_OF}{_DAY}{_UNTIL}(?:{_GAP}{_YEAR})?"),
    regex.compile(rf"(?i)(?<!\d)(?P<year>\d{{4}}){_GAP}{_NAME}{_GAP}{_DAY}"),
]
_NUMERIC = regex.compile(
    r"(?<!\d)(?:(\d{4}|\d\d?)(?P<mark>[-/.–]|\. | / )(\d\d?)(?P=mark)(\d{4}|\d\d?)"
    r"|(\d{4})\s?[年년]\s?(\d\d?)\s?[月월]\s?(\d\d?)\s?[日일]"
    r"|((?:19|20)\d\d)(\d\d)(\d\d))(?!\d)"
)
_TIME = regex.compile(
    r"(?i)(?<!\d[:.]?)(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?::(?P<second>\d\d))?(?!\d)"
    r"|(?=\s?(?:[ap]\.?m|h|uhr|o['’]clock)\b))(?:\s?(?P<half>[ap])(?:m\b|\.m\b\.?))?"
    r"|\b(?P<word>noon|midday|midnight)\b"
)


class Date(NamedTuple):
    """A place in a text, and one date that it can mean."""

    start: int
    end: int
    value: date


class Time(NamedTuple):
    """A place in a text, and one time of day that it can mean."""

    start: int
    end: int
    value: time


def dates_meant(written: str) -> list[date]:
    """Return each date that `written` can mean, or none if it holds no date with a year.

    So `"Friday December 28th, 2018"` gives one date. `"03/04/2025"` gives two: March 4 comes
    first after slashes, and the day comes first after other marks.
    """
    return list(dict.fromkeys(found.value for found in dates_in(written)))


def dates_in(text: str) -> Iterator[Date]:
    """Yield every date in `text`, once for each day that it can mean.

    A date that names its month and has no year may be in the years that the text has most often.
    """
    for match in _NUMERIC.finditer(text):
        first, second, third = (part for part in match.groups() if part and part.isdecimal())
        orders = [(third, second, first), (third, first, second)]
        orders = orders[::-1] if match["mark"] == "/" else orders
        for year, month, day in (*orders, (first, second, third)):
            if len(day) <= 2:
                yield from _dates(match.span(), _years(year), int(month), int(day))
    counts = Counter(regex.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", text))
    mentioned = [int(year) for year, _ in counts.most_common(_MOST_YEARS)]
    for pattern in _NAMED:
        for match in pattern.finditer(text, overlapped=True):
            years = _years(match["year"]) if match["year"] else mentioned
            for month in _months_named(match["name"]):
                yield from _dates(match.span(), years, month, int(match["day"]))


def times_in(text: str) -> Iterator[Time]:
    """Yield every time of day in `text`. Without am or pm, `7:30` can also mean 19:30."""
    for match in _TIME.finditer(text):
        if match["word"]:
            yield Time(*match.span(), time(0 if match["word"].lower() == "midnight" else 12))
            continue
        hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
        if match["half"]:
            hours = [hour % 12 + 12 * (match["half"].lower() == "p")]
        else:
            hours = [hour, hour + 12] if 0 < hour < 12 and match["hour"][0] != "0" else [hour]
        for each in hours:
            with suppress(ValueError):
                yield Time(*match.span(), time(each, minute, second))


def _dates(span: tuple[int, int], years: list[int], month: int, day: int) -> Iterator[Date]:
    for year in years:
        with suppress(ValueError):
            yield Date(*span, date(year, month, day))


def _years(written: str) -> list[int]:
    year = int(written)
    if len(written) != 2:
        return [year] if len(written) == 4 else []
    return [2000 + year, 1900 + year] if year < _CENTURY_TURNS_AT else [1900 + year, 2000 + year]


def _months_named(word: str) -> list[int]:
    # English is asked first, as loading the other languages takes a tenth of a second.
    key = _fold(word)
    return _months("en en_GB").get(key) or _months(_LANGUAGES).get(key, [])


@cache
def _months(languages: str) -> dict[str, list[int]]:
    """Map each whole or abbreviated name of a month in `languages` to the months it can mean."""
    from babel.dates import get_month_names

    found = defaultdict(set)
    for language in languages.split():
        for names in (
            get_month_names(width, context, language)
            for width in ("wide", "abbreviated")
            for context in ("format", "stand-alone")
        ):
            for month, name in names.items():
                found[_fold(name.split()[-1].rstrip("."))].add(month)
    return {name: sorted(months) for name, months in found.items() if len(name) > 2}


def _fold(word: str) -> str:
    """Return `word` without case and accents, which capitals and plain keyboards often lose."""
    return regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFKD", word.casefold()))
