"""The spellings that llguidance allows for the numbers in a range.

Its patterns for ranges have faults: `(0, 0.5]` admits 0, `[0, 0.25]` refuses 0.2, and bounds past
64 bits fail. So it is given only spans of one sign with inclusive bounds that it reads exactly,
and the few values that those still miss. What it then allows is simple enough to mirror here.
"""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple

from ...errors import FormatError

# A bound is moved inwards until it has no more digits than this, which a float holds exactly.
_PLACES = 20
_SIGNIFICAND = 2**53
_LARGEST_INTEGER = 2**63 - 1
_LARGEST_ROUND = 9_223_372_036_854_770_000
# llguidance keeps the remainder of a multiple in 32 bits.
_STEP_PLACES = 8
_STEP_DIGITS = 10**8
_BOUNDED_STEP = 100_000
# The most multiples that are listed one by one instead.
_MAX_POINTS = 1_024
# How many multiples are tried for one that also divides evenly in floating point.
_TRIES = 40

_PREFIX = re.compile(r"(-?)(0|[1-9][0-9]*|$)(?:(\.)([0-9]*))?")
_LITERAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_EXPONENT = re.compile(rf"{_LITERAL.pattern}[eE][+-]?([0-9]*)")
# Longer integer parts are past every finite bound, and slow to convert.
_MAX_DIGITS = 4_000

Bound = Fraction | float


class _Span(NamedTuple):
    """The multiples of `step` with this sign and a magnitude from `low` to `high`."""

    sign: str
    low: Fraction
    high: Bound
    step: Fraction | None = None

    def allows(self, sign: str, digits: str, value: Fraction) -> bool:
        if sign != self.sign or not self.low <= value <= self.high:
            return False
        places = len(digits.partition(".")[2])
        if self.step is not None:
            # Once the remaining decimals are determined, llguidance wants them all written.
            spare = _places(self.step) - places
            determined = 10**spare <= _digits(self.step)
            if value % self.step or spare < 0 or (places and spare and determined):
                return False
        if not places or not digits.endswith("0") or not isinstance(self.high, Fraction):
            return True
        # It also refuses a last zero where the digits so far are those of the upper bound.
        if self.high.denominator == 1:
            return self.low != self.high
        return not _spelled(self.high).ljust(len(digits), "0").startswith(digits)

    def pieces(self) -> list[_Span]:
        """Spans under which llguidance allows each member of this one in its shortest spelling."""
        pieces = [self] if self.step is None else []
        points: list[Fraction] = []
        for step in _coarser(self.step) if self.step else ():
            first = math.ceil(self.low / step) * step
            multiples = (self.high - first) / step + 1
            # Dividing floats, llguidance may find no multiple in a short span. And within any
            # bounds, it runs out of fuel on the remainders of a long divisor.
            bounded = self.low > 0 or self.high < math.inf
            if step == 1 or (multiples >= 3 and not (bounded and _digits(step) > _BOUNDED_STEP)):
                pieces.append(self._replace(step=step))
            elif multiples <= _MAX_POINTS:
                points += [first + n * step for n in range(int(multiples))]
            else:
                raise FormatError(f"multipleOf {_spelled(step)} is too long to enforce in a range")
        if isinstance(self.high, Fraction):
            cuts = range(1, _places(self.high))
            points += [Fraction(math.floor(self.high * 10**n), 10**n) for n in cuts]
        for point in sorted(set(points)):
            if self.low <= point <= self.high and not (self.step and point % self.step):
                pieces.append(_Span(self.sign, point, point))
        return list(dict.fromkeys(pieces))

    def to_schema(self) -> dict[str, Any]:
        schema = _multiples_of(self.step)
        names = ("maximum", "minimum") if self.sign else ("minimum", "maximum")
        for name, bound in zip(names, (self.low, self.high), strict=True):
            if bound != math.inf:
                magnitude = int(bound) if bound == int(bound) else float(bound)
                schema[name] = -magnitude if self.sign else magnitude
        return schema


