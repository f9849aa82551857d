"""Finding the texts that take an automaton from a state to a match, shortest first."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from ...caching import Cache, cached
from ...checkpoints import checkpoint
from .automaton import Automaton, AutomatonState
from .characters import Characters, rank
from .terms import NOTHING, UNBOUNDED, Kind, Term

# A search gives up after this many detours.
_PATIENCE = 20_000


class SearchLimitError(Exception):
    """Raised when a search finds neither an ending nor proof that there is none,
    within its limit.
    """


class _Variants(NamedTuple):
    """The endings that share `text[:at]`, which leads to `state`, and differ from
    `text` after that.
    """

    text: str
    at: int
    state: AutomatonState


class _Family(NamedTuple):
    """The endings `stem + character + tail`, where each character leads to `state`."""

    stem: str
    characters: Iterator[str]
    state: AutomatonState
    tail: str


class Completer:
    """Searches one automaton for endings, and caches the shortest of each state."""

    def __init__(self, automaton: Automaton):
        self.automaton = automaton
        self._found: Cache[tuple[AutomatonState, int], str] = Cache()

    def shortest(
        self, state: AutomatonState, least: int = 0, most: float = UNBOUNDED
    ) -> str | None:
        """Return the shortest ending of `least` to `most` characters, or None if there is none.

        Ties go to the most readable text. So each suffix of an ending is the ending of the state
        that it starts from.
        """
        term = state.term
        if term.plain and least <= term.shortest:
            return None if term is NOTHING or term.shortest > most else _shortest_match(term)
        text = self._found.get((state, least))
        if text is None and (text := self._search(state, least, most)) is not None:
            self._found.put((state, least), text)
        return text if text is not None and len(text) <= most else None

    def all(self, state: AutomatonState, least: int = 0, most: float = UNBOUNDED) -> Iterator[str]:
        """Yield every ending of `least` to `most` characters, once each and shortest first."""
        first = self.shortest(state, least, most)
        if first is None:
            return
        yield first
        queue: list[tuple[int, int, int, _Variants | _Family]] = []
        order = count()

        def add_variants(text: str, start: int, state: AutomatonState) -> None:
            """Queue the endings that first differ from `text` at each position from `start` on."""
            for at in range(start, len(text) + 1):
                entry = _Variants(text, at, state)
                heapq.heappush(queue, (max(len(text), at + 1), -at, next(order), entry))
                state = self.automaton.walk(state, text[at : at + 1])

        add_variants(first, 0, state)
        while queue:
            entry = queue[0][-1]
            if isinstance(entry, _Variants):
                heapq.heappop(queue)
                for family in self._families(entry, least, most):
                    length = entry.at + 1 + len(family.tail)
                    heapq.heappush(queue, (length, -entry.at, next(order), family))
            elif character := next(entry.characters, ""):
                text = entry.stem + character + entry.tail
                yield text
                add_variants(text, len(entry.stem) + 1, entry.state)
            else:
                heapq.heappop(queue)

    def _families(self, variants: _Variants, least: int, most: float) -> Iterator[_Family]:
        """Yield the endings that share the first `at` characters of a known one, and then differ.

        `variants` holds the known ending and `at`. Each result is a set of alike characters for
        that position, with the shortest rest that makes an ending of `least` to `most` characters.
        """
        text, at, state = variants
        taken = Characters.of(text[at : at + 1])
        for characters, _, target in self.automaton.edges(state):
            tail = self.shortest(target, max(least - at - 1, 0), most - at - 1)
            if tail is not None:
                yield _Family(text[:at], iter(characters - taken), target, tail)

    def _search(self, start: AutomatonState, least: int, most: float) -> str | None:
        """Find the shortest ending of `least` to `most` characters with an A* search."""
        # A*, in which a path is the string of its edges' positions: ties go to the best filler.
        automaton = self.automaton
        queue = [(max(least, start.term.shortest), "", "", start)]
        seen: set[tuple[AutomatonState, int]] = set()
        while queue:
            checkpoint()
            length, path, text, state = heapq.heappop(queue)
            owed = max(least - len(text), 0)
            if length > most:
                break
            if (state, owed) in seen:
                continue
            seen.add((state, owed))
            if len(seen) > _PATIENCE + len(text):
                raise SearchLimitError
            final = automaton.accepts(state)
            if final and not owed:
                return text
            targets: set[AutomatonState] = set()
            for position, (_, filler, target) in enumerate(automaton.edges(state)):
                if target in targets:
                    continue
                if final and target == state and not targets:
                    return text + filler * owed
                targets.add(target)
                if target.term.longest >= owed - 1:
                    length = len(text) + 1 + max(owed - 1, target.term.shortest)
                    heapq.heappush(queue, (length, path + chr(position), text + filler, target))
        return None


@cached()
def _shortest_match(term: Term) -> str:
    """Return the shortest, most readable match of a plain `term`, read off its structure."""
    if term.shortest == 0:
        return ""
    match term.kind:
        case Kind.SEQUENCE:
            return "".join(map(_shortest_match, term.items))
        case Kind.REPEAT:
            return _shortest_match(term.items[0]) * term.low
        case Kind.CHOICE:
            texts = [_shortest_match(item) for item in term.items if item.shortest == term.shortest]
            return min(texts, key=lambda text: list(map(rank, text)))
    return next(iter(term.characters))
