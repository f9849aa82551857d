"""Ranges of absolute values, and which digits their numbers can start with."""

from __future__ import annotations

import math
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from .decimals import Bound, log10_floor

LEAST_EXPONENT = -9_999


class Magnitudes(NamedTuple):
    """A range of absolute values, with both ends included."""

    low: Fraction | int
    high: Bound

    def has_start(
        self, digits: int, step: Fraction | int | None, least: float, *, is_open: bool
    ) -> bool:
        """Tell whether a number of this range, and a multiple of any `step`, starts with `digits`.

        The last of those digits is worth 10**least. With `is_open`, it may also be worth any higher
        power of ten.
        """
        low, high = self
        if high == math.inf and is_open:
            return True
        if step is None and not low and least == -math.inf:
            return bool(high) or not digits
        most = log10_floor(high, digits) if is_open and high else least
        for scale in count(int(max(most, LEAST_EXPONENT)), -1):
            unit = 10**scale if scale >= 0 else Fraction(1, 10**-scale)
            first, stop = max(low, digits * unit), (digits + 1) * unit
            if scale < least or stop <= low or (digits and step and stop <= step):
                break
            first = -(-first // step) * step if step else first
            if first < stop and first <= high:
                return True
            if not (is_open and high):
                break
        return False


def by_sign(low: Bound, high: Bound) -> dict[str, Magnitudes]:
    """Split a range at zero, and map the signs "" and "-" to the absolute values on each side."""
    sides = {"": (max(low, 0), high), "-": (max(-high, 0), -low)}
    return {
        sign: Magnitudes(_simplest(least), most if most == math.inf else _simplest(most))
        for sign, (least, most) in sides.items()
        if least <= most
    }


def _simplest(value: Bound) -> Fraction | int:
    """Return `value` as an `int` if it is whole, since those are far quicker to compute with."""
    exact = Fraction(value)
    return exact.numerator if exact.denominator == 1 else exact