class Numerals:
    """The literals from `low` to `high`, either of which may be infinite."""

    def __init__(
        self,
        low: Bound,
        high: Bound,
        exclusive_low: bool = False,
        exclusive_high: bool = False,
        step: Fraction | None = None,
    ):
        self._step = step
        self._places = math.inf if step is None else _places(step)
        self._unbounded = low == -math.inf and high == math.inf
        if self._unbounded:
            self._spans = [_Span(sign, Fraction(0), high, step) for sign in ("", "-")]
            return
        spans = (
            self._span("", max(low, Fraction(0)), high, exclusive_low and low >= 0, exclusive_high),
            self._span(
                "-", max(-high, Fraction(0)), -low, exclusive_high or high >= 0, exclusive_low
            ),
        )
        self._spans = [span for span in spans if span is not None]

    def accepts(self, literal: str) -> bool:
        if self._unbounded and self._step is None:
            exponent = _EXPONENT.fullmatch(literal)
            return bool(exponent[1] if exponent else _LITERAL.fullmatch(literal))
        if len(literal) > _MAX_DIGITS or not _LITERAL.fullmatch(literal):
            return False
        sign, digits = ("-", literal[1:]) if literal[0] == "-" else ("", literal)
        whole, _, fraction = digits.partition(".")
        value = Fraction(int(whole + fraction), 10 ** len(fraction))
        return any(piece.allows(sign, digits, value) for piece in self._pieces)

    def completions(self, prefix: str) -> Iterator[str]:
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
    def reach(self) -> int:
        bounds = [
            bound for span in self._spans for bound in (span.low, span.high) if bound != math.inf
        ]
        longest = max((len(_spelled(Fraction(bound))) for bound in bounds), default=0)
        if self._step is None:
            return 2 + longest + max((_places(span.low) for span in self._spans), default=0)
        return 3 + longest + len(_spelled(self._step))

    def to_schema(self) -> dict[str, Any]:
        if not self._pieces:
            raise FormatError(
                f"the range holds no number below 2**63 with up to 15 digits and {_PLACES} decimals"
            )
        if self._unbounded:
            options = [_multiples_of(piece.step) for piece in self._pieces if not piece.sign]
        else:
            options = [piece.to_schema() for piece in self._pieces]
        return options[0] if len(options) == 1 else {"anyOf": options}

    @cached_property
    def _pieces(self) -> list[_Span]:
        return [piece for span in self._spans for piece in span.pieces()]

    def _span(
        self, sign: str, low: Bound, high: Bound, exclusive_low: bool, exclusive_high: bool
    ) -> _Span | None:
        if low > high or low > _LARGEST_ROUND:
            return None
        if self._step is not None and low == 0 and exclusive_low:
            low, exclusive_low = self._step, False
        least = self._readable(Fraction(low), 1, exclusive_low)
        most: Bound = math.inf
        if high != math.inf or least >= 10**17:
            if high >= _LARGEST_INTEGER and self._places == 0 and not sign:
                most = Fraction(_LARGEST_INTEGER)
            else:
                most = self._readable(Fraction(min(high, _LARGEST_ROUND)), -1, exclusive_high)
        if self._step is not None and math.ceil(least / self._step) * self._step > most:
            return None
        return _Span(sign, least, most, self._step) if least <= most else None

    def _readable(self, bound: Fraction, direction: int, exclusive: bool) -> Fraction:
        """The nearest bound in `direction` that llguidance reads exactly."""
        if bound.denominator == 1 and bound <= _SIGNIFICAND and not exclusive:
            return bound
        for places in count(_PLACES, -1):
            unit = Fraction(10) ** -places
            scaled = bound * direction / unit
            digits = math.floor(scaled) + 1 if exclusive else math.ceil(scaled)
            # Fifteen digits keep an exclusive bound apart from its neighbour as floats too.
            if abs(digits) <= (10**15 if exclusive or places < 0 else _SIGNIFICAND):
                break
        value = digits * direction * unit
        if self._places == 0:
            # For integers llguidance takes the float's exact value, not its shortest spelling.
            value = Fraction(float(value))
            if (value - bound) * direction < 0:
                value = Fraction(math.nextafter(float(value), direction * math.inf))
        return value

    def _distinct(self, prefix: str) -> Iterator[str]:
        if self._unbounded and self._step is None and (exponent := _EXPONENT.fullmatch(prefix)):
            # More digits would soon overflow a float.
            yield from [prefix] if exponent[1] else (prefix + digit for digit in "0123456789")
            return
        if len(prefix) > _MAX_DIGITS or not (parts := _PREFIX.fullmatch(prefix)):
            return
        sign, whole, point, fraction = parts.groups("")
        spans = [span for span in self._spans if span.sign == sign or not prefix]
        seen = set()
        streams = (self._literals(span, whole, bool(point), fraction) for span in spans)
        for literal in heapq.merge(*streams, key=len):
            value = literal.rstrip("0").rstrip(".") if "." in literal else literal
            value = "0" if value == "-0" else value
            if value not in seen and self.accepts(literal):
                seen.add(value)
                yield literal

    def _literals(self, span: _Span, whole: str, point: bool, fraction: str) -> Iterator[str]:
        """The candidates that start with these digits, shortest first."""
        widths = self._widths(span, whole, closed=point or whole == "0")
        least_places = max(len(fraction), point)
        most_places = min(self._places, max(least_places, _PLACES) + _PLACES)
        for length in count(max(len(whole), 1)):
            if not widths or length > widths[-1] + 1 + most_places:
                return
            for width in range(min(length, widths[-1]), widths[0] - 1, -1):
                places = max(length - width - 1, 0)
                if places > most_places:
                    break
                if length != width + 1 and places >= least_places:
                    yield from self._shaped(span, whole + fraction, width, places)

    def _widths(self, span: _Span, whole: str, *, closed: bool) -> range:
        """How many digits may stand before the point."""
        least = max(len(whole), len(str(int(span.low))))
        most = _MAX_DIGITS if span.high == math.inf else len(str(int(span.high)))
        return range(least, (min(len(whole), most) if closed else most) + 1)

    def _shaped(self, span: _Span, known: str, width: int, places: int) -> Iterator[str]:
        """The literals with `width` digits before the point and `places` after it."""
        scale, free = 10**places, 10 ** (width + places - len(known))
        first = max(int(known or 0) * free, math.ceil(span.low * scale))
        last = (int(known or 0) + 1) * free - 1
        if width > 1:
            first = max(first, 10 ** (width + places - 1))
        if span.high != math.inf:
            last = min(last, math.floor(span.high * scale))
        stride = (self._step * scale).numerator if self._step else 1
        for digits in range(first + -first % stride, last + 1, stride):
            yield span.sign + _pointed(digits, places)


