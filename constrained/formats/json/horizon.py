"""How far into a JSON text one token of a vocabulary can reach."""

from __future__ import annotations

import re
from itertools import accumulate

from ...vocabulary import Vocabulary
from .tokens import STEM, STRING, JsonTokens

_STARTS_VALUE = re.compile(rb'\s*:?\s*["\[{\dtfn-]')
_NEXT_MEMBER = re.compile(rb",\s*[^\s,]")
_KEY_START = re.compile(rb'[,{](?=\s*"(.))', re.DOTALL)
_KEY_AND_VALUE = re.compile(rb'(?:^|[,{])\s*"' + STEM.pattern + rb"\s*:\s*\S", re.DOTALL)


class Horizon:
    """Get it with `vocabulary.table(Horizon)`. Each bound errs on the far side."""

    def __init__(self, vocabulary: Vocabulary):
        tokens = vocabulary.table(JsonTokens)
        quoted = [vocabulary.tokens[token] for token in tokens.quoted]
        closers = [vocabulary.tokens[token] for token in tokens.closers]
        self.depth = tokens.most_openings
        self.members = 2 + max(
            len(_NEXT_MEMBER.findall(data)) if b"," in data else 0 for data in vocabulary.tokens
        )
        """More items than a token can count."""
        self.levels = 1 + max((data.count(b"]") + data.count(b"}") for data in closers), default=0)
        """The containers that a token can be in or come back to."""
        self.levels_before_value = 1 + max(map(_closed_after_value, closers), default=0)
        self.characters = max(map(len, quoted), default=0)
        """More of a string than a token can write with its opening quote."""
        self.key_starts = {text[0] for data in quoted for text in _KEY_START.findall(data)}
        """The first bytes of a key that a token can reach from before its comma or brace."""
        self.crosses_keys = any(map(_KEY_AND_VALUE.search, quoted))
        """Whether a token can write a whole key and go on to its value."""
        self._openings = {
            data[quote.end() : end]
            for data in quoted
            for quote in re.finditer(b'"', data)
            for end in range(quote.end(), len(data) + 1)
        }

    def opening(self, spelled: bytes) -> bytes:
        """As much of a string, with its closing quote, as a token can write with the first."""
        text, end = spelled + b'"', 0
        while end < len(text) and text[: end + 1] in self._openings:
            end += 1
        return text[:end]

    def spans_any(self, spelled: list[bytes]) -> bool:
        """Whether a token can write one of these strings with both its quotes."""
        return not self._openings.isdisjoint([text + b'"' for text in spelled])


def _closed_after_value(data: bytes) -> int:
    """The most containers that `data` leaves, if it starts before a value or in its key."""
    key, most = STEM.match(data), 0
    for text in (data, data[key.end() :]) if key else (data,):
        if _STARTS_VALUE.match(text):
            moves = ((byte in b"]}") - (byte in b"[{") for byte in STRING.sub(b"", text))
            most = max(most, *accumulate(moves, initial=0))
    return most
