"""The texts that tokens add to a scalar, as arrays that run through a machine all at once.

Most tokens are words, and most patterns treat all small letters alike. So words are pooled by
their first character, length and kind of letter, and each pool runs as one row. Only a pool whose
letters a machine tells apart is run again word by word.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...masks import Ids, Mask

_DEAD, _MIXED, _UNKNOWN = -1, -2, -3
_LETTERS = ("a-z", "a-zA-Z", "0-9", r"a-zA-Z\xc0-\u167f\u1681-\u1fff\u3040-\ud7ff")
_WORDS = [re.compile(f"[{letters}]*").fullmatch for letters in _LETTERS]
_FIRST_POOL_CODE = 0x110000  # Past Unicode: each kind of letter has a code that stands for it.
_LEAST_POOLED = 4
_MOST_STATES = 24


class Texts:
    """One row for each token, and then one for each pool. `kinds` label how each token stops."""

    def __init__(self, size: int, ids: Sequence[int], texts: Sequence[str], kinds: Sequence[int]):
        self.size, self.ids = size, np.array(ids, dtype=np.intp)
        pools: dict[tuple[int, int, int], list[int]] = {}
        for row, text in enumerate(texts):
            if text and not kinds[row]:
                word = text[text.isascii() or text[0] == " " :]
                if (kind := next((at for at in range(4) if _WORDS[at](word)), None)) is not None:
                    first = ord(text[0]) if len(word) < len(text) else _FIRST_POOL_CODE + kind
                    pools.setdefault((first, _FIRST_POOL_CODE + kind, len(text)), []).append(row)
        pools = {key: rows for key, rows in pools.items() if len(rows) >= _LEAST_POOLED}
        self._members = [np.array(rows) for rows in pools.values()]
        self._pool_of = np.full(size, len(pools), dtype=np.intp)
        for pool, rows in enumerate(self._members):
            self._pool_of[self.ids[rows]] = pool
        alone = np.flatnonzero(self._pool_of[self.ids] == len(pools))
        self._first_rows = np.concatenate([alone, len(ids) + np.arange(len(pools))])
        self.kinds = np.array([*kinds, *[0] * len(pools)], dtype=np.intp)
        self.lengths = np.array([*map(len, texts), *(key[2] for key in pools)], dtype=np.intp)
        self._stops = np.cumsum(self.lengths)
        pooled = [code for first, rest, length in pools for code in (first, *[rest] * (length - 1))]
        codes = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
        self.alphabet = np.unique(codes)
        """The code points that occur."""
        known = np.append(self.alphabet, _FIRST_POOL_CODE + np.arange(len(_LETTERS)))
        self._letters = known.searchsorted(np.append(codes, pooled)).astype(np.int32)
        characters = list(map(chr, self.alphabet.tolist())) if pools else []
        self._kinds_of_letter = [[it for it, c in enumerate(characters) if w(c)] for w in _WORDS]
        ends = np.append(np.flatnonzero(np.diff(self._letters)) + 1, len(self._letters))
        self._run_ends = np.repeat(ends, np.diff(ends, prepend=0)).astype(np.int32)

    def columns(self, class_of: Ids, fillers: Sequence[str]) -> tuple[Ids, list[list[str]]]:
        """For a machine that sorts the alphabet into classes: each letter's column in its table
        of moves, and the characters that a column stands for.
        """
        kinds = [[fillers[at] for at in np.unique(class_of[it])] for it in self._kinds_of_letter]
        columns = np.append(class_of, len(fillers) + np.arange(len(kinds)))
        return columns, [*([filler] for filler in fillers), *kinds]

    def run(
        self,
        first: Any,
        step: Callable[[Any, str], Any],
        columns: tuple[Ids, list[list[str]]],
        *,
        exact: bool,
    ) -> tuple[Ids, Ids, list[Any]]:
        """The rows that a machine survives, the number of the state that each reaches, and those
        states. `step` gives None for an illegal move.

        Unless `exact`, a pool whose words all survive is kept whole, with a frozenset of states.
        """
        table = _Table(first, step, columns[1], exact)
        rows, reached = self._run(self._first_rows, table, columns[0])
        if mixed := [self._members[at] for at in rows[reached == _MIXED] - len(self.ids)]:
            more = self._run(np.concatenate(mixed), table, columns[0])
            rows, reached = np.append(rows, more[0]), np.append(reached, more[1])
        return rows[reached >= 0], reached[reached >= 0], table.states

    def mask(self, rows: Ids) -> Mask:
        """The tokens of these rows."""
        own, pools = rows[rows < len(self.ids)], rows[rows >= len(self.ids)] - len(self.ids)
        if len(pools) < 32:
            members = [self._members[pool] for pool in pools.tolist()]
            return Mask.union(self.size, (), self.ids[np.concatenate([own, *members])], ())
        chosen = np.zeros(len(self._members) + 1, dtype=np.bool_)
        chosen[pools] = True
        flags = chosen.take(self._pool_of)
        flags[self.ids[own]] = True
        return Mask.from_flags(flags)

    def _run(self, rows: Ids, table: _Table, column_of: Ids) -> tuple[Ids, Ids]:
        reached = np.zeros(len(rows), dtype=np.intp)
        stops = self._stops[rows]
        active = np.flatnonzero(lengths := self.lengths[rows])
        at, stops, now = (stops - lengths)[active], stops[active], reached[active]
        while len(active):
            reached[active] = moved = table.moves(now, column_of.take(self._letters.take(at)))
            # A state that a letter leaves as it is lasts through all its repeats.
            at = np.where(moved == now, self._run_ends.take(at), at + 1)
            going = np.flatnonzero((moved >= 0) & (at < stops))
            active, at, stops, now = active[going], at[going], stops[going], moved[going]
        return rows, reached


class _Table:
    """A machine's moves by state and column, filled on demand."""

    def __init__(
        self, first: Any, step: Callable[[Any, str], Any], columns: list[list[str]], exact: bool
    ):
        self._exact = exact
        self.states = [first]
        self._numbers = {first: 0, None: _DEAD}
        self._step, self._columns = step, columns
        self._cells = np.full(16 * len(columns), _UNKNOWN)

    def moves(self, states: Ids, columns: Ids) -> Ids:
        width = len(self._columns)
        cells = states * width + columns
        targets: Ids = self._cells.take(cells)
        if targets.min() == _UNKNOWN:
            for cell in np.flatnonzero(np.bincount(cells[targets == _UNKNOWN])).tolist():
                state, letters = self.states[cell // width], self._columns[cell % width]
                sources = state if type(state) is frozenset else (state,)
                moved = {self._step(source, letter) for source in sources for letter in letters}
                self._cells[cell] = self._number(moved)
            if (lacking := len(self.states) * width - len(self._cells)) > 0:
                self._cells = np.append(self._cells, np.full(lacking + 16 * width, _UNKNOWN))
            targets = self._cells.take(cells)
        return targets

    def _number(self, targets: set[Any]) -> int:
        if len(targets) > 1 and (self._exact or None in targets or len(targets) > _MOST_STATES):
            return _MIXED
        target = frozenset(targets) if len(targets) > 1 else targets.pop()
        number = self._numbers.setdefault(target, len(self.states))
        self.states += [target] * (number == len(self.states))
        return number
