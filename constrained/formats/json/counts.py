"""How many tokens it takes to spell an ending."""

from __future__ import annotations

import math

from ...caching import Cache
from ...vocabulary import Vocabulary
from ..guidance import GuidanceTokens


class TokenCounts:
    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._greedy: Cache[bytes, float] = Cache(1024)
        self._fewest: Cache[bytes, float] = Cache(256)

    def at_most(self, text: bytes) -> float:
        """At least as many tokens as it takes to spell `text`."""
        count = self._greedy.get(text)
        if count is None:
            whole = text.decode(errors="ignore")
            greedy = self._vocabulary.table(GuidanceTokens).count(whole)
            stray = len(text) - len(whole.encode())
            count = self._greedy.put(text, math.inf if greedy is None else greedy + stray)
        return count

    def within(self, text: bytes, room: int) -> bool:
        if len(text) <= room and self._vocabulary.spells_every_byte:
            return True
        count = self.at_most(text)
        if (room < count <= room + 2 and len(text) <= 64) or count == math.inf:
            # The quick count is greedy, and may be just too high.
            count = self._fewest.fetch(text, lambda: self._exact(text))
        return count <= room

    def _exact(self, text: bytes) -> float:
        ids = self._vocabulary.spell(text)
        return math.inf if ids is None else len(ids)
