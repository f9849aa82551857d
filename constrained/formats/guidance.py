"""llguidance behind an interface of bytes and masks, with its recorded errors raised."""

from __future__ import annotations

import json
import re
from typing import Any

import llguidance
import numpy as np

from ..caching import Cache
from ..errors import FormatError, GenerationError
from ..masks import Mask
from ..vocabulary import Vocabulary

# Left to itself, llguidance allows only one tokenization of forced text.
_NO_FORCING = '%llguidance {"no_forcing": true}\n'
_MOST_QUEUED = 8
_FEW = 16
# Sets of tokens that llguidance can allow all at once. Whole words speed up patterned strings.
_SLICES = [*llguidance.LLTokenizer.json_slices(), "[a-zA-Z]+", " [a-zA-Z]+"]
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
        self._masks: Cache[bytes, Mask] = Cache(512)
        source = _ByteSpeller(spellings, self.byte_ids, min(vocabulary.eos_ids))
        self.tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(source), slices=_SLICES)

    def decode_mask(self, bits: bytes) -> Mask:
        mask = self._masks.get(bits)
        if mask is None:
            packed = np.frombuffer(bits, dtype=np.uint8)
            flags = np.unpackbits(packed, count=self.size, bitorder="little").view(np.bool_)
            flags[self._special] = False
            mask = self._masks.put(bits, Mask.from_flags(flags))
        return mask

    def count(self, text: str) -> int | None:
        """How many tokens a greedy spelling of `text` takes; None if it needs a missing byte."""
        ids = self.tokenizer.greedy_tokenize(text)
        return len(ids) if max(ids, default=0) < self.size else None


class _ByteSpeller:
    """The tokenizer that llguidance asks for. Its choices are kept out of every mask."""

    bos_token_id = None

    def __init__(self, tokens: list[bytes], byte_ids: list[int], eos_token_id: int):
        self.tokens = tokens
        self.eos_token_id = eos_token_id
        self._byte_ids = byte_ids

    def __call__(self, data: bytes) -> list[int]:
        return [self._byte_ids[byte] for byte in data]


class GuidanceGrammar:
    """A compiled Lark grammar, or JSON Schema, which threads may share."""

    def __init__(self, vocabulary: Vocabulary, source: str | dict[str, Any]):
        self._vocabulary = vocabulary
        self._tokens = vocabulary.table(GuidanceTokens)
        self._forces = not isinstance(source, str)
        if isinstance(source, str):
            # After the text, so that the line numbers in an error are the user's.
            grammar = f"{source}\n{_NO_FORCING}"
        else:
            # Only Lark can turn forcing off, and reading it would add half to the compile time.
            grammar = json.dumps({"grammars": [{"json_schema": source}]})
        self._start = llguidance.LLMatcher(
            self._tokens.tokenizer, grammar, log_level=0, limits=_LIMITS
        )
        if self._start.is_error():
            raise FormatError(_one_line(self._start.get_error()))

    def cursor(self) -> GuidanceCursor:
        return GuidanceCursor(self._vocabulary, self._start.deep_copy(), forces=self._forces)


class GuidanceCursor:
    """A position in a grammar. It has the walking half of the `Matcher` protocol."""

    def __init__(self, vocabulary: Vocabulary, matcher: llguidance.LLMatcher, *, forces: bool):
        self._vocabulary = vocabulary
        self._tokens = vocabulary.table(GuidanceTokens)
        self._forces = forces
        self._matcher = matcher
        self._pushed: list[int] = []
        self._queued: list[int] = []
        self._last: tuple[bytes, Mask] | None = None

    def push(self, data: bytes, token: int | None = None) -> bool:
        # A rejected token would leave the matcher in an error for good, so it is tried first.
        ids = self._spell(data) if token is None else [token]
        if not self._valid(ids):
            return False
        self._queued += ids
        self._pushed.append(len(ids))
        return True

    def push_allowed(self, token: int) -> None:
        """Move past a token that the mask allows. llguidance hears of it only when next asked."""
        self._queued.append(token)
        self._pushed.append(1)
        if len(self._queued) >= _MOST_QUEUED:
            self._current()

    def pop(self, count: int) -> None:
        if count:
            undone = sum(self._pushed[-count:])
            consumed = undone - len(self._queued)
            del self._pushed[-count:], self._queued[max(-consumed, 0) :]
            if consumed > 0 and not self._matcher.rollback(consumed):
                raise self._failure()

    def accepts(self, data: bytes) -> bool:
        return self._valid(self._spell(data))

    def allows(self, token: int) -> bool:
        return self._valid([token])

    def complete(self) -> bool:
        return self._current().is_accepting()

    def mask(self) -> Mask:
        forced = self._current().compute_ff_bytes() if self._forces else b""
        if not forced:
            return self._computed()
        # llguidance allows just one tokenization of forced text, unless a token can span all of it.
        vocabulary = self._vocabulary
        longer = [] if len(forced) == 1 else vocabulary.starting_with(forced, _FEW)
        if len(forced) == 1 or len(longer) >= _FEW:
            mask = self._computed()
            if len(mask) > 1:
                return mask
            longer = (
                mask.allowed().tolist() if len(forced) == 1 else vocabulary.starting_with(forced)
            )
        ids = vocabulary.prefixes_of(forced) + [token for token in longer if self.allows(token)]
        return Mask.allowing(len(vocabulary), set(ids) - vocabulary.special_ids)

    def _computed(self) -> Mask:
        bits = self._current().compute_bitmask()
        if self._matcher.is_error():
            raise self._failure()
        # Inside a string the mask repeats, and comparing is cheaper than hashing.
        if self._last is None or self._last[0] != bits:
            self._last = bits, self._tokens.decode_mask(bits)
        return self._last[1]

    def forced(self) -> bytes:
        if self.complete():
            return b""
        # Asking moves the parser ahead, which one that does not force does not expect.
        return (self._current() if self._forces else self._current().deep_copy()).compute_ff_bytes()

    def _spell(self, data: bytes) -> list[int]:
        byte_ids = self._tokens.byte_ids
        return [byte_ids[byte] for byte in data]

    def _valid(self, ids: list[int]) -> bool:
        if not ids or self._current().validate_tokens(ids) == len(ids):
            return True
        if self._matcher.is_error():
            raise self._failure()
        return False

    def _current(self) -> llguidance.LLMatcher:
        if self._queued:
            queued, self._queued = self._queued, []
            if not self._matcher.consume_tokens(queued):
                raise self._failure()
        return self._matcher

    def _failure(self) -> GenerationError:
        return GenerationError(f"the grammar engine failed: {_one_line(self._matcher.get_error())}")


def _one_line(message: str) -> str:
    return re.sub(r"\s+", " ", message.partition("<non-verbose>")[0]).strip()[:500]
