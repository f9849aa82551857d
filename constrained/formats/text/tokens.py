"""Running many tokens through a machine at once, in NumPy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...masks import Ids
from ...vocabulary import Vocabulary
from .machine import ByteMachine, Position

_UNKNOWN, _WANTED = -1, -2


class Moves(NamedTuple):
    """Where some tokens lead.

    `leads` holds each one's index into `targets`, where None means illegal.
    """

    leads: Ids
    targets: list[Position | None]


class TokenBytes:
    """A vocabulary's text tokens as arrays. Get it with `vocabulary.table(TokenBytes)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._data = np.frombuffer(b"".join(vocabulary.tokens), dtype=np.uint8)
        lengths = np.fromiter(map(len, vocabulary.tokens), dtype=np.intp)
        self._stops = np.cumsum(lengths)
        self._starts = self._stops - lengths
        lengths[list(vocabulary.special_ids)] = 0
        self.ids = np.flatnonzero(lengths)
        self.single_bytes = frozenset(self._data[self._starts[lengths == 1]].tolist())

    def made_of(self, allowed: set[int]) -> Ids:
        """Return the tokens that hold only `allowed` bytes."""
        foreign = self.counts([byte not in allowed for byte in range(256)])
        ids: Ids = self.ids[foreign[self.ids] == 0]
        return ids

    def counts(self, counted: list[bool]) -> Ids:
        """Count, for each token, how many of its bytes are flagged in `counted`."""
        sums = np.concatenate(([0], np.cumsum(np.array(counted)[self._data])))
        counts: Ids = sums[self._stops] - sums[self._starts]
        return counts

    def moves(self, machine: ByteMachine, position: Position, tokens: Ids) -> Moves:
        """Return where each of `tokens` leads from `position`.

        All tokens advance one byte at a time, through a table of transitions that is filled on
        demand.
        """
        # Number 0 stands for an illegal move.
        positions = [position, position]
        numbers: dict[Position | None, int] = {None: 0, position: 1}
        table = np.full(256 * 16, _UNKNOWN, dtype=np.int32)
        reached = np.zeros(len(tokens), dtype=np.int32)
        active = np.arange(len(tokens))
        at, stops = self._starts[tokens], self._stops[tokens]
        states = np.ones(len(tokens), dtype=np.int32)
        while len(active):
            cells = states * 256 + self._data[at]
            states = table[cells]
            if states.min() == _UNKNOWN:
                table[cells[states == _UNKNOWN]] = _WANTED
                for cell in np.flatnonzero(table == _WANTED).tolist():
                    target = machine.step(positions[cell >> 8], cell & 0xFF)
                    table[cell] = number = numbers.setdefault(target, len(positions))
                    if target is not None and number == len(positions):
                        positions.append(target)
                if len(table) < 256 * len(positions):
                    table = np.pad(table, (0, 256 * len(positions)), constant_values=_UNKNOWN)
                states = table[cells]
            reached[active] = states
            at = at + 1
            going = np.flatnonzero((at < stops) & (states != 0))
            active, at, stops, states = active[going], at[going], stops[going], states[going]
        occurs = np.bincount(reached) > 0
        targets = [positions[n] if n else None for n in np.flatnonzero(occurs).tolist()]
        return Moves((np.cumsum(occurs) - 1)[reached], targets)
