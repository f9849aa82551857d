"""Sorting tokens by where they take a string or a number. The results serve every schema."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...caching import cached, charge
from ...masks import Ids, Mask
from ..patterns import terms
from ..patterns.automaton import Automaton, State
from ..patterns.numerals import Numeral
from ..patterns.terms import NOTHING, Kind, Term
from ..schema.strings import Progress
from .escapes import Stretch
from .states import admits, is_free
from .texts import Texts
from .trie import Scalars

_FEW_ROUNDS = 6


class _Groups(NamedTuple):
    """The tokens that a machine survives, in groups that act alike."""

    rows: Ids
    """Their indexes in the `Scalars`."""
    group_of: Ids
    groups: list[tuple[Any, int, Stretch]]
    """The state that each leads to, its characters, and how it stops."""

    def where(self, chosen: Iterable[bool]) -> Ids:
        """The rows of the groups that are `chosen`."""
        rows: Ids = self.rows[np.fromiter(chosen, np.bool_, len(self.groups)).take(self.group_of)]
        return rows


class Sorted:
    """What the tokens of `scalars` do in a scalar that has come this far in each of its shapes."""

    def __init__(self, scalars: Scalars, shapes: tuple[Progress | Numeral, ...], apart: bool):
        self._scalars, self._shapes = scalars, shapes
        self.inner: list[Mask] = []
        """The tokens that stay inside the scalar, for each shape."""
        rows = scalars.closers
        ways = np.zeros(len(rows), dtype=object if len(shapes) > 62 else np.int64)
        for at, progress in enumerate(shapes):
            run = _run(scalars, progress, exact=False)
            outcomes = [_outcome(progress, *group) for group in run.groups]
            self.inner.append(scalars.mask(run.where(map(_stays, outcomes))))
            ways[rows.searchsorted(run.where(it is True for it in outcomes))] += 1 << at
        ways[scalars.texts.lengths[rows] < apart] = 0
        self.closing = [
            (
                [at for at in range(len(shapes)) if way >> at & 1],
                scalars.branch(rows[ways == way]),
            )
            for way in set(ways.tolist()) - {0}
        ]
        """Those that end it, by the shapes that it then has. If `apart`, only after more text."""

    @cached_property
    def alike(self) -> list[Mask]:
        """`inner`, split by where its tokens lead."""
        parts = []
        for progress in self._shapes:
            run = _run(self._scalars, progress, exact=True)
            outcomes = [_outcome(progress, *group) for group in run.groups]
            ways = dict.fromkeys(filter(_stays, outcomes))
            parts.append(
                [self._scalars.mask(run.where(it == way for it in outcomes)) for way in ways]
            )
        if len(parts) == 1:
            return parts[0]
        labels = np.zeros(self._scalars.size, dtype=np.int64)
        for masks in parts:
            labels *= len(masks) + 1
            for at, mask in enumerate(masks, 1):
                labels[mask.allowed()] += at
        return [Mask.from_flags(labels == label) for label in np.unique(labels) if label]


def sort(scalars: Scalars, shapes: tuple[Progress | Numeral, ...], apart: bool) -> Sorted:
    key = apart, *[_within_reach(progress, scalars.longest) for progress in shapes]
    found: Sorted = scalars.memo.get(key) or scalars.memo.put(key, Sorted(scalars, shapes, apart))
    return found


def sort_roughly(scalars: Scalars, shapes: tuple[Progress | Numeral, ...], apart: bool) -> Sorted:
    """`sort`, of which `alike` may be wrong. That spares a pattern such as `(\\S+\\s+){0,49}` a
    new run at each word: if a few more rounds allow the same tokens as any number, so do 49.
    """
    match shapes:
        case [Progress(completer, state, 0, math.inf)] if state.term.plain:
            few, many = (_with_rounds(state.term, it) for it in (_FEW_ROUNDS, math.inf))
            if few is not state.term:
                lower, upper = (
                    sort(scalars, (Progress(completer, State(it), 0, math.inf),), apart)
                    for it in (few, many)
                )
                if (lower.inner, lower.closing) == (upper.inner, upper.closing):
                    return upper
    return sort(scalars, shapes, apart)


@cached()
def _with_rounds(term: Term, most: float) -> Term:
    """A plain `term`, in which each group that may repeat more than a few times does so `most`."""
    items = [_with_rounds(item, most) for item in term.items]
    match term.kind:
        case Kind.SEQUENCE:
            return terms.sequence(*items)
        case Kind.CHOICE:
            return terms.choice(items)
        case Kind.REPEAT:
            is_far = term.low <= _FEW_ROUNDS < term.high < math.inf and items[0].items
            return terms.repeat(items[0], term.low, most if is_far else term.high)
    return term


def _within_reach(progress: Progress | Numeral, longest: int) -> Hashable:
    """`progress` without the lengths that no token could tell from greater ones."""
    if isinstance(progress, Numeral) or not (progress.least or progress.most < np.inf):
        return progress
    completer, state, least, most = progress
    if progress.is_free:
        return min(least, longest + 1), min(most, longest + 1)
    is_far = (
        not least
        and state.term.plain
        and most > longest + 1 + completer.automaton.plain_longest_ending
    )
    return Progress(completer, state, 0, np.inf) if is_far else progress


def _outcome(progress: Progress | Numeral, state: Any, length: int, kind: Stretch) -> Hashable:
    """None if a group is illegal, True if it ends the scalar, and else what its ending hangs on."""
    if type(state) is frozenset:
        return state
    moved = progress.at(state, length) if isinstance(progress, Progress) else state
    if moved is None or (kind.needless and not is_free(progress)):
        return None
    if kind.rest is not None:
        return moved.is_whole or None
    if kind.pending and not admits(moved, kind.pending):
        return None
    return (moved[1:3] if isinstance(moved, Progress) else moved), kind.pending


def _stays(outcome: Hashable) -> bool:
    return outcome is not None and outcome is not True


def _run(scalars: Scalars, progress: Progress | Numeral, *, exact: bool) -> _Groups:
    texts = scalars.texts
    if isinstance(progress, Numeral):
        each = scalars.memo.fetch(None, lambda: _each_letter(texts))
        moves = texts.run(progress, Numeral.after, each, exact=exact)
        return _grouped(scalars, *moves, np.arange(len(scalars.kinds)), counted=False)
    automaton = progress.completer.automaton
    counted = bool(progress.least or progress.most < np.inf)
    exact |= counted

    def step(state: Any, letter: str) -> Any:
        target = automaton.step(state, letter)
        is_live = (
            target.term is not NOTHING if exact or target.term.plain else progress.at(target, 0)
        )
        return target if is_live else None

    def run() -> _Groups:
        columns, kinds = scalars.memo.fetch(automaton, lambda: _classes(scalars, automaton))
        moves = texts.run(progress.state, step, columns, exact=exact)
        charge(16 * len(moves[0]) if counted else 0)
        return _grouped(scalars, *moves, kinds, counted=counted)

    # Only a counted run is kept: each length that is left sorts the same groups in another way.
    groups: _Groups = scalars.memo.fetch((automaton, progress.state), run) if counted else run()
    return groups


def _each_letter(texts: Texts) -> Any:
    """The columns of a machine that tells all letters apart."""
    letters = list(map(chr, texts.alphabet.tolist()))
    return texts.columns(np.arange(len(letters)), letters)


def _classes(scalars: Scalars, automaton: Automaton) -> tuple[Any, Ids]:
    """The columns of the automaton, and for each kind of stop the first that acts like it."""
    ranges = (
        (first, at) for at, (it, _) in enumerate(automaton.classes) for first, _ in it.ranges()
    )
    firsts, classes = np.array(sorted(ranges)).T
    # A character that is begun acts like another that lies in the same range of the same class.
    starts, stops, likeness = scalars.begun
    where = firsts.searchsorted(starts, "right")
    is_split = firsts.searchsorted(stops) > where
    keys = np.where(is_split, -1 - np.arange(len(starts)), likeness * (len(firsts) + 1) + where)
    _, samples, sample_of = np.unique(keys, return_index=True, return_inverse=True)
    class_of = classes[firsts.searchsorted(scalars.texts.alphabet, "right") - 1]
    charge(class_of.nbytes)
    fillers = [filler for _, filler in automaton.classes]
    return scalars.texts.columns(class_of, fillers), samples[sample_of]


def _grouped(
    scalars: Scalars, rows: Ids, reached: Ids, states: list[Any], kinds: Ids, *, counted: bool
) -> _Groups:
    """`kinds` gives for each kind of stop the first that acts like it."""
    texts = scalars.texts
    keys = (reached * len(kinds) + kinds[texts.kinds[rows]]) * (scalars.longest + 1)
    keys = keys + texts.lengths[rows] if counted else keys
    ordered = np.sort(keys)
    distinct = ordered[np.diff(ordered, prepend=-1) > 0]
    group_of = distinct.searchsorted(keys)
    parts = np.unravel_index(distinct, (len(states), len(kinds), scalars.longest + 1))
    groups = [
        (states[state], length, scalars.kinds[kind])
        for state, kind, length in zip(*(part.tolist() for part in parts), strict=True)
    ]
    return _Groups(rows, group_of, groups)
