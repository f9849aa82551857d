"""Sorting tokens by where they take a string or a number. The results serve every schema."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property, reduce
from operator import or_

from ...masks import Mask
from ..patterns.numerals import Numeral
from ..schema.strings import Progress
from .states import admits, is_free
from .texts import Rows
from .trie import Scalars

_CLOSES = "closes"


class Sorted:
    """What the tokens of `scalars` do in a scalar that has come this far in each of its shapes."""

    def __init__(self, scalars: Scalars, shapes: tuple[Progress | Numeral, ...], apart: bool):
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

    @cached_property
    def alike(self) -> list[Mask]:
        """`inner`, split by where its tokens lead."""
        parts, inner = [-1], 0
        for progress in self._shapes:
            outcomes = _outcomes(self._scalars, progress)
            outcomes.pop(_CLOSES, 0)
            staying = reduce(or_, outcomes.values(), 0)
            split = (part & rows for part in parts for rows in (*outcomes.values(), ~staying))
            parts, inner = list(filter(None, split)), inner | staying
        return [self._scalars.mask(part) for part in parts if part & inner]


def sort(scalars: Scalars, shapes: tuple[Progress | Numeral, ...], apart: bool) -> Sorted:
    key = apart, *[_within_reach(progress, scalars.longest) for progress in shapes]
    found: Sorted = scalars.memo.get(key) or scalars.memo.put(key, Sorted(scalars, shapes, apart))
    return found


def _within_reach(progress: Progress | Numeral, longest: int) -> Hashable:
    """`progress` without the lengths that no token could tell from greater ones."""
    if isinstance(progress, Numeral) or not (progress.least or progress.most < math.inf):
        return progress
    completer, state, least, most = progress
    if progress.is_free:
        return min(least, longest + 1), min(most, longest + 1)
    is_far = (
        not least
        and state.term.plain
        and most > longest + 1 + completer.automaton.plain_longest_ending
    )
    return Progress(completer, state, 0, math.inf) if is_far else progress


def _outcomes(scalars: Scalars, progress: Progress | Numeral) -> dict[Hashable, Rows]:
    """The legal tokens: those that close the scalar, and the others by what an ending hangs on."""
    borders = progress.completer.automaton.borders if isinstance(progress, Progress) else ()
    stops = scalars.memo.fetch(("stops", borders), lambda: scalars.stops(borders))
    outcomes: dict[Hashable, Rows] = defaultdict(int)
    for moved, reached in _run(scalars, progress):
        place = moved[1:3] if isinstance(moved, Progress) else moved
        for (_, pending, rest, needless), stopping in stops:
            if not (rows := reached & stopping) or (needless and not is_free(progress)):
                continue
            if rest is None and (not pending or admits(moved, pending)):
                outcomes[place, pending] |= rows
            elif rest is not None and moved.is_whole:
                outcomes[_CLOSES] |= rows
    return outcomes


def _run(
    scalars: Scalars, progress: Progress | Numeral
) -> Iterator[tuple[Progress | Numeral, Rows]]:
    if isinstance(progress, Numeral):
        run = scalars.texts.run(progress, Numeral.moves, 0, math.inf)
        yield from ((numeral, rows) for (numeral, _), rows in run.items())
        return
    completer, first, least, most = progress
    for place, rows in scalars.texts.run(first, completer.automaton.moves, least, most).items():
        if (moved := progress.at(*place)) is not None:
            yield moved, rows
