"""Computing the mask of a JSON state.

A mask is the union of the groups of tokens that a `Walk` finds, so schemas that allow the same
groups share it. Context-dependent tokens are tried one by one.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from ...caching import Cache
from ...masks import Mask
from ...vocabulary import Vocabulary, unions
from ..quotes.spans import QuoteState
from .costs import EndingCosts
from .endings import Endings
from .frames import NOVEL, Syntax
from .quotes import quote_tokens
from .states import Between, InScalar, JsonState, between, walk
from .trie import root
from .walks import Found, Walk, shared_walks

_Costs = list[tuple[Mask | int, float]]
"""Each group of tokens or single token, with the number of tokens that the ending after it takes.
"""


class Masks:
    """Computes and caches the masks of one JSON format."""

    def __init__(
        self,
        syntax: Syntax,
        endings: Endings,
        costs: EndingCosts,
        vocabulary: Vocabulary,
        *,
        is_private: bool,
    ):
        """Prepare the walks of the vocabulary's trie and the caches of one format.

        With `is_private`, the walks are shared with no other format, as they refer to a source
        text.
        """
        known = Cache[Hashable, Any](800) if is_private else shared_walks(vocabulary, syntax)
        self._syntax, self._endings, self._vocabulary = syntax, endings, vocabulary
        self._walk = Walk(syntax, endings, vocabulary, known, thorough=False)
        self._thorough_walk = Walk(syntax, endings, vocabulary, known, thorough=True)
        self._ending_costs = costs
        self._root = vocabulary.table(root)
        self._unions = vocabulary.table(unions)
        self._tight: dict[JsonState, Mask] = {}
        self._known_costs: Cache[JsonState, tuple[_Costs, float]] = Cache(4000)

    def after(self, state: JsonState, data: bytes) -> JsonState | None:
        """Return the state after `data`, or None if that is illegal or leaves no way to end."""
        moved = walk(state, data)
        is_dead = moved is None or (moved.frame.is_risky and not self._endings.is_live(moved))
        return None if is_dead else moved

    def mask(self, state: JsonState) -> Mask:
        """Return the tokens that may follow `state`."""
        if type(state) is InScalar and state.is_in_quote:
            return self._quote_mask(state)
        if type(state) is not Between:
            return self._union(state, self._walk(state))
        tight = between(state.frame, state.mode) if state.gap else state
        if tight not in self._tight:
            self._tight[tight] = self._union(tight, self._walk(tight))
        return self._within_gap(state, self._tight[tight])

    def fitting(self, state: JsonState, room: int) -> Mask | None:
        """Return the tokens after which an ending takes at most `room` tokens, or
        None if all qualify.
        """
        if state.frame.item is not None and self._ending_costs.is_out_of_room(state, room):
            return self._unions[(), ()]
        tight = between(state.frame, state.mode) if type(state) is Between else state
        costs, worst = self._known_costs.fetch(tight, lambda: self._costs(tight))
        if worst <= room:
            return None
        fitting = tuple([part for part, cost in costs if cost <= room])
        refused = tuple([part for part, cost in costs if cost > room and type(part) is int])
        return self._within_gap(state, self._unions[fitting, refused])

    def _quote_mask(self, state: InScalar) -> Mask:
        """Return the tokens that may come next inside a string that is copied from the source.

        This is a shortcut past the general walk of the trie, whose cache would not help, as almost
        every state in a quote is new.
        """
        shape, quote = state.described[0]
        assert type(quote) is QuoteState
        tokens = quote_tokens(self._root.scalars(b""), quote, False)
        closers: list[int] = []
        for _, branch in tokens.closing:
            memo, key = state.frame.memo, (branch, id(shape))
            if key not in memo:
                closed = state.closed_as(NOVEL, [shape])
                memo[key] = self._union(state, self._walk.past(closed, branch)).allowed().tolist()
            closers += memo[key]
        return tokens.with_others(closers)

    def _union(self, state: JsonState, found: Found) -> Mask:
        """Join the groups of tokens that a walk of the trie has `found` into one mask.

        Each context-dependent token is tried in `state`, and is allowed only if it is legal there.
        """
        if tuple not in map(type, found):
            return self._unions[tuple(found), ()]
        allowed, refused = [part for part in found if not isinstance(part, tuple)], list[int]()
        for token in dict.fromkeys(i for part in found if isinstance(part, tuple) for i in part):
            is_legal = self.after(state, self._vocabulary.tokens[token]) is not None
            (allowed if is_legal else refused).append(token)
        return self._unions[tuple(allowed), tuple(refused)]

    def _costs(self, state: JsonState) -> tuple[_Costs, float]:
        """Return each group of tokens that may follow `state`, with the number of tokens that the
        ending takes after it, and also the highest such number.

        One token is tried for each group. Context-dependent tokens are listed singly.
        """
        found, tokens = self._thorough_walk(state), self._vocabulary.tokens
        apart = {part for part in found if isinstance(part, int)}
        apart.update(*(part for part in found if isinstance(part, tuple)))
        groups = (self._within_gap(state, part) for part in found if isinstance(part, Mask))
        samples: dict[Mask | int, int | None] = {it: it.first(besides=apart) for it in groups}
        costs: _Costs = []
        worst = 0.0
        for part, token in (samples | {token: token for token in sorted(apart)}).items():
            if token is not None:
                moved = self.after(state, tokens[token])
                costs.append((part, self._ending_costs.of(moved) if moved else math.inf))
                worst = max(worst, costs[-1][1] if moved else 0)
        return costs, worst

    def _within_gap(self, state: JsonState, mask: Mask) -> Mask:
        """Remove from `mask` the tokens that start with more whitespace than `state`
        still allows.
        """
        if type(state) is not Between or (state.frame.parent and not state.gap):
            return mask
        width = (self._syntax.max_whitespace or 0) - state.gap if state.frame.parent else 0
        return self._unions[(mask,), self._root.wider(width)]
