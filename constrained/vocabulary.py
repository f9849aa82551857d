"""A model's tokens as bytes, and the look-ups that the engine makes in them."""

from __future__ import annotations

import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from .caching import Cache, cached_property
from .errors import OptionError
from .masks import Unions

T = TypeVar("T")
_BUCKET = 3
_COUNTED = 256


class Vocabulary:
    """The bytes of each token id of a model.

    A `Processor` needs one. Build it once for a model and keep it, since the tables that masks are
    made from are built on first use and live in it. A runtime's module has a `vocabulary_of`
    that builds one from its tokenizer.

    Args:
        tokens: The bytes that each id adds to the text. Use `b""` for an id that is not in use.
        eos_ids: The ids that end a generation.
        special_ids: The control tokens. They may spell a marker, but never part of an answer.
            The end tokens are always among them.

    Raises:
        OptionError: A token is not bytes, there is no end token, or an id is out of range.

    Examples:
        >>> vocabulary = Vocabulary([b"<eos>", b"a", b"b", b"ab"], eos_ids=[0])
        >>> vocabulary.spell(b"aab")
        [1, 3]
    """

    def __init__(
        self, tokens: Sequence[bytes], eos_ids: Iterable[int], special_ids: Iterable[int] = ()
    ):
        self.tokens = tuple(tokens)
        try:
            self.eos_ids = frozenset(map(int, eos_ids))
            self.special_ids = frozenset(map(int, special_ids)) | self.eos_ids
        except (TypeError, ValueError) as error:
            raise OptionError("eos_ids and special_ids must be lists of token ids") from error
        if not all(isinstance(token, bytes) for token in self.tokens):
            raise OptionError("tokens must be bytes, one for each id; use b'' for an unused id")
        if not self.eos_ids:
            raise OptionError("eos_ids is empty, so no reply could ever end")
        for token in self.special_ids:
            if not 0 <= token < len(self.tokens):
                raise OptionError(f"id {token} is outside the vocabulary of {len(self)} tokens")
        self._tables: dict[Callable[[Vocabulary], Any], Any] = {}
        self._containing: Cache[bytes, list[int]] = Cache()
        self._counts: Cache[bytes, float] = Cache(200)
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self.tokens)

    def __deepcopy__(self, memo: object) -> Vocabulary:
        return self

    def decode(self, ids: Iterable[int]) -> bytes:
        """Return the bytes of `ids`.

        An id outside the vocabulary, such as an image's, adds none.
        """
        tokens = self.tokens
        return b"".join([tokens[token] for token in ids if 0 <= token < len(tokens)])

    def table(self, build: Callable[[Vocabulary], T]) -> T:
        """Return `build(self)`, which is computed once and kept as long as the vocabulary."""
        if build not in self._tables:
            with self._lock:
                if build not in self._tables:
                    self._tables[build] = build(self)
        table: T = self._tables[build]
        return table

    def ids_of(self, data: bytes) -> tuple[int, ...]:
        """Return the ids whose bytes are exactly `data`. End tokens are never among them."""
        return self._ids.get(data, ())

    def starting_with(self, prefix: bytes, enough: float = math.inf) -> list[int]:
        """Return the ids whose bytes begin with `prefix`. The search stops once it has `enough`."""
        spellings = self._sorted.get(prefix[:_BUCKET], ())
        found: list[int] = []
        for at in range(bisect_left(spellings, prefix), len(spellings)):
            if len(found) >= enough or not spellings[at].startswith(prefix):
                break
            found += self._ids[spellings[at]]
        return found

    def prefixes_of(self, data: bytes) -> list[int]:
        """Return the ids whose bytes are a prefix of `data`, shortest first."""
        found: list[int] = []
        for end in range(1, min(len(data), self.longest) + 1):
            found += self._ids.get(data[:end], ())
            if end % 12 == 0 and not self.starting_with(data[:end], 1):
                break
        return found

    def spell(self, data: bytes, *, special: bool = False) -> list[int] | None:
        """Return the fewest tokens that write `data`, or None if none do.

        Control tokens are used only if `special`.
        """
        # best[i] is the token count and first token for data[i:].
        best: list[tuple[int, int] | None] = [None] * len(data) + [(0, -1)]
        for start in reversed(range(len(data))):
            for token in reversed(self.prefixes_of(data[start : start + self.longest])):
                rest, known = best[start + len(self.tokens[token])], best[start]
                if rest is None or (not special and token in self.special_ids):
                    continue
                if known is None or rest[0] + 1 < known[0] or self._outranks(token, known[1]):
                    best[start] = (rest[0] + 1, token)
        ids, at = [], 0
        while at < len(data):
            if (step := best[at]) is None:
                return None
            ids.append(step[1])
            at += len(self.tokens[step[1]])
        return ids

    def containing(self, data: bytes) -> list[int]:
        """Return the ids whose bytes contain `data`."""
        tokens = enumerate(self.tokens)
        return self._containing.fetch(data, lambda: [i for i, each in tokens if data in each])

    def count(self, data: bytes) -> float:
        """Return the number of tokens that `spell(data)` takes, or an upper bound if
        `data` is long.

        Texts that end alike share the work, as the endings of an answer do.
        """
        if len(data) > _COUNTED:
            stops = range(len(data), 0, -_COUNTED)
            return sum(self.count(data[max(stop - _COUNTED, 0) : stop]) for stop in stops)
        if (count := self._counts.get(data)) is None:
            counts = [0.0] * (len(data) + 1)
            for at in reversed(range(len(data))):
                if (count := self._counts.get(rest := data[at:])) is None:
                    firsts = (i for i in self.prefixes_of(rest) if i not in self.special_ids)
                    rests = (counts[at + len(self.tokens[token])] for token in firsts)
                    count = self._counts.put(rest, 1 + min(rests, default=math.inf))
                counts[at] = count
            count = counts[0]
        return count

    @cached_property
    def longest(self) -> int:
        """The length of the longest token, in bytes."""
        return max(map(len, self.tokens))

    @cached_property
    def spells_every_byte(self) -> bool:
        """Whether each printable ASCII byte is a token, so that a text takes no more
        tokens than bytes.
        """
        singles = (self.ids_of(bytes([byte])) for byte in range(32, 127))
        return all(set(ids) - self.special_ids for ids in singles)

    def _outranks(self, token: int, other: int) -> bool:
        """Tell whether `token` is a control token with the same bytes as `other`, and
        so is preferred.
        """
        # Of two ids with the same bytes, the later is the real piece and not a byte fallback,
        # and was seen first. Only a control token, which is how a model writes a marker, beats it.
        return self.tokens[token] == self.tokens[other] and token in self.special_ids

    @cached_property
    def _ids(self) -> dict[bytes, tuple[int, ...]]:
        """The ids of each spelling, without the end tokens."""
        # Tuples, as the garbage collector would walk so many lists at each full pass.
        ids: dict[bytes, tuple[int, ...]] = {}
        for token, data in enumerate(self.tokens):
            if data and token not in self.eos_ids:
                ids[data] = (*ids.get(data, ()), token)
        return ids

    @cached_property
    def _sorted(self) -> dict[bytes, tuple[bytes, ...]]:
        """The sorted spellings, in buckets by their first bytes, since one long list
        is slow to search.
        """
        buckets: dict[bytes, list[bytes]] = {}
        for data in sorted(self._ids):
            for size in range(min(len(data), _BUCKET) + 1):
                buckets.setdefault(data[:size], []).append(data)
        return {start: tuple(spellings) for start, spellings in buckets.items()}


def unions(vocabulary: Vocabulary) -> Unions:
    """Make a vocabulary's cache of unions of masks. Get it with `vocabulary.table(unions)`."""
    return Unions(len(vocabulary))


def marked_spelling(vocabulary: Vocabulary, text: bytes) -> list[int]:
    """Return the fewest tokens that write `text`, control tokens included, or none if
    it has no spelling.
    """
    known = vocabulary.table(_marked_spellings)
    return known.fetch(text, lambda: vocabulary.spell(text, special=True) or [])


def _marked_spellings(vocabulary: Vocabulary) -> Cache[bytes, list[int]]:
    """Make a vocabulary's cache for `marked_spelling`."""
    return Cache()
