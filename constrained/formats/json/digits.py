"""The guard that limits the digits of a number, so that a model cannot write them for ever."""

from __future__ import annotations

import re

from ...caching import Cache
from ...masks import Mask, as_ids
from ...vocabulary import Vocabulary

_DIGITS = re.compile(rb"\d+")
_AS_ONES = bytes.maketrans(b"0123456789E", b"1111111111e")

Caps = tuple[int, int, int]
"""The most digits that a number may have before its point, after it, and in its exponent."""


class Digits:
    """The tokens of a vocabulary that hold digits. Get it with `vocabulary.table(Digits)`."""

    def __init__(self, vocabulary: Vocabulary):
        """Group the tokens that hold digits by their bytes, with all digits counted as the same."""
        self._forms: dict[bytes, list[int]] = {}
        for token, data in enumerate(vocabulary.tokens):
            if _DIGITS.search(data) and token not in vocabulary.special_ids:
                self._forms.setdefault(data.translate(_AS_ONES), []).append(token)
        self.longest = max((len(it) for f in self._forms for it in _DIGITS.findall(f)), default=0)
        self._capped: Cache[tuple[Mask, bytes, Caps], Mask] = Cache()

    def capped(self, mask: Mask, number: str, caps: Caps) -> Mask:
        """Return `mask` without the tokens that would give the begun `number` too many digits."""
        form = number.encode().translate(_AS_ONES)

        def trim() -> Mask:
            """Remove each token that makes a run of digits longer than its cap."""
            pattern = rb'[^"]*?(?:(?<![1.e+-])-?1{%d}|\.1{%d}|e[+-]?1{%d})'
            too_long = re.compile(pattern % tuple(cap + 1 for cap in caps))
            excess = (ids for rest, ids in self._forms.items() if too_long.match(form + rest))
            return mask.minus(as_ids(token for ids in excess for token in ids))

        return self._capped.fetch((mask, form, caps), trim)
