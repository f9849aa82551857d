"""The table that makes a warm step a look-up: numbered JSON states, their masks and transitions.

In a JSON answer, the next mask depends on the matcher alone while no guard is at work. So all
replies to one format share this table, and the `Decider` is asked only where it has no entry.
"""

from __future__ import annotations

import itertools

from ..caching import Cache
from ..formats.matcher import Matcher
from ..masks import Mask
from ..vocabulary import Vocabulary
from .decisions import with_endings
from .setup import Setup
from .steps import MaskResult

_numbers = itertools.count()
_NUMBER_BITS = 48


class Node:
    """A JSON state in which no guard narrows the mask while at least `room` tokens are left."""

    __slots__ = ("matcher", "number", "result", "room")

    def __init__(self, matcher: Matcher, result: MaskResult, room: float):
        self.matcher, self.result, self.room = matcher, result, room
        self.number = next(_numbers)


class Transitions:
    """The nodes of one JSON format. With `must_end`, their answers have to end within the cap."""

    def __init__(self, setup: Setup, *, must_end: bool):
        self._vocabulary, self._terminators = setup.vocabulary, setup.terminators
        self._must_end = must_end
        self._results = setup.vocabulary.table(_results)
        self._nodes: Cache[Matcher, Node] = Cache(300)
        self._moves: Cache[int, Node] = Cache(100)
        """The known transitions. A key is one integer, with the token above the node's number."""

    @classmethod
    def of(cls, setup: Setup, *, must_end: bool) -> Transitions | None:
        """Return the table that all replies with this `setup` share, or None if it is not JSON."""
        if setup.format is None or not setup.format.is_json:
            return None
        key = "transitions", setup.terminators, must_end
        table: Transitions = setup.format.derived.fetch(key, lambda: cls(setup, must_end=must_end))
        return table

    def node(self, matcher: Matcher, left: float) -> Node | None:
        """Return the node of `matcher`, or None if a guard may act with `left` tokens to go."""
        node = self._nodes.get(matcher)
        if node is not None and left >= node.room:
            return node
        room = 2 + (matcher.ending_bound(left - 2) if self._must_end else 0)
        if left < room:
            return None
        if node is not None:
            node.room = room
            return node
        mask = matcher.mask()
        if matcher.capped(mask) is not mask:
            return None
        if matcher.complete:
            mask = with_endings(self._vocabulary, mask, self._terminators, b"")
        result = self._results.get(mask)
        if result is None and len(mask):
            result = self._results.put(mask, MaskResult(mask))
        return result and self._nodes.put(matcher, Node(matcher, result, room))

    def after(self, node: Node, token: int, left: float) -> Node | None:
        """Return the node that `token` leads to, after which `left` tokens are left.

        The result is None for a control token or an illegal one, or if a guard may act there.
        """
        after = self._moves.get(move := int(token) << _NUMBER_BITS | node.number)
        if after is None:
            tokens = self._vocabulary.tokens
            if not 0 <= token < len(tokens) or token in self._vocabulary.special_ids:
                return None
            matcher = node.matcher.after(tokens[token]) if tokens[token] else None
            if matcher is node.matcher:
                after = node  # Free text stays out of the table, which it would only fill.
            elif matcher is None or (after := self.node(matcher, left)) is None:
                return None
            else:
                self._moves.put(move, after)
        return after if left >= after.room else self.node(after.matcher, left)


def _results(vocabulary: Vocabulary) -> Cache[Mask, MaskResult]:
    """Make a vocabulary's cache of results. Nodes share them, to spare the garbage collector."""
    return Cache(200)
