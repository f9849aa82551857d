"""The cap on the digits of a number, which no schema has to set."""

from __future__ import annotations

import math
import re

from ...caching import Cache
from ...masks import Ids, as_ids
from ...vocabulary import Vocabulary
from .position import IN_SCALAR, IN_STRING, Position
from .tokens import JsonTokens

_WITH_EXPONENT = re.compile(rb"-?\d+(\.\d+)?[eE]\+?\d+")
_AS_ONES = bytes.maketrans(b"0123456789E", b"1111111111e")


class DigitCap:
    """`caps` limit the integer, fraction and exponent digits."""

    def __init__(self, vocabulary: Vocabulary, caps: tuple[int, int, int]):
        self._vocabulary = vocabulary
        self._tokens = vocabulary.table(JsonTokens)
        integer, fraction, exponent = (cap + 1 for cap in caps)
        self._too_long = re.compile(
            rb'[^"]*?(?:(?<![1.e+-])-?1{%d}|\.1{%d}|e[+-]?1{%d})' % (integer, fraction, exponent)
        )
        self._safe_length = min(caps[:2]) - self._tokens.most_digits
        self._excess: Cache[bytes, Ids] = Cache(128)

    def excess(self, position: Position) -> Ids | None:
        """The tokens that would pass a cap, or None where no token could."""
        if position.mode >= IN_STRING:
            return None
        literal = position.tail if position.mode == IN_SCALAR else b""
        form = literal.translate(_AS_ONES)
        if b"1e" not in form:
            if len(form) <= self._safe_length:
                return None
            literal = form
        return self._excess.fetch(literal, lambda: self._exceeding(literal))

    def _exceeding(self, literal: bytes) -> Ids:
        spell = self._vocabulary.tokens
        return as_ids(
            token
            for token in self._tokens.numeric
            if self._too_long.match((literal + spell[token]).translate(_AS_ONES))
            or _overflows(literal + spell[token])
        )


def _overflows(text: bytes) -> bool:
    """Whether Python would read the number that starts `text` as infinity."""
    number = _WITH_EXPONENT.match(text)
    return number is not None and math.isinf(float(number[0]))
