"""An adapter for llguidance, which masks grammars and large patterns.

It takes bytes and gives masks.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from os.path import commonprefix

import llguidance
import numpy as np

from ..caching import Cache, charge
from ..errors import FormatError, GenerationError
from ..masks import Mask
from ..vocabulary import Vocabulary

# Left to itself, llguidance allows only one tokenization of forced text.
_NO_FORCING = '%llguidance {"no_forcing": true}\n'
# Sets of tokens that llguidance can allow all at once. Whole words speed up patterned strings.
_SLICES = [*llguidance.LLTokenizer.json_slices(), "[a-zA-Z]+", " [a-zA-Z]+"]
_BYTES_PER_CHARACTER = 100
"""About what llguidance and our own machine keep for each character of a grammar."""
_LIMITS = llguidance.LLParserLimits(
    max_items_in_row=100_000,
    initial_lexer_fuel=20_000_000,
    step_lexer_fuel=5_000_000,
    step_max_items=2_000_000,
    verbose_errors=False,
)


class GuidanceTokens:
    """A vocabulary as llguidance sees it. Get it with `vocabulary.table(GuidanceTokens)`.

    Bytes that have no token get an id past the vocabulary, so that any text can be fed.
    """

    def __init__(self, vocabulary: Vocabulary):
        self.size = len(vocabulary)
        # llguidance keeps any token that starts with 0xFF out of the text.
        spellings = [
            data if data and token not in vocabulary.special_ids else b"\xff<[%d]>" % token
            for token, data in enumerate(vocabulary.tokens)
        ]
        singles = {data[0]: token for token, data in enumerate(spellings) if len(data) == 1}
        for byte in range(256):
            if byte not in singles:
                singles[byte] = len(spellings)
                spellings.append(bytes([byte]))
        self.byte_ids = [singles[byte] for byte in range(256)]
        self._special = np.array(sorted(vocabulary.special_ids), dtype=np.intp)
        self._masks: Cache[bytes, Mask] = Cache(self.size // 8)
        source = _ByteSpeller(spellings, self.byte_ids, min(vocabulary.eos_ids))
        self.tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(source), slices=_SLICES)

    def decode_mask(self, bits: bytes) -> Mask:
        """Turn llguidance's bitmask into a `Mask` that holds no control token.

        The result is cached.
        """
        mask = self._masks.get(bits)
        if mask is None:
            packed = np.frombuffer(bits, dtype=np.uint8)
            flags = np.unpackbits(packed, count=self.size, bitorder="little").view(np.bool_)
            flags[self._special] = False
            mask = self._masks.put(bits, Mask.from_flags(flags))
        return mask


class _ByteSpeller:
    """The tokenizer that llguidance asks for.

    It spells byte by byte, and has no effect on any mask.
    """

    bos_token_id = None

    def __init__(self, tokens: list[bytes], byte_ids: list[int], eos_token_id: int):
        self.tokens = tokens
        self.eos_token_id = eos_token_id
        self._byte_ids = byte_ids

    def __call__(self, data: bytes) -> list[int]:
        """Return one token id for each byte of `data`."""
        return [self._byte_ids[byte] for byte in data]


class GuidanceGrammar:
    """A Lark grammar compiled by llguidance. Threads may share it."""

    def __init__(self, vocabulary: Vocabulary, lark: str):
        self._tokens = vocabulary.table(GuidanceTokens)
        charge(_BYTES_PER_CHARACTER * len(lark))
        # After the text, so that the line numbers in an error are the user's.
        self._start = llguidance.LLMatcher(
            self._tokens.tokenizer, f"{lark}\n{_NO_FORCING}", log_level=0, limits=_LIMITS
        )
        if self._start.is_error():
            raise FormatError(_one_line(self._start.get_error()))

    def masker(self) -> Callable[[bytes], Mask]:
        """Return a function that maps a legal text to the tokens that may follow it.

        The function is quick for a text that is close to the last one. The forks of a reply share
        it under a lock.
        """
        matcher, fed, lock = self._start.deep_copy(), b"", threading.Lock()

        def mask(text: bytes) -> Mask:
            """Return the tokens that the grammar allows after `text`, or raise `GenerationError`.

            llguidance is rolled back to the prefix that `text` shares with the last text, and is
            then fed the rest.
            """
            nonlocal fed
            with lock:
                shared = len(fed) if text.startswith(fed) else len(commonprefix([fed, text]))  # noqa: RUF071
                if shared < len(fed):
                    matcher.rollback(len(fed) - shared)
                matcher.consume_tokens([self._tokens.byte_ids[byte] for byte in text[shared:]])
                fed, bits = text, matcher.compute_bitmask()
                if matcher.is_error():
                    problem = _one_line(matcher.get_error())
                    raise GenerationError(f"the grammar engine failed: {problem}")
            return self._tokens.decode_mask(bits)

        return mask


def _one_line(message: str) -> str:
    """Shorten an error message of llguidance to one line."""
    return re.sub(r"\s+", " ", message.partition("<non-verbose>")[0]).strip()[:500]
