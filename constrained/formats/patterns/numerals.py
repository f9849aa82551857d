"""Following the JSON spellings of the numbers in a range, one character at a time.

A number may have an exponent. But digits that only an exponent could bring into range are allowed
just in the form that programs write, `d.ddde-N`. Otherwise a model that wants 150 where 100 is the
most would be led on to `150e-1`.
"""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Hashable, Iterator
from fractions import Fraction
from itertools import islice, pairwise

from ...caching import Cache, cached, cached_property
from .characters import Characters
from .decimals import (
    LARGEST,
    Bound,
    compare_starts,
    decimal_places,
    inward,
    log10_floor,
    plain_decimal,
    with_point,
)
from .magnitudes import LEAST_EXPONENT, Magnitudes, by_sign

_PREFIX = re.compile(
    r"(-?)(0|[1-9][0-9]*|$)(?:(\.)([0-9]+|$))?(?:(?<=[0-9])([eE][+-]?)([0-9]*))?", re.ASCII
)
_MOST_CHARACTERS = 4_000  # Python refuses to read an integer that is much longer.
_SPARE_PLACES = 20
_TRIES = 40  # Of literals, for one that is new or divides evenly in floating point.
_characters = cached()(Characters.of)


class Numeral:
    """The state after the first characters of a number.

    Prefixes that can go on in the same ways share one state, whose `text` is the first of them that
    was met.
    """

    def __init__(self, numerals: Numerals, text: str):
        self._numerals = numerals
        self._next: dict[str, Numeral | None] = {}
        self._moves: list[tuple[Characters, Numeral]] | None = None
        self.text = text

    @cached_property
    def is_whole(self) -> bool:
        """Whether the number may end here."""
        return self._numerals.accepts(self.text)

    def after(self, text: str) -> Numeral | None:
        """Return the state after `text`, or None if no number in the range goes on with it."""
        numeral: Numeral | None = self
        for character in text:
            if numeral is None:
                break
            if character not in numeral._next:
                numeral._next[character] = self._numerals.numeral(numeral.text + character)
            numeral = numeral._next[character]
        return numeral

    def moves(self) -> list[tuple[Characters, Numeral]]:
        """Return the characters that may follow, grouped by the state that they lead to."""
        if self._moves is None:
            targets: dict[Numeral, str] = {}
            for alike in self._numerals.alike_characters(self.text):
                if (target := self.after(alike[0])) is not None:
                    targets[target] = targets.get(target, "") + alike
            self._moves = [(_characters(text), target) for target, text in targets.items()]
        return self._moves

    def completions(self) -> Iterator[str]:
        """Yield the texts that complete the number, shortest first and each for another value."""
        return self._numerals.completions(self.text)

    @cached_property
    def is_endless(self) -> bool:
        """Whether any number of further digits is allowed."""
        signs = [""] if self.text else ["", "-"] if self.after("-") else [""]
        return all(self.after(sign + "1" * 20) for sign in signs)

    @cached_property
    def ending(self) -> str | None:
        """The shortest text that completes the number, or None if none was found."""
        return "" if self.is_whole else next(self.completions(), None)


