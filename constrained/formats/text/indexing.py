"""outlines-core's index of a pattern: the allowed tokens of every state, worked out at once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import outlines_core

from ...masks import Ids, Mask
from ...vocabulary import Vocabulary


class IndexEngine:
    """Indexes only `tokens`, as the time to build is their number times that of the states."""

    def __init__(self, vocabulary: Vocabulary, tokens: Ids, pattern: str):
        self._size = len(vocabulary)
        # Each byte gets an id past the vocabulary, so that any text can be followed.
        ids = {bytes([byte]): [self._size + byte] for byte in range(256)}
        for token in tokens.tolist():
            ids.setdefault(vocabulary.tokens[token], []).append(token)
        # Without the anchor, the first alternative that matches hides the longer ones. With
        # it, outlines-core refuses a pattern that matches the empty text, hence the opening byte.
        self._index = outlines_core.Index(
            rf"!(?:{pattern})\z", outlines_core.Vocabulary(self._size + 256, ids)
        )

    def masker(self) -> Callable[[bytes], Mask]:
        return self._mask

    def _mask(self, text: bytes) -> Mask:
        state = self._index.get_initial_state()
        for byte in b"!" + text:
            state = self._index.get_next_state(state, self._size + byte)
        flags = np.zeros(self._size + 257, dtype=np.bool_)
        flags[self._index.get_allowed_tokens(state) or []] = True
        return Mask.from_flags(flags[: self._size])
