"""Masks inside a key that could go on in any way.

Tracking declared names and patterns makes such a mask slow for llguidance. Yet they differ only
in the few tokens that end the key as a declared name, or go on into its value.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable

from ...masks import Mask
from ...vocabulary import Vocabulary
from ..guidance import GuidanceCursor
from .store import MaskStore
from .tokens import JsonTokens

_INTO_VALUE = re.compile(rb'\s*:\s*["\[{\dtfn-]')
_UP_TO_VALUE = re.compile(rb"\s*:?\s*")


class OpenKeys:
    """Get it with `vocabulary.table(OpenKeys)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._store = MaskStore(2**21)
        self._closing: dict[bytes, list[int]] = {}
        into_value: list[tuple[bytes, int]] = []
        for token, stem in vocabulary.table(JsonTokens).stem_of.items():
            data = vocabulary.tokens[token]
            if _INTO_VALUE.match(data, stem.end()):
                into_value.append((data, token))
            elif _UP_TO_VALUE.fullmatch(data, stem.end()):
                self._closing.setdefault(stem[1], []).append(token)
        self._into_value = sorted(into_value)

    def mask(self, layout: Hashable, names: Collection[bytes], grammar: GuidanceCursor) -> Mask:
        """The mask at `grammar`. `names` is what is left of each name that must not come here."""
        table = self._store.table(layout)
        sample = table.get(None) or table.keep(None, self._sample(names, grammar))
        allowed, refused = [], b"\xff"
        for data, token in self._into_value:
            if not data.startswith(refused):
                if grammar.allows(token):
                    allowed.append(token)
                else:
                    refused = data
        banned = [token for name in names for token in self._closing.get(name, ())]
        key = tuple(allowed), tuple(banned)
        return table.get(key) or table.keep(key, sample.plus(allowed).minus(banned))

    def _sample(self, names: Collection[bytes], grammar: GuidanceCursor) -> Mask:
        """The tokens that fit any key short of its value, found past the end of all `names`."""
        detour = grammar.push(b"x" * (1 + max(map(len, names), default=0)))
        mask = grammar.mask()
        grammar.pop(detour)
        return mask.minus(token for _, token in self._into_value)
