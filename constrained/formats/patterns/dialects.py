"""What `.`, `\\d`, `\\w`, `\\s` and `\\p{..}` mean to each engine that may check an answer."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from functools import cache

import numpy as np

from ...caching import cached
from .characters import EVERY, LAST, Characters


class Dialect(enum.Enum):
    """The regex engine by whose rules a pattern is read.

    A schema's pattern is ECMA-262, but jsonschema and Pydantic check it with other engines. `BOTH`
    matches only what all of them match, and `EITHER` whatever one of them may match.
    """

    PYTHON = enum.auto()
    ECMA = enum.auto()
    BOTH = enum.auto()
    EITHER = enum.auto()

    def negated(self) -> Dialect:
        """Return the dialect for a negated part of a pattern: `BOTH` and `EITHER` change places."""
        return {Dialect.BOTH: Dialect.EITHER, Dialect.EITHER: Dialect.BOTH}.get(self, self)


NEWLINE = Characters.of("\n")
_ASCII = {
    "d": Characters.between((0x30, 0x39)),
    "w": Characters.between((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)),
    "s": Characters.of(" \t\n\r\f\v"),
}
_COMMON_SPACE = (
    _ASCII["s"]
    | Characters.between((0x2000, 0x200A))
    | Characters.of("\xa0\u1680\u2028\u2029\u202f\u205f\u3000")
)
_ECMA_SPACE = _COMMON_SPACE | Characters.of("\ufeff")
_ANY_SPACE = _ECMA_SPACE | Characters.of("\x1c\x1d\x1e\x1f\x85")
_ECMA_DOT = ~Characters.of("\n\r\u2028\u2029")
_PYTHON_DOT = ~NEWLINE
# Unicode's word characters take 750 ranges and differ by engine. This cheap superset leaves out
# the usual punctuation, symbols and emoji.
_ANY_WORD = _ASCII["w"] | ~Characters.between(
    *((0, 0xA9), (0xAB, 0xB1), (0xB4, 0xB4), (0xB6, 0xB8), (0xBB, 0xBB), (0xBF, 0xBF)),
    *((0xD7, 0xD7), (0xF7, 0xF7), (0x2000, 0x200B), (0x2010, 0x203E), (0x20A0, 0x20C0)),
    *((0x2190, 0x245F), (0x2500, 0x2775), (0x3000, 0x3004), (0x1F300, 0x1FAFF)),
)


def dot(dialect: Dialect) -> Characters:
    """Return the characters that `.` matches in `dialect`."""
    return _PYTHON_DOT if dialect in (Dialect.PYTHON, Dialect.EITHER) else _ECMA_DOT


@cached(2000)
def shorthands(letters: frozenset[str], dialect: Dialect, *, ascii_only: bool) -> Characters:
    r"""Return the union of classes such as `\d` and `\S`, which are given by their letters."""
    if any(letter.swapcase() in letters for letter in letters):
        return EVERY
    union = Characters()
    for letter in letters:
        if letter.islower():
            union |= _shorthand(letter, dialect, ascii_only)
        else:
            union |= ~_shorthand(letter.lower(), dialect.negated(), ascii_only)
    return union


def _shorthand(letter: str, dialect: Dialect, ascii_only: bool) -> Characters:
    r"""Return the characters of `\d`, `\s` or `\w` in `dialect`."""
    if ascii_only:
        return _ASCII[letter]
    if dialect is Dialect.PYTHON:
        return _python_class(letter)
    if dialect is Dialect.EITHER:
        return _python_class("d") if letter == "d" else _ANY_WORD if letter == "w" else _ANY_SPACE
    if letter == "s":
        return _ECMA_SPACE if dialect is Dialect.ECMA else _COMMON_SPACE
    return _ASCII[letter]


@cached(20_000)
def unicode_property(name: str) -> Characters | None:
    r"""Return the characters of `\p{name}`, or None if there is no such property."""
    import regex

    try:
        runs = regex.compile(rf"\p{{{name}}}+")
    except regex.error:
        return None
    return _covered(run.span() for run in runs.finditer(_all_characters()))


@cached()
def ignoring_case(characters: Characters, *, ascii_only: bool) -> Characters:
    """Return `characters` together with their other cases, as Python's `re` pairs them."""
    if not characters:
        return characters
    listed = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in characters.ranges())
    flags = re.IGNORECASE | (re.ASCII if ascii_only else re.UNICODE)
    return characters | Characters.of(re.findall(f"[{listed}]", _cased(), flags))


@cache
def _python_class(letter: str) -> Characters:
    r"""Return what Python's `re` matches with the escape of this `letter`, such as `\d`."""
    return _covered(run.span() for run in re.finditer(rf"\{letter}+", _all_characters()))


@cache
def _cased() -> str:
    """Return a string of all the characters that have another case."""
    # No character past the first two planes has a case.
    return "".join(c for c in map(chr, range(0x20000)) if c.lower() != c or c.upper() != c)


def _covered(spans: Iterable[tuple[int, int]]) -> Characters:
    """Return the characters in `spans`, half-open ranges of code points, less surrogates."""
    return Characters(tuple(bound for span in spans for bound in span)) & EVERY


def _all_characters() -> str:
    """Return a string in which each code point stands at its own index."""
    return np.arange(LAST + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