class Numerals:
    """The spellings of the numbers from `low` to `high`, or of the multiples of `step` among them.

    Either bound may be infinite.
    """

    def __init__(
        self,
        low: Bound,
        high: Bound,
        exclusive: tuple[bool, bool] = (False, False),
        step: Fraction | None = None,
        *,
        integer: bool = False,
    ):
        self._step = step
        self._places = math.inf if step is None else decimal_places(step)
        self._numerals: Cache[Hashable, Numeral | None] = Cache(1500)
        first = low if low == -math.inf else math.floor(low) + 1 if exclusive[0] else math.ceil(low)
        last = (
            high if high == math.inf else math.ceil(high) - 1 if exclusive[1] else math.floor(high)
        )
        self._integers = by_sign(first, last)
        # With a point or an exponent a number is read as a float, which has to be in range too.
        floats = inward(low, exclusive[0]), -inward(-high, exclusive[1])
        self._floats = {} if integer else by_sign(*floats)
        if first >= 0:
            self._integers.pop("-", None)
        self._has_remainders = step is not None and (step != 1 or bool(self._floats))
        ranges = (*self._integers.values(), *self._floats.values())
        self._bounds = {Fraction(end) for ends in ranges for end in ends if 0 < end < math.inf}
        self._bound_digits = {
            plain_decimal(end).replace(".", "").strip("0") for end in self._bounds
        }

    def numeral(self, text: str) -> Numeral | None:
        """Return the state after the prefix `text`, or None if no allowed number starts with it."""
        parts = _PREFIX.fullmatch(text) if len(text) <= _MOST_CHARACTERS else None
        if parts is None:
            return None
        key = self._signature(*parts.groups(""))
        known = self._numerals.get(key, self)
        if not isinstance(known, Numerals):
            return known
        is_viable = not text or self._is_viable(*parts.groups(""))
        return self._numerals.put(key, Numeral(self, text) if is_viable else None)

    def alike_characters(self, text: str) -> list[str]:
        """Group the characters that may follow the prefix `text`, so that each group acts alike."""
        if "e" in text or "E" in text:
            return list("+-0123456789")
        signs = ["-"] if not text else [".", "eE"] if self._floats and text[-1].isdigit() else []
        if self._has_remainders:
            return [*signs, *"0123456789"]
        # Otherwise a digit only matters by how it compares with the bounds that `text` starts.
        digits = text.replace(".", "").lstrip("-0")
        padded = (bound.ljust(len(digits) + 1, "0") for bound in self._bound_digits)
        marks = {0, *(int(bound[len(digits)]) for bound in padded if bound.startswith(digits))}
        edges = sorted({10, *marks, *(mark + 1 for mark in marks)})
        return [*signs, *("0123456789"[first:stop] for first, stop in pairwise(edges))]

    def accepts(self, literal: str) -> bool:
        """Tell whether `literal` is a complete JSON number that the bounds and the step allow."""
        parts = _PREFIX.fullmatch(literal) if literal[-1:].isdigit() else None
        if parts is None:
            return False
        sign, whole, point, fraction, mark, power = parts.groups("")
        if mark:
            least, most = self._exponents(sign, whole, fraction)
            return least <= int(mark[1:] + power) <= most
        magnitudes = (self._floats if point else self._integers).get(sign)
        value = Fraction(int(whole + fraction), 10 ** len(fraction))
        is_multiple = self._step is None or value % self._step == 0
        return magnitudes is not None and magnitudes.low <= value <= magnitudes.high and is_multiple

    def completions(self, prefix: str) -> Iterator[str]:
        """Yield the suffixes that turn `prefix` into an allowed number, each for another value.

        Shorter ones come first, but a multiple that floating-point division would refuse is put
        back.
        """
        literals = self._distinct(prefix)
        if self._places not in (0, math.inf):
            # jsonschema divides floats, so that to it 0.07 is no multiple of 0.01.
            refused = []
            for literal in islice(literals, _TRIES):
                if (float(literal) / float(self._step or 1)).is_integer():
                    yield literal[len(prefix) :]
                else:
                    refused.append(literal[len(prefix) :])
            yield from refused
        yield from (literal[len(prefix) :] for literal in literals)

    @cached_property
    def longest_ending(self) -> int:
        """An upper bound on the characters that a forced ending adds to any start of a number."""
        # The bounds that were moved by a float's last digit count in full, but not the extremes.
        ordinary = (end for end in self._bounds if 1e-320 < end < LARGEST)
        longest = max(map(len, map(plain_decimal, ordinary)), default=0)
        return 7 + longest + len(plain_decimal(self._step or Fraction(0)))

    def _signature(
        self, sign: str, whole: str, point: str, fraction: str, mark: str, power: str
    ) -> Hashable:
        """Return a cache key that is equal for starts of numbers which can go on in the same ways.

        The arguments are the parts of such a start. `mark` is the `e` with the exponent's sign, and
        `power` the exponent's digits.
        """
        if mark:
            limits, digits = self._exponents(sign, whole, fraction), power.lstrip("0")
            sides = compare_starts(digits, [str(abs(limit)) for limit in limits])
            return sign, limits, mark[1:], len(power), len(digits), sides
        digits = (whole + fraction).lstrip("0")
        sides = compare_starts(digits, self._bound_digits)
        remainder = None
        if self._step is not None and self._has_remainders:
            trimmed = digits.rstrip("0")
            remainder = int(trimmed or 0) % (self._step * 10**self._places), len(trimmed)
        return sign, len(whole), point, len(fraction), len(digits), sides, remainder

    def _is_viable(
        self, sign: str, whole: str, point: str, fraction: str, mark: str, power: str
    ) -> bool:
        """Tell whether some allowed number starts with the text that is made of these parts.

        `mark` is the `e` with the exponent's sign, and `power` the exponent's digits.
        """
        if mark:
            return any(self._powers(sign, whole, fraction, mark[1:], power))
        if not whole:
            return any(self.numeral(sign + alike[0]) for alike in self.alike_characters(sign))
        is_open = not point and whole != "0"
        integers, floats = self._integers.get(sign), self._floats.get(sign)
        stride = (self._step or 1).numerator
        if not point and integers and integers.has_start(int(whole), stride, 0, is_open=is_open):
            return True
        least = -math.inf if len(whole) == 1 and whole != "0" else -len(fraction)
        is_open |= least == -math.inf
        digits = int(whole + fraction)
        return floats is not None and floats.has_start(digits, self._step, least, is_open=is_open)

    @cached()
    def _exponents(self, sign: str, whole: str, fraction: str) -> tuple[float, float]:
        """Return the least and the greatest exponent that make these digits an allowed number.

        If no exponent does, the least is above the greatest.
        """
        mantissa = Fraction(int(whole + fraction), 10 ** len(fraction))
        low, high = self._floats.get(sign, (Fraction(1), 0))
        if not (mantissa and high):
            return (LEAST_EXPONENT, -LEAST_EXPONENT) if mantissa == low == 0 else (1, 0)
        least = -log10_floor(mantissa, low) if low else LEAST_EXPONENT
        if self._step is not None:
            ratio = mantissa / self._step
            if 10 ** ratio.denominator.bit_length() % ratio.denominator:
                return 1, 0
            zeros = len(str(ratio.numerator)) - len(str(ratio.numerator).rstrip("0"))
            least = max(least, decimal_places(ratio) - zeros)
        return least, log10_floor(high, mantissa)

    def _powers(self, sign: str, whole: str, fraction: str, lead: str, power: str) -> Iterator[str]:
        """Yield the texts after `e` that make the given digits an allowed number, shortest first.

        Each starts with what is already written of the exponent: its sign `lead` and digits
        `power`.
        """
        least, most = self._exponents(sign, whole, fraction)
        for more in range(not power, 5 - len(power.lstrip("0")) + (not power)):
            for way in [lead] if lead or power else ["", "-"]:
                free = more - len(way) + len(lead)
                low, high = (-most, -least) if way == "-" else (least, most)
                if free >= (not power):
                    first = int(power or 0) * 10**free
                    for value in range(int(max(first, low)), int(min(first + 10**free, high + 1))):
                        yield way + str(value).zfill(len(power) + free)

    def _distinct(self, prefix: str) -> Iterator[str]:
        """Yield the allowed JSON numbers that start with `prefix`, one text for each value."""
        parts = _PREFIX.fullmatch(prefix) if len(prefix) <= _MOST_CHARACTERS else None
        if parts is None:
            return
        sign, whole, point, fraction, mark, power = parts.groups("")
        if mark:
            stem = f"{sign}{whole}{point}{fraction}{mark[0]}"
            literals: Iterator[str] = (
                stem + it for it in self._powers(sign, whole, fraction, mark[1:], power)
            )
        else:
            literals = self._unmarked([sign] if prefix else ["", "-"], whole, bool(point), fraction)
        seen, repeats = set(), 0
        for literal in literals:
            value = float(literal) if literal.strip("-0123456789") else int(literal)
            repeats = repeats + 1 if value in seen else 0
            if not repeats:
                seen.add(value)
                yield literal
            elif repeats > _TRIES:  # More digits no longer change the float.
                return

    def _unmarked(self, signs: list[str], whole: str, point: bool, fraction: str) -> Iterator[str]:
        """Yield the allowed JSON numbers that start with one of `signs` and these digits.

        They are written without an exponent, unless only an exponent brings the digits into range.
        """
        literal = None
        streams = (self._plain(sign, whole, point, fraction) for sign in signs)
        for literal in heapq.merge(*streams, key=len):
            yield literal
        if literal is None and len(whole) == 1 and whole != "0":
            yield from self._scientific(signs[0], whole, point, fraction)

    def _plain(self, sign: str, whole: str, point: bool, fraction: str) -> Iterator[str]:
        """Yield the allowed numbers that have no exponent and start with these digits.

        The shortest come first.
        """
        ranges = [each[sign] for each in (self._integers, self._floats) if sign in each]
        if not ranges:
            return
        low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
        narrowest = max(len(whole), len(str(int(low))))
        widest = _MOST_CHARACTERS if high == math.inf else len(str(int(high)))
        widest = min(widest, len(whole)) if point or whole == "0" else widest
        fewest = max(len(fraction), point)
        most = max(fewest, 1, int(min(self._places, max(fewest, self._finest) + _SPARE_PLACES)))
        most *= bool(self._floats)
        for length in range(narrowest, widest + 2 + most if narrowest <= widest else 0):
            for width in range(min(length, widest), max(narrowest, length - 1 - most) - 1, -1):
                places = max(length - width - 1, 0)
                magnitudes = (self._floats if places else self._integers).get(sign)
                if magnitudes and length != width + 1 and places >= fewest:
                    for digits in self._digits(magnitudes, whole + fraction, width, places, 0):
                        yield sign + with_point(digits, places)

    def _scientific(self, sign: str, whole: str, point: bool, fraction: str) -> Iterator[str]:
        """Yield allowed numbers of the form `d.ddde-N` that start with this sign and these digits.

        Only a few exponents are tried, mainly those near the bounds of the range.
        """
        magnitudes = self._floats.get(sign)
        if magnitudes is None or not magnitudes.high:
            return
        ends = [min(magnitudes.high, 1), magnitudes.low or magnitudes.high, magnitudes.high]
        near = (log10_floor(end) + by for end in ends for by in (0, -1, 1))
        fewest = max(len(fraction), point)
        powers = sorted(dict.fromkeys([*near, fewest, fewest + 1]), key=lambda it: len(str(it)))
        for places in range(fewest, fewest + _SPARE_PLACES):
            for power in powers:
                for digits in self._digits(magnitudes, whole + fraction, 1, places, power):
                    yield f"{sign}{with_point(digits, places)}e{power}"

    def _digits(
        self, magnitudes: Magnitudes, known: str, width: int, places: int, power: int
    ) -> range:
        """Return the allowed numbers in `magnitudes` that start with the digits `known`.

        Each has `width` digits before its point, `places` after it, and the exponent `power`. It is
        given as the integer that its digits make without the point.
        """
        scale, free = Fraction(10) ** (places - power), 10 ** (width + places - len(known))
        first = max(int(known or 0) * free, math.ceil(magnitudes.low * scale))
        last = (int(known or 0) + 1) * free - 1
        if width > 1:
            first = max(first, 10 ** (width + places - 1))
        if magnitudes.high != math.inf:
            last = min(last, math.floor(magnitudes.high * scale))
        stride = (self._step * scale).numerator if self._step else 1
        return range(first + -first % stride, last + 1, stride)

    @cached_property
    def _finest(self) -> int:
        """The greatest number of decimal places that any bound has."""
        return max((decimal_places(end) for end in self._bounds if end > 1e-320), default=0)
