"""Grouping the tokens that stay inside a string by what they do to it, so few have to be tried."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

from ...caching import Cache
from ...masks import Ids, Mask
from ...vocabulary import Vocabulary
from ..patterns.automaton import DEAD, Automaton, State
from ..patterns.characters import partition
from ..patterns.terms import UNBOUNDED
from ..schema.strings import String
from ..text import machine
from ..text.tokens import TokenBytes
from .position import IN_STRING, Frame, Position
from .tokens import View

_NOWHERE = Frame(None, False, [])


class StringEffects:
    """Get it with `vocabulary.table(StringEffects)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._tokens = vocabulary.tokens
        self._bytes = vocabulary.table(TokenBytes)
        self._characters = self._bytes.counts([byte >> 6 != 2 for byte in range(256)])
        self._escaped = self._bytes.counts([byte == ord("\\") for byte in range(256)]) > 0
        self._states: Cache[Hashable, tuple[Ids, Ids]] = Cache(32)

    def groups(
        self, source: tuple[Mask, View], inner: Ids, shapes: Sequence[String], text: str, most: int
    ) -> Ids:
        """For each of `inner`, which come from `source`, a small number.

        Tokens share one if they take `text` to the same state of all `shapes`, and add the same
        number of characters or both at least `most`.
        """
        walker = _machine(tuple(shape.automaton for shape in shapes))
        start = tuple(shape.state_after(text) for shape in shapes)
        key = source, walker, start
        states, lengths = self._states.fetch(key, lambda: self._follow(inner, walker, start))
        groups: Ids = states * (min(most, lengths.max()) + 1) + np.minimum(lengths, most)
        return groups

    def _follow(
        self, inner: Ids, walker: machine.ByteMachine, start: tuple[State, ...]
    ) -> tuple[Ids, Ids]:
        """A number for the state after each token, and how many characters it adds."""
        states, targets = self._bytes.moves(walker, machine.Position(start), inner)
        lengths = self._characters[inner]
        numbers: dict[Hashable, int] = {}
        for at in np.flatnonzero(self._escaped[inner]).tolist():
            added, pending = Position(_NOWHERE, IN_STRING, tail=self._tokens[inner[at]]).text()
            effect = walker.machine.step(start, added), pending
            states[at] = len(targets) + numbers.setdefault(effect, len(numbers))
            lengths[at] = len(added)
        return states.astype(np.int32), lengths.astype(np.int32)


class _Together:
    """Several automata, run side by side. It is asked for no ending."""

    reach = UNBOUNDED

    def __init__(self, automata: tuple[Automaton, ...]):
        self._automata = automata
        self.start = tuple(automaton.start for automaton in automata)
        sets = {members for automaton in automata for members, _ in automaton.classes}
        self.classes = [(members, next(iter(members))) for members in partition(sets)]

    def step(self, state: tuple[State, ...], character: str) -> tuple[State, ...] | None:
        after = tuple(a.walk(s, character) for a, s in zip(self._automata, state, strict=True))
        return None if all(target == DEAD for target in after) else after

    def accepts(self, state: tuple[State, ...]) -> bool:
        return any(map(Automaton.accepts, self._automata, state))

    def ending(self, state: tuple[State, ...]) -> None:
        return None


@lru_cache(maxsize=64)
def _machine(automata: tuple[Automaton, ...]) -> machine.ByteMachine:
    return machine.ByteMachine(_Together(automata))
