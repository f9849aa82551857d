"""Finding the tokens that continue a quote.

A quote allows few tokens, so they are looked up by the text that follows its occurrences. Where
that text goes on in many ways, all occurrences walk a trie of the tokens together, in NumPy.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from ...caching import cached_property
from ...masks import Ids, Mask
from ...vocabulary import Vocabulary
from ..patterns.characters import LAST
from ..quotes.spans import QuoteState
from .escapes import PLAIN
from .trie import ScalarTokens

_FEW = 160
"""Up to this many occurrences are quicker to look up one by one than to walk in NumPy."""
_SKIP_COST = 16
"""Skipping a run of equal occurrences takes about as long as looking up this many."""
_WINDOW = 10
"""Few tokens have this many characters."""
_NEVER_SPLIT = {"", *PLAIN}
_BASE = LAST + 1


class QuoteTokens:
    """The tokens that are legal inside a quote. It has the interface of `grouping.TokenGroups`."""

    def __init__(self, scalars: ScalarTokens, state: QuoteState, apart: bool):
        self._scalars, self._state = scalars, state
        continuations = _continuations(scalars, state)
        self._ids: list[int] | Ids
        self._ids, stems = (
            _walk_trie(scalars, state)
            if continuations is None
            else _look_up(scalars, continuations)
        )
        self.closing = [
            ((0,), scalars.closing[stem])
            for stem in stems
            if (moved := state.after(stem) if stem else not apart and state) and moved.is_whole
        ]
        """The tokens that end the quote. If `apart`, only those that first add text to it."""

    @cached_property
    def inner(self) -> Mask:
        """The tokens that stay inside the quote."""
        return Mask.allowing(self._scalars.size, self._ids)

    def with_others(self, others: list[int]) -> Mask:
        """Return a mask of the tokens that stay inside the quote, together with the ids in
        `others`.
        """
        if isinstance(self._ids, list):
            return Mask.allowing(self._scalars.size, self._ids + others)
        return self.inner.plus(others)

    def alike(self, vocabulary: Vocabulary) -> list[Mask]:
        """Split the tokens that stay inside the quote into groups whose endings take the same
        number of tokens.
        """
        groups: dict[Hashable, list[int]] = defaultdict(list)
        before_quote = vocabulary.table(_bytes_before_quote)
        for token, rest in (
            _endings(self._scalars, self._state) if len(self.inner) > _FEW // 8 else ()
        ):
            data = rest.encode()
            # Where no token joins a word to the closing quote, only the word's own count matters.
            is_apart = rest.isalnum() and data[-1] not in before_quote
            groups[vocabulary.count(data) if is_apart else rest].append(token)
        others = self.inner.minus(token for group in groups.values() for token in group)
        parts = [*groups.values(), *([token] for token in others.allowed().tolist())]
        return [Mask.allowing(self.inner.size, part) for part in parts]


def quote_tokens(scalars: ScalarTokens, state: QuoteState, apart: bool) -> QuoteTokens:
    """Return the tokens that may continue or end a quote at `state`.

    With `apart`, those that end it without adding text are left out. The result is cached at a
    quote's start, and where its text has many occurrences.
    """
    if state.length and state.stop - state.first <= _FEW:
        return QuoteTokens(scalars, state, apart)
    memo, key = state.spans.memo, (scalars, apart, state.first, state.stop, state.length)
    tokens: QuoteTokens = memo.get(key) or memo.setdefault(key, QuoteTokens(scalars, state, apart))
    return tokens


def _continuations(scalars: ScalarTokens, state: QuoteState) -> set[str] | None:
    """Return the different texts that follow the quote's occurrences in the source, each cut to
    about what one token could write.

    The result is None if there are too many to look up one by one.
    """
    spans, first, stop, length = state
    text, starts, longest = spans.source.text, spans.starts.data, spans.longest.data
    places: Iterable[tuple[int, int]] = zip(starts[first:stop], longest[first:stop], strict=True)
    if stop - first > _FEW:
        # A text that repeats itself has many occurrences, and yet goes on in few ways.
        places, at = [], first
        while at < stop:
            if len(places) * _SKIP_COST > _FEW or len(places) > 1 + 20 * (at - first) / (
                stop - first
            ):
                return None
            window = text[starts[at] + length : starts[at] + length + scalars.longest + 1]
            window = window[: (reach := scalars.reach(window)) + 1]
            alike = QuoteState(spans, at, stop if len(window) > reach else at + 1, length)
            alike = alike.narrowed(window)
            places.append((starts[at], alike.length + alike.most))
            at = alike.stop
    heads, found = scalars.table(_long_heads), set[str]()
    for start, most in places:
        window = text[start + length : start + min(length + _WINDOW, most)]
        if window in heads:
            window = text[start + length : start + min(length + scalars.longest + 1, most)]
        found.add(window)
    return found


def _long_heads(scalars: ScalarTokens) -> set[str]:
    """Return the first `_WINDOW` characters of each token's text that is at least so long.

    Only where the source matches one of them does a lookup have to read further ahead.
    """
    texts = (*scalars.inner, *scalars.closing, *scalars.unfinished)
    return {text[:_WINDOW] for text in texts if len(text) >= _WINDOW}


def _look_up(scalars: ScalarTokens, continuations: set[str]) -> tuple[list[int], set[str]]:
    """Find the tokens that write a prefix of one of the `continuations` of a quote.

    Return the ids of those that stay inside the string, and the prefixes that some token writes
    just before a closing quote.
    """
    stems = {"", *chain.from_iterable(map(accumulate, continuations))}
    ids = [token for tokens in filter(None, map(scalars.inner.get, stems)) for token in tokens]
    for stem in stems & scalars.unfinished:
        after = {text[len(stem) : len(stem) + 1] for text in continuations if text.startswith(stem)}
        for character in after - _NEVER_SPLIT:
            ids += scalars.beginning(stem, character)
    return ids, scalars.closing.keys() & stems


class _Trie:
    """The texts of some tokens as a trie in arrays. Node 0 is the root."""

    def __init__(self, scalars: ScalarTokens):
        texts = sorted({*scalars.inner, *scalars.closing, *scalars.unfinished}, key=len)[::-1]
        lengths = np.array(list(map(len, texts)), dtype=np.intp)
        codes = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
        offsets, nodes = lengths.cumsum() - lengths, np.zeros(len(texts), dtype=np.intp)
        self.levels: list[tuple[Ids, int]] = []
        """For each depth, the sorted keys of its edges, and the node that the first leads to."""
        count = 1
        for depth in range(lengths.max(initial=0)):
            longer = int(np.count_nonzero(lengths > depth))
            keys = nodes[:longer] * _BASE + codes[offsets[:longer] + depth]
            edges, inverse = np.unique(keys, return_inverse=True)
            nodes[:longer] = count + inverse
            self.levels.append((edges, count))
            count += len(edges)
        self.token = np.full(count, -1, dtype=np.intp)
        """One inner token whose text ends at each node, or -1."""
        self.token[nodes] = [scalars.inner.get(text, (-1,))[0] for text in texts]
        self.special = {
            node: text
            for node, text in zip(nodes.tolist(), texts, strict=True)
            if text in scalars.closing or text in scalars.unfinished or len(scalars.inner[text]) > 1
        }
        """The text of each node at which more happens than that one inner token ends."""
        self.is_special = np.zeros(count, dtype=np.bool_)
        self.is_special[list(self.special)] = True


class _Visits(NamedTuple):
    """Each node of the trie that an occurrence passes, with that occurrence and the depth."""

    nodes: Ids
    occurrences: Ids
    depths: Ids


def _visit(trie: _Trie, state: QuoteState) -> _Visits:
    """Walk the trie of tokens along the source text after each occurrence of the quote, and return
    every node that is reached within the quote's legal length.
    """
    spans, first, stop, length = state
    occurrences, codes = np.arange(first, stop), spans.source.codes
    nodes = np.zeros(stop - first, dtype=np.intp)
    visits = [(nodes, occurrences)]
    for size, (edges, first_node) in enumerate(trie.levels, length):
        keys = nodes * _BASE + codes.take(spans.starts[occurrences] + size, mode="clip")
        at = edges.searchsorted(keys)
        goes_on = edges.take(at, mode="clip") == keys
        nodes, occurrences = at[goes_on] + first_node, occurrences[goes_on]
        if not len(nodes):
            break
        visits.append((nodes, occurrences))
    depths = np.repeat(np.arange(len(visits)), [len(nodes) for nodes, _ in visits])
    nodes, occurrences = map(np.concatenate, zip(*visits, strict=True))
    is_legal = depths + length <= spans.longest[occurrences]
    return _Visits(nodes[is_legal], occurrences[is_legal], depths[is_legal])


def _walk_trie(scalars: ScalarTokens, state: QuoteState) -> tuple[Ids, set[str]]:
    """Find the tokens that continue a quote, by following all its occurrences at once in NumPy.

    Return the ids of those that stay inside the string, and the continuations that some token
    writes just before a closing quote.
    """
    trie, spans = scalars.table(_Trie), state.spans
    nodes, occurrences, depths = _visit(trie, state)
    tokens, is_special = trie.token[nodes], trie.is_special[nodes]
    occurrences, sizes = occurrences[is_special], depths[is_special] + state.length
    following = spans.source.codes.take(spans.starts[occurrences] + sizes, mode="clip")
    following[spans.longest[occurrences] <= sizes] = _BASE  # No character may follow.
    pairs = nodes[is_special] * (_BASE + 1) + following
    ids, stems = list[int](), set[str]()
    # The occurrences are sorted, so equal pairs are mostly neighbours.
    for pair in set(pairs[np.diff(pairs, prepend=-1) != 0].tolist()):
        node, code = divmod(pair, _BASE + 1)
        ids += scalars.inner.get(stem := trie.special[node], ())
        if stem in scalars.closing:
            stems.add(stem)
        if code < _BASE and stem in scalars.unfinished:
            ids += scalars.beginning(stem, chr(code))
    return np.append(tokens[tokens >= 0], np.array(ids, dtype=np.intp)), stems


def _endings(scalars: ScalarTokens, state: QuoteState) -> Iterator[tuple[int, str]]:
    """Yield tokens that add whole characters to a quote, each with the shortest source text that
    then brings the quote to a legal end.
    """
    trie, spans = scalars.table(_Trie), state.spans
    nodes, occurrences, depths = _visit(trie, state)
    starts = spans.starts[occurrences]
    positions = starts + state.length + depths
    ends = spans.source.next_end[np.maximum(positions, starts + spans.min_length)]
    order = np.lexsort((ends - positions, nodes))
    best = order[(np.diff(nodes[order], prepend=-1) != 0) & (trie.token[nodes[order]] >= 0)]
    found = (column[best].tolist() for column in (trie.token[nodes], positions, ends))
    for token, position, end in zip(*found, strict=True):
        yield token, spans.source.text[position:end]


def _bytes_before_quote(vocabulary: Vocabulary) -> frozenset[int]:
    """Return the bytes that stand just before a double quote in some token."""
    pieces = (
        piece for data in vocabulary.tokens if b'"' in data for piece in data.split(b'"')[:-1]
    )
    return frozenset(piece[-1] for piece in pieces if piece)
