"""Sorting tokens by where they take a string or a number. The results serve every schema."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import reduce
from operator import or_

from ...masks import Mask
from ...vocabulary import Vocabulary
from ..patterns.numerals import Numeral
from ..quotes.spans import QuoteState
from ..schema.strings import Progress
from ..string_state import StringState
from .quotes import QuoteTokens, quote_tokens
from .states import admits, is_free
from .texts import Rows
from .trie import Scalars

_CLOSES = "closes"


class Sorted:
    """What the tokens of `scalars` do in a scalar that has come this far in each of its shapes."""

    def __init__(self, scalars: Scalars, shapes: tuple[StringState | Numeral, ...], apart: bool):
        self._scalars, self._shapes = scalars, shapes
        inner, ways = 0, {tuple[int, ...](): ~scalars.texts.empty if apart else -1}
        for at, progress in enumerate(shapes):
            outcomes = _outcomes(scalars, progress)
            closers = outcomes.pop(_CLOSES, 0)
            inner = reduce(or_, outcomes.values(), inner)
            halves = (((at,), closers), ((), ~closers))
            split = ((way + more, ways[way] & half) for way in ways for more, half in halves)
            ways = {way: rows for way, rows in split if rows}
        self.inner = scalars.mask(inner)
        """The tokens that stay inside the scalar."""
        self.closing = [(way, scalars.branch(rows)) for way, rows in ways.items() if way]
        """Those that end it, by the shapes that it then has. If `apart`, only after more text."""
        self._alike: list[Mask] | None = None

    def alike(self, vocabulary: Vocabulary) -> list[Mask]:
        """Split `inner` into groups whose tokens leave the same ending."""
        if self._alike is None:
            self._alike = self._split(vocabulary)
        return self._alike

    def _split(self, vocabulary: Vocabulary) -> list[Mask]:
        parts, inner = [-1], 0
        for progress in self._shapes:
            outcomes = _outcomes(self._scalars, progress)
            outcomes.pop(_CLOSES, 0)
            if isinstance(progress, QuoteState):
                groups = quote_tokens(self._scalars, progress, False).alike(vocabulary)
                outcomes = {group: self._scalars.rows(group) for group in groups}
            staying = reduce(or_, outcomes.values(), 0)
            split = (part & rows for part in parts for rows in (*outcomes.values(), ~staying))
            parts, inner = list(filter(None, split)), inner | staying
        return [self._scalars.mask(part) for part in parts if part & inner]


def sort(
    scalars: Scalars, shapes: tuple[StringState | Numeral, ...], apart: bool
) -> Sorted | QuoteTokens:
    """Sort the tokens for a scalar that has come this far in each of its `shapes`."""
    if len(shapes) == 1 and isinstance(shapes[0], QuoteState):
        return quote_tokens(scalars, shapes[0], apart)
    key = apart, *[it.signature(scalars.longest) if type(it) is Progress else it for it in shapes]
    found: Sorted | None = scalars.memo.get(key)
    if found is None:
        found = Sorted(scalars, shapes, apart)
        if QuoteState not in map(type, shapes):  # A source text stays out of shared caches.
            scalars.memo.put(key, found)
    return found


def _outcomes(scalars: Scalars, progress: StringState | Numeral) -> dict[Hashable, Rows]:
    """Group the legal tokens: those that close the scalar, and the others by their endings."""
    reached: Iterable[tuple[Progress | Numeral, Hashable, Rows]]
    if isinstance(progress, Progress):
        borders, reached = progress.borders, progress.follow(scalars.texts.run)
    elif isinstance(progress, Numeral):
        run = scalars.texts.run(progress, Numeral.moves, 0, math.inf)
        borders, reached = (), ((numeral, numeral, rows) for (numeral, _), rows in run.items())
    else:
        assert isinstance(progress, QuoteState)
        tokens = quote_tokens(scalars, progress, False)
        closers = (token for _, branch in tokens.closing for _, token in branch.entries)
        closing = Mask.allowing(scalars.size, closers)
        return {_CLOSES: scalars.rows(closing), progress: scalars.rows(tokens.inner)}
    stops = scalars.memo.fetch(("stops", borders), lambda: scalars.stops(borders))
    outcomes: dict[Hashable, Rows] = defaultdict(int)
    for moved, place, arrived in reached:
        for (_, pending, rest, needless), stopping in stops:
            if not (rows := arrived & stopping) or (needless and not is_free(progress)):
                continue
            if rest is None and (not pending or admits(moved, pending)):
                outcomes[place, pending] |= rows
            elif rest is not None and moved.is_whole:
                outcomes[_CLOSES] |= rows
    return outcomes
