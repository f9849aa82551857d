"""The shape of a number: a set of numbers, in exact decimal arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from ...caching import cached, cached_property
from ...errors import FormatError
from ..patterns.numerals import Numeral, Numerals

# The most values that are cut out of a range one by one.
_MAX_HOLES = 64

Real = int | float | Fraction


@dataclass(frozen=True)
class Number:
    """The shape of a number: those within some bounds, which may have to be integers or multiples.

    A float stands for the decimal that it prints as.
    """

    integer: bool = False
    minimum: Real | None = None
    maximum: Real | None = None
    exclusive_minimum: bool = False
    exclusive_maximum: bool = False
    multiple_of: Real | None = None

    def __post_init__(self) -> None:
        for value in (self.minimum, self.maximum, self.multiple_of):
            if isinstance(value, float) and not math.isfinite(value):
                raise FormatError(f"{value} is not a JSON number")
        if self.multiple_of is not None and self.multiple_of <= 0:
            raise FormatError("multipleOf must be greater than 0")

    def intersect(self, other: Number) -> Number:
        """Return the numbers that are in both sets."""
        lower = max(self, other, key=lambda n: (n._low, n.exclusive_minimum))
        upper = min(self, other, key=lambda n: (n._high, not n.exclusive_maximum))
        multiple_of = self.multiple_of or other.multiple_of
        if self.multiple_of and other.multiple_of:
            multiple_of = _lcm(_exact(self.multiple_of), _exact(other.multiple_of))
        return Number(
            self.integer or other.integer,
            lower.minimum,
            upper.maximum,
            lower.exclusive_minimum,
            upper.exclusive_maximum,
            multiple_of,
        )

    def minus(self, other: Number) -> list[Number]:
        """Return the numbers of this set that are not in `other`, as disjoint sets.

        It raises `FormatError` if too many multiples would have to be cut out one by one.
        """
        shared = self.intersect(other)
        if shared.is_empty():
            return [] if self.is_empty() else [self]
        parts = []
        if other.minimum is not None:
            parts.append(
                Number(maximum=other.minimum, exclusive_maximum=not other.exclusive_minimum)
            )
        if other.maximum is not None:
            parts.append(
                Number(minimum=other.maximum, exclusive_minimum=not other.exclusive_maximum)
            )
        parts = [part for part in map(self.intersect, parts) if not part.is_empty()]
        if (step := shared._step) is not None and step != self._step:
            first, last = shared._multiples(step)
            if last - first >= _MAX_HOLES:
                raise FormatError("no grammar of bounded size excludes the multiples of a number")
            within = self.intersect(replace(other, integer=False, multiple_of=None))
            parts += within.without(n * step for n in range(int(first), int(last) + 1))
        return parts

    def complement(self) -> list[Number]:
        """Return all other numbers, as disjoint sets."""
        return Number().minus(self)

    def without(self, values: Iterable[Real]) -> list[Number]:
        """Return this set without `values`, as the ranges between them."""
        parts, rest = [], self
        for value in sorted(set(filter(self.contains, values))):
            parts.append(replace(rest, maximum=value, exclusive_maximum=True))
            rest = replace(rest, minimum=value, exclusive_minimum=True)
        return [part for part in (*parts, rest) if not part.is_empty()]

    def is_empty(self) -> bool:
        """Tell whether no number meets the bounds, `integer` and `multiple_of` together."""
        if self._step is not None:
            first, last = self._multiples(self._step)
            return first > last
        exclusive = self.exclusive_minimum or self.exclusive_maximum
        return self._low >= self._high if exclusive else self._low > self._high

    def contains(self, value: Real) -> bool:
        """Tell whether `value` is in the set."""
        if isinstance(value, float) and not math.isfinite(value):
            return False
        exact = _exact(value)
        above = exact > self._low if self.exclusive_minimum else exact >= self._low
        below = exact < self._high if self.exclusive_maximum else exact <= self._high
        return above and below and (self._step is None or exact % self._step == 0)

    def accepts(self, literal: str) -> bool:
        """Tell whether `literal` is an allowed JSON spelling of a number in the set."""
        return self._numerals.accepts(literal)

    def completions(self, prefix: str) -> Iterator[str]:
        """Yield texts that complete `prefix` into a number of this set, the shortest first.

        No two of them give the same value.
        """
        return self._numerals.completions(prefix)

    @property
    def longest_ending(self) -> int:
        """An upper bound on the characters that it takes to complete any number once begun."""
        return self._numerals.longest_ending

    @cached_property
    def start(self) -> Numeral:
        """The state before the first character."""
        start = self._numerals.numeral("")
        assert start is not None
        return start

    @cached_property
    def _low(self) -> Fraction | float:
        """The exact lower bound, or minus infinity."""
        return -math.inf if self.minimum is None else _exact(self.minimum)

    @cached_property
    def _high(self) -> Fraction | float:
        """The exact upper bound, or infinity."""
        return math.inf if self.maximum is None else _exact(self.maximum)

    @cached_property
    def _step(self) -> Fraction | None:
        """The number that all members are multiples of, or None if there is none."""
        if self.multiple_of is None:
            return Fraction(1) if self.integer else None
        step = _exact(self.multiple_of)
        return _lcm(step, Fraction(1)) if self.integer else step

    def _multiples(self, step: Fraction) -> tuple[float, float]:
        """Return the least and the greatest `n` for which `n * step` is within the bounds."""
        first, last = -math.inf, math.inf
        if self.minimum is not None:
            low = self._low / step
            first = math.floor(low) + 1 if self.exclusive_minimum else math.ceil(low)
        if self.maximum is not None:
            high = self._high / step
            last = math.ceil(high) - 1 if self.exclusive_maximum else math.floor(high)
        return first, last

    @cached_property
    def _numerals(self) -> Numerals:
        """The automaton that reads the JSON text of these numbers, one character at a time."""
        return _numerals(self)


@cached(4000)
def _numerals(number: Number) -> Numerals:
    """Return the automaton that reads the JSON text of a set of numbers. Equal sets share one."""
    exclusive = number.exclusive_minimum, number.exclusive_maximum
    return Numerals(number._low, number._high, exclusive, number._step, integer=number.integer)


def _exact(value: Real) -> Fraction:
    """Return `value` as a fraction, reading a float as the decimal that it prints as."""
    return Fraction(repr(value)) if isinstance(value, float) else Fraction(value)


def _lcm(a: Fraction, b: Fraction) -> Fraction:
    """Return the least common multiple of two fractions."""
    return Fraction(math.lcm(a.numerator, b.numerator), math.gcd(a.denominator, b.denominator))
