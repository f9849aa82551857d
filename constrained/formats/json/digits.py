"""The cap on the digits of a number, which no schema has to set."""

from __future__ import annotations

import re

from ...caching import Cache
from ...masks import Mask, as_ids
from ...vocabulary import Vocabulary

_DIGITS = re.compile(rb"\d+")
_AS_ONES = bytes.maketrans(b"0123456789E", b"1111111111e")

Caps = tuple[int, int, int]
"""The most digits before the point, after it, and in the exponent."""


class Digits:
    """Get it with `vocabulary.table(Digits)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._forms: dict[bytes, list[int]] = {}
        for token, data in enumerate(vocabulary.tokens):
            if _DIGITS.search(data) and token not in vocabulary.special_ids:
                self._forms.setdefault(data.translate(_AS_ONES), []).append(token)
        self.longest = max((len(it) for f in self._forms for it in _DIGITS.findall(f)), default=0)
        self._capped: Cache[tuple[Mask, bytes, Caps], Mask] = Cache()

    def capped(self, mask: Mask, number: str, caps: Caps) -> Mask:
        """`mask` less the tokens that would take the start of a `number` past a cap."""
        form = number.encode().translate(_AS_ONES)

        def trim() -> Mask:
            pattern = rb'[^"]*?(?:(?<![1.e+-])-?1{%d}|\.1{%d}|e[+-]?1{%d})'
            too_long = re.compile(pattern % tuple(cap + 1 for cap in caps))
            excess = (ids for rest, ids in self._forms.items() if too_long.match(form + rest))
            return mask.minus(as_ids(token for ids in excess for token in ids))

        return self._capped.fetch((mask, form, caps), trim)
