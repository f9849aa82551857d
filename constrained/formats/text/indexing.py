"""An adapter for outlines-core, whose index lists the allowed tokens of every state in advance."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import outlines_core

from ...caching import charge
from ...masks import Ids, Mask
from ...vocabulary import Vocabulary

# An index costs its states times its tokens. These keep it to about a tenth of a second.
MAX_INDEXED_STATES = 500
_MAX_WORK = 1_000_000


def build_index(
    vocabulary: Vocabulary, pattern: str, states: int, tokens: Ids, used: set[int]
) -> IndexEngine | None:
    """Build the index of `pattern`, or return None if that would be slow.

    `tokens` are the tokens that may occur in a match, and `used` the bytes.
    """
    # outlines-core also prepares to search for the pattern, which takes exponential time for
    # `a[ab]{30}`, and refuses \A. Behind a byte that it never holds, no two matches overlap.
    opener = min(set(range(0x80)) - used, default=None)
    if opener is None or states * len(tokens) > _MAX_WORK:
        return None
    charge(16 * states * len(tokens))
    return IndexEngine(vocabulary, pattern, tokens, opener)


class IndexEngine:
    """An `Engine` that looks masks up in an index of outlines-core."""

    def __init__(self, vocabulary: Vocabulary, pattern: str, tokens: Ids, opener: int):
        self._size = len(vocabulary)
        self._opener = opener
        # Each byte gets an id past the vocabulary, so that any text can be followed.
        ids = {bytes([byte]): [self._size + byte] for byte in range(256)}
        for token in tokens.tolist():
            ids.setdefault(vocabulary.tokens[token], []).append(token)
        # Without the anchor, the first alternative that matches hides the longer ones.
        self._index = outlines_core.Index(
            rf"\x{opener:02x}(?:{pattern})\z", outlines_core.Vocabulary(self._size + 256, ids)
        )

    def masker(self) -> Callable[[bytes], Mask]:
        """Return a function that maps the text so far to the tokens that may follow it."""
        return self._mask

    def _mask(self, text: bytes) -> Mask:
        """Follow `text` through the index, and return the tokens that may come after it."""
        state = self._index.get_initial_state()
        for byte in (self._opener, *text):
            state = self._index.get_next_state(state, self._size + byte)
        flags = np.zeros(self._size + 257, dtype=np.bool_)
        flags[self._index.get_allowed_tokens(state) or []] = True
        return Mask.from_flags(flags[: self._size])