def _coarser(step: Fraction) -> list[Fraction]:
    """For each number of decimals, the step between the multiples that need no more."""
    most = _places(step)
    return [step * (step * 10**places).denominator for places in range(min(most, 1), most + 1)]


def _multiples_of(step: Fraction | None) -> dict[str, Any]:
    if step is None:
        return {"type": "number"}
    schema = {"type": "integer" if step.denominator == 1 else "number"}
    return schema if step == 1 else {**schema, "multipleOf": _readable_step(step)}


def _readable_step(step: Fraction) -> float:
    """A float from which llguidance, multiplying by ten until it is whole, recovers `step`."""
    places, digits = _places(step), _digits(step)
    if places <= _STEP_PLACES and digits <= _STEP_DIGITS:
        nearest = float(step) if places else int(step)
        for candidate in (nearest, math.nextafter(nearest, 0), math.nextafter(nearest, math.inf)):
            if math.prod([10.0] * places, start=candidate) == digits:
                return candidate
    raise FormatError(f"multipleOf {_spelled(step)} has too many digits to be enforced")


def _places(value: Fraction) -> int:
    return next(places for places in count() if 10**places % value.denominator == 0)


def _digits(value: Fraction) -> int:
    """The value without its point."""
    return int(value * 10 ** _places(value))


def _spelled(value: Fraction) -> str:
    return _pointed(_digits(value), _places(value))


def _pointed(digits: int, places: int) -> str:
    text = str(digits).rjust(places + 1, "0")
    return f"{text[:-places]}.{text[-places:]}" if places else text
