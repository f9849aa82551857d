"""Finding endings of a plain-text format that one vocabulary can spell."""

from __future__ import annotations

import math
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...caching import Cache
from ...checkpoints import checkpoint
from ...masks import Ids
from ...vocabulary import Vocabulary
from .machine import ByteMachine, Position
from .tokens import TokenBytes

# A search for a detour tries at most this many tokens, from this many positions. A grammar gets
# fewer, as its dead ends may go on for ever.
_MAX_TOKENS = 1_000_000
_MAX_VISITS = 4_000
_MAX_GRAMMAR_VISITS = 64


class Route(NamedTuple):
    """An ending, with the number of tokens that spell it."""

    tokens: float
    text: bytes | None


NO_ROUTE = Route(math.inf, None)


class Routes:
    """Finds and caches the ending of each position, in the tokens of one vocabulary."""

    def __init__(self, machine: ByteMachine, vocabulary: Vocabulary):
        self._machine = machine
        self._vocabulary = vocabulary
        self._bytes = vocabulary.table(TokenBytes)
        self._direct: Cache[Position, Route] = Cache()
        self._detours: Cache[Position, Route] = Cache()
        self._moves: Cache[Position, dict[Position, bytes]] = Cache()
        visits = _MAX_GRAMMAR_VISITS if machine.longest_ending == math.inf else _MAX_VISITS
        self._visits = min(visits, 1 + _MAX_TOKENS // len(vocabulary))
        classes = machine.machine.classes
        needed = {byte for _, filler in classes for byte in filler.encode()}
        if any(members.bounds[-1] > 0x80 for members, _ in classes):
            needed.update(range(0x80, 0xC0))
        # Whether a legal token may lead to where the vocabulary cannot go on.
        self.gaps = not needed <= self._bytes.single_bytes

    def best(self, position: Position) -> Route:
        """Return an ending from `position` that the vocabulary can spell, with its count of tokens.

        It is the format's shortest ending if that can be spelled, or else one found by a search, or
        else `NO_ROUTE`. After its first token, the best ending is at least one token shorter.
        """
        route = self._directly(position)
        if route is NO_ROUTE:
            return self._detours.fetch(position, lambda: self._detour(position))
        return route

    def costs(self, position: Position, tokens: Ids) -> NDArray[np.float32]:
        """Return how many tokens the ending takes after each of `tokens` is written at `position`.

        The count is infinite for a token that is not allowed, or after which no ending is known.
        """
        leads, targets = self._bytes.moves(self._machine, position, tokens)
        costs = [math.inf if target is None else self.best(target).tokens for target in targets]
        return np.array(costs, dtype=np.float32)[leads]

    def _directly(self, position: Position) -> Route:
        """Return the format's shortest ending from `position`, with its count of tokens.

        The result is `NO_ROUTE` if there is none, or if the vocabulary cannot spell it.
        """
        route = self._direct.get(position)
        if route is None:
            text = self._machine.ending(position)
            ids = None if text is None else self._vocabulary.spell(text)
            route = self._direct.put(position, NO_ROUTE if ids is None else Route(len(ids), text))
        return route

    def _detour(self, start: Position) -> Route:
        """Search for an ending from `start`, where the vocabulary cannot spell the shortest one.

        The search goes breadth first, token by token, to a state whose shortest ending can be
        spelled. It returns the cheapest such text, or `NO_ROUTE` if it finds none within its limit.
        """
        best, layer, seen, depth, visits = NO_ROUTE, {start: b""}, {start}, 0, self._visits
        while layer and (depth := depth + 1) < best.tokens:
            following: dict[Position, bytes] = {}
            for position, text in islice(layer.items(), visits):
                checkpoint()
                visits -= 1
                for target, spelling in self._neighbours(position).items():
                    if target in seen:
                        continue
                    seen.add(target)
                    path, rest = text + spelling, self._directly(target)
                    if rest.text is None:
                        following[target] = path
                    elif depth + rest.tokens < best.tokens:
                        best = Route(depth + rest.tokens, path + rest.text)
            layer = following
        return best

    def _neighbours(self, position: Position) -> dict[Position, bytes]:
        """Map each state that one token can reach from `position` to the bytes of such a token."""
        neighbours = self._moves.get(position)
        if neighbours is None:
            leads, targets = self._bytes.moves(self._machine, position, self._bytes.ids)
            tokens = self._bytes.ids[np.unique(leads, return_index=True)[1]]
            neighbours = {
                target: self._vocabulary.tokens[token]
                for target, token in zip(targets, tokens, strict=True)
                if target is not None
            }
            self._moves.put(position, neighbours)
        return neighbours
