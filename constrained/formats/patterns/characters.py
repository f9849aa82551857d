"""Sets of Unicode characters."""

from __future__ import annotations

import string
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

LAST = 0x10FFFF

# Filler is drawn in this order: what reads well and takes one byte of JSON comes first.
_READABLE = (
    string.ascii_lowercase
    + string.digits
    + string.ascii_uppercase
    + "-_.:/@+=,;!?#$%&'()*<>[]^`{|}~ \"\\\n\t\r"
)
_RANKS = {ord(character): rank for rank, character in enumerate(_READABLE)}
_FIRST_PRINTABLE = 0xC0


@dataclass(frozen=True, slots=True)
class Characters:
    """A set of code points: those from each even entry of `bounds` up to, but not
    including, the next.
    """

    bounds: tuple[int, ...] = ()

    @classmethod
    def between(cls, *ranges: tuple[int, int]) -> Characters:
        """Return the union of some ranges of code points, each with both ends included."""
        bounds: list[int] = []
        for first, last in sorted(ranges):
            if bounds and first <= bounds[-1]:
                bounds[-1] = max(bounds[-1], last + 1)
            else:
                bounds += (first, last + 1)
        return cls(tuple(bounds))

    @classmethod
    def of(cls, text: Iterable[str]) -> Characters:
        """Return the set of the characters in `text`."""
        return cls.between(*[(code, code) for code in map(ord, text)])

    def ranges(self) -> list[tuple[int, int]]:
        """Return the set as sorted ranges, each with both ends included."""
        pairs = zip(self.bounds[::2], self.bounds[1::2], strict=True)
        return [(first, stop - 1) for first, stop in pairs]

    def __bool__(self) -> bool:
        """Tell whether the set has any character."""
        return bool(self.bounds)

    def __contains__(self, code: int) -> bool:
        """Tell whether the code point `code` is in the set."""
        return bisect_right(self.bounds, code) % 2 == 1

    def overlaps(self, other: Characters) -> bool:
        """Tell whether the two sets share a character."""
        bounds, others = self.bounds, other.bounds
        if len(others) > len(bounds):
            bounds, others = others, bounds
        for start in range(0, len(others), 2):
            at = bisect_right(bounds, others[start])
            if at % 2 or (at < len(bounds) and bounds[at] < others[start + 1]):
                return True
        return False

    def __or__(self, other: Characters) -> Characters:
        """Return the characters that are in either set."""
        return Characters.between(*self.ranges(), *other.ranges())

    def __and__(self, other: Characters) -> Characters:
        """Return the characters that are in both sets."""
        return self - other._flipped()

    def __sub__(self, other: Characters) -> Characters:
        """Return the characters of this set that are not in `other`."""
        return (self._flipped() | other)._flipped()

    def __invert__(self) -> Characters:
        """Return all the characters that are not in this set, apart from surrogates."""
        return EVERY - self

    def __iter__(self) -> Iterator[str]:
        """Yield the characters with the most readable first, in the order of `rank`."""
        yield from (character for character in _READABLE if ord(character) in self)
        for low, high in ((_FIRST_PRINTABLE, LAST), (1, _FIRST_PRINTABLE - 1), (0, 0)):
            for first, last in self.ranges():
                codes = range(max(first, low), min(last, high) + 1)
                yield from (chr(code) for code in codes if code not in _RANKS)

    def _flipped(self) -> Characters:
        """Return the complement among all code points, surrogates included."""
        return Characters(tuple(sorted({0, LAST + 1}.symmetric_difference(self.bounds))))


# UTF-8 cannot spell a surrogate.
EVERY = Characters.between((0, 0xD7FF), (0xE000, LAST))


def rank(character: str) -> int:
    """Return a sort key that is lower for a character which reads better as forced filler."""
    code = ord(character)
    unprintable = LAST + (code or _FIRST_PRINTABLE)
    return _RANKS.get(code, code if code >= _FIRST_PRINTABLE else unprintable)


def partition(sets: Iterable[Characters]) -> list[Characters]:
    """Split all characters into the fewest groups that lie wholly in or out of each of `sets`."""
    toggles: dict[int, int] = {}
    for index, characters in enumerate((EVERY, *sets)):
        for bound in characters.bounds:
            toggles[bound] = toggles.get(bound, 0) ^ (1 << index)
    classes: dict[int, list[int]] = {}
    membership, previous = 0, 0
    for bound in sorted(toggles):
        if membership & 1:
            classes.setdefault(membership, []).extend((previous, bound))
        membership, previous = membership ^ toggles[bound], bound
    return [Characters(tuple(bounds)) for bounds in classes.values()]
