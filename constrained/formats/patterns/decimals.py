"""Exact arithmetic on decimal numbers, and the ways to write them."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from fractions import Fraction

LARGEST = Fraction(repr(sys.float_info.max))

Bound = Fraction | float
"""An exact number, or an infinity."""


def inward(low: Bound, exclusive: bool) -> Bound:
    """Tighten the lower bound `low`, so that no decimal above it is rounded to a float below it."""
    if not -LARGEST < low < LARGEST:
        return -LARGEST if low < 0 else low
    nearest = float(low)
    is_float = low == Fraction(repr(nearest)) and (abs(nearest) < 2**53 or low == nearest)
    if (exclusive and is_float) or (not is_float and Fraction(nearest) <= low):
        nearest = math.nextafter(nearest, math.inf)
    inward = Fraction(repr(nearest))
    return low if low > inward else inward


def log10_floor(value: Bound, divisor: Bound = 1) -> int:
    """Return the exponent of the greatest power of ten that is at most `value / divisor`."""
    (above, below), (over, under) = value.as_integer_ratio(), divisor.as_integer_ratio()
    above, below = above * under, below * over
    guess = math.floor(math.log10(above) - math.log10(below)) + 1
    while below * 10 ** max(guess, 0) > above * 10 ** max(-guess, 0):
        guess -= 1
    return guess


def compare_starts(digits: str, bounds: Iterable[str]) -> tuple[int, ...]:
    """Compare `digits` with as many leading digits of each of `bounds`, giving -1, 0 or 1 each.

    A bound that is too short is padded with zeros.
    """
    padded = [bound[: len(digits)].ljust(len(digits), "0") for bound in bounds]
    return tuple([(digits > bound) - (digits < bound) for bound in padded])


def decimal_places(value: Fraction) -> int:
    """Return the number of decimal places that `value` needs."""
    twos = (value.denominator & -value.denominator).bit_length() - 1
    return max(twos, round(math.log(value.denominator >> twos, 5)))


def plain_decimal(value: Fraction) -> str:
    """Write `value` as an exact decimal with no exponent."""
    places = decimal_places(value)
    return with_point(int(value * 10**places), places)


def with_point(digits: int, places: int) -> str:
    """Write `digits` with a decimal point before the last `places` of them."""
    text = str(digits).rjust(places + 1, "0")
    return f"{text[:-places]}.{text[-places:]}" if places else text
