"""Sorting tokens by where they take a string or a number. The results serve every schema."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...caching import charge
from ...masks import Ids, Mask
from ..patterns.automaton import DEAD, Automaton
from ..patterns.numerals import Numeral
from ..schema.strings import Progress
from .escapes import Stretch, span, typical
from .states import admits, is_free
from .trie import Branch, Scalars

_UNKNOWN = -1


class _Run(NamedTuple):
    """The tokens that a machine survives, in groups that act alike."""

    rows: Ids
    """Their indexes in the `Scalars`."""
    group_of: Ids
    groups: list[tuple[Any, int, Stretch]]
    """The state that each leads to, its characters, and how it stops."""


class Sorted:
    """What the tokens of `scalars` do in a scalar that has come this far in each of its shapes."""

    def __init__(self, scalars: Scalars, shapes: tuple[Progress | Numeral, ...], apart: bool):
        self._scalars = scalars
        runs = [_run(scalars, progress) for progress in shapes]
        outcomes = [
            [_outcome(progress, *group) for group in run.groups]
            for progress, run in zip(shapes, runs, strict=True)
        ]
        rows, group_of = runs[0][:2]
        combined = [(outcome,) for outcome in outcomes[0]]
        if len(runs) > 1:
            columns = np.full((len(runs), len(scalars.ids)), -1)
            for column, run in zip(columns, runs, strict=True):
                column[run.rows] = run.group_of
            rows = np.flatnonzero(columns.max(axis=0) >= 0)
            sizes = [len(run.groups) + 1 for run in runs]
            keys = np.ravel_multi_index(tuple(columns[:, rows] + 1), sizes)
            _, firsts, group_of = np.unique(keys, return_index=True, return_inverse=True)
            combined = [
                tuple([*each, None][at] for each, at in zip(outcomes, groups, strict=True))
                for groups in columns[:, rows[firsts]].T.tolist()
            ]
        self._rows, self._group_of, self._combined = rows, group_of, combined
        self.inner = Mask.shared(scalars.size, self._ids(lambda outcome: any(map(_stays, outcome))))
        """The tokens that stay inside the scalar."""
        self.closing: list[tuple[tuple[bool, ...], Branch]] = []
        """Those that end it, by the shapes that it then has. If `apart`, only after more text."""
        for way in dict.fromkeys(map(_way, combined)):
            if any(way):
                ids = self._ids(lambda outcome, way=way: _way(outcome) == way, longer=apart)
                self.closing += [(way, scalars.branch(ids))] if len(ids) else []

    @cached_property
    def alike(self) -> list[Mask]:
        """`inner`, split by where its tokens lead."""
        ways = (outcome for outcome in dict.fromkeys(self._combined) if any(map(_stays, outcome)))
        return [Mask.shared(self._scalars.size, self._ids(way.__eq__)) for way in ways]

    def _ids(self, test: Callable[..., bool], *, longer: bool = False) -> Ids:
        chosen = np.array([test(outcome) for outcome in self._combined], dtype=np.bool_)
        rows = self._rows[chosen[self._group_of]]
        ids: Ids = self._scalars.ids[rows[self._scalars.lengths[rows] > 0] if longer else rows]
        return ids


def sort(scalars: Scalars, shapes: tuple[Progress | Numeral, ...], *, apart: bool) -> Sorted:
    key = apart, *[_within_reach(progress, scalars.longest) for progress in shapes]
    found: Sorted = scalars.memo.get(key) or scalars.memo.put(key, Sorted(scalars, shapes, apart))
    return found


def _within_reach(progress: Progress | Numeral, longest: int) -> Hashable:
    """`progress` without the lengths that no token could tell from greater ones."""
    if type(progress) is Numeral or not (progress.least or progress.most < np.inf):
        return progress
    endings, state, least, most = progress
    if progress.is_free:
        return min(least, longest + 1), min(most, longest + 1)
    is_far = not least and state.term.plain and most > longest + 1 + endings.automaton.plain_reach
    return Progress(endings, state, 0, np.inf) if is_far else progress


def _outcome(progress: Progress | Numeral, state: Any, length: int, kind: Stretch) -> Hashable:
    """None if a group is illegal, True if it ends the scalar, and else what its ending hangs on."""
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


def _way(outcome: tuple[Hashable, ...]) -> tuple[bool, ...]:
    return tuple([each is True for each in outcome])


def _run(scalars: Scalars, progress: Progress | Numeral) -> _Run:
    if isinstance(progress, Numeral):
        letters = list(map(chr, scalars.alphabet.tolist()))
        moves = _moves(scalars, progress, Numeral.after, np.arange(len(letters)), letters)
        return _grouped(scalars, *moves, np.arange(len(scalars.kinds)), counted=False)
    automaton, counted = progress.endings.automaton, bool(progress.least or progress.most < np.inf)

    def step(state: Any, letter: str) -> Any:
        target = automaton.step(state, letter)
        return None if target == DEAD else target

    def run() -> _Run:
        class_of, kinds = scalars.memo.fetch(automaton, lambda: _classes(scalars, automaton))
        if progress.is_free:
            every = np.arange(len(scalars.ids))
            moves = every, np.zeros_like(every), [progress.state]
        else:
            fillers = [filler for _, filler in automaton.classes]
            moves = _moves(scalars, progress.state, step, class_of, fillers)
        return _grouped(scalars, *moves, kinds, counted=counted)

    found: _Run = scalars.memo.fetch((automaton, progress.state, counted), run)
    return found


def _classes(scalars: Scalars, automaton: Automaton) -> tuple[Ids, Ids]:
    """The class of each letter, and for each kind of stop the first that acts like it."""
    edges = [
        (first, at) for at, (it, _) in enumerate(automaton.classes) for first, _ in it.ranges()
    ]
    firsts, classes = np.array(sorted(edges)).T
    bounds, alike = firsts.tolist(), dict[Hashable, int]()

    def likeness(kind: Stretch) -> Hashable:
        if not kind.pending:
            return kind
        first, *_, stop = span(kind.pending).bounds
        is_split = any(first < bound < stop for bound in bounds)
        where = kind.pending if is_split else sum(bound <= first for bound in bounds)
        return where, typical(kind.pending), kind.needless

    kinds = [alike.setdefault(likeness(kind), at) for at, kind in enumerate(scalars.kinds)]
    return classes[firsts.searchsorted(scalars.alphabet, "right") - 1], np.array(kinds, np.intp)


def _moves(
    scalars: Scalars, first: Any, step: Callable[[Any, str], Any], class_of: Ids, letters: list[str]
) -> tuple[Ids, Ids, list[Any]]:
    """The rows that survive, the number of the state that each reaches, and those states.

    All tokens advance a character at a time, through a table that is filled on demand.
    """
    width = max(len(letters), 1)
    states, numbers = [first], {first: 0, None: -2}
    table = np.full(width, _UNKNOWN)
    empty = len(scalars.ids) - int(scalars.first_counts.sum())
    rows, reached = [np.arange(empty)], [np.zeros(empty, dtype=np.intp)]

    def advanced(cells: Ids) -> Ids:
        nonlocal table
        targets: Ids = table[cells]
        if (unknown := cells[targets == _UNKNOWN]).size:
            for cell in np.flatnonzero(np.bincount(unknown)).tolist():
                target = step(states[cell // width], letters[cell % width])
                table[cell] = numbers.setdefault(target, len(states))
                states.extend([target] * (numbers[target] == len(states)))
            table = np.concatenate([table, np.full(len(states) * width - len(table), _UNKNOWN)])
            targets = table[cells]
        return targets

    # The texts are sorted, so the first character rules out whole stretches of them.
    now = np.repeat(advanced(class_of[scalars.first_letters]), scalars.first_counts)
    active = np.flatnonzero(now >= 0)
    now, active = now[active], active + empty
    for at in range(1, scalars.longest + 1):
        is_over = scalars.lengths[active] == at
        rows.append(active[is_over])
        reached.append(now[is_over])
        if not (active := active[~is_over]).size:
            break
        letters_at = scalars.letters[scalars.starts[active] + at]
        now = advanced(now[~is_over] * width + class_of[letters_at])
        active, now = active[now >= 0], now[now >= 0]
    return np.concatenate(rows), np.concatenate(reached), states


def _grouped(
    scalars: Scalars, rows: Ids, reached: Ids, states: list[Any], kinds: Ids, *, counted: bool
) -> _Run:
    distinct, kind_of = np.unique(kinds, return_inverse=True)
    sizes = len(states), max(len(distinct), 1), scalars.longest + 1 if counted else 1
    keys = (reached * sizes[1] + kind_of[scalars.kind_of[rows]]) * sizes[2]
    keys += scalars.lengths[rows] if counted else 0
    occurs = np.bincount(keys) > 0
    parts = (part.tolist() for part in np.unravel_index(np.flatnonzero(occurs), sizes))
    groups = [
        (states[state], length, scalars.kinds[distinct[kind]])
        for state, kind, length in zip(*parts, strict=True)
    ]
    charge(8 * len(rows))
    return _Run(rows.astype(np.int32), (np.cumsum(occurs, dtype=np.int32) - 1)[keys], groups)
