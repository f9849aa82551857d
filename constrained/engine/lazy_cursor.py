"""A cursor for hosts that have many rows and no scores, on which a warm step is a look-up."""

from __future__ import annotations

from functools import lru_cache

from ..caching import Cache, charge
from ..formats.matcher import Matcher
from ..masks import Mask
from . import loops
from .cursor import Cursor

_CHECK_BYTES = 32
"""The text is checked for a loop at each multiple of this size, twice as often as by the cursor."""
_LONG_RUN = 16
"""A shorter run of equal tokens cannot reach `loops.TOKEN_RUN` before the next check."""
_USUAL_ROOM = 512


@lru_cache(maxsize=2048)
def packed(mask: Mask, words: int) -> bytes:
    """Return `mask` as a bitmask of `words` 32-bit words, with one bit for each token."""
    return mask.bits(words).tobytes()


class _Node:
    """A JSON state in which no guard narrows the mask while at least `room` tokens are left."""

    __slots__ = ("mask", "matcher", "moves", "room")

    def __init__(self, matcher: Matcher, mask: Mask, room: float):
        self.matcher, self.mask, self.room = matcher, mask, room
        self.moves: dict[int, _Node] = {}
        """The node after each token that has been seen to lead to another."""


class LazyCursor:
    """Gives the same masks as a `Cursor`, but moves that cursor only when it has to.

    In a JSON answer, the next mask depends on the matcher alone while no guard is at work. So each
    token is only noted, and a table that all replies share gives the next state. At a marker, a
    possible loop, a long number or a near cap, the cursor catches up and takes over.
    """

    row: bytes
    """The mask for the next token, as `words` words of 32 bits."""
    ended: bool
    """Whether the last token was an end token."""
    _node: _Node | None
    """The node after the noted tokens, or None while the cursor is in charge."""
    _path: list[_Node]
    """The node at the cursor, and the one after each noted token."""
    _text: bytearray
    _next_check: int

    def __init__(self, cursor: Cursor, words: int):
        self._cursor, self._words = cursor, words
        setup, self._tokens = cursor.setup, cursor.setup.vocabulary.tokens
        key = "nodes", setup.terminators, cursor.budget.must_end
        self._table: Cache[Matcher, _Node] = (
            setup.format.derived.fetch(key, Cache) if setup.format else Cache()
        )
        self._noted: list[int] = []
        self._ask_cursor()

    def advance(self, token: int) -> bool:
        """Accept `token`, or return False if it is masked or the reply has ended."""
        node, path = self._node, self._path
        after = None if node is None else node.moves.get(token)
        left = self._left - len(path)
        if after is None or left < after.room:
            row = self.row
            if self.ended or not (0 <= token < 8 * len(row) and row[token >> 3] >> (token & 7) & 1):
                return False
            after = None if node is None else self._move(node, token, left)
            if after is None:
                self._leave_table(token)
                return True
        self._node = after
        path.append(after)
        self._noted.append(token)
        self._text += self._tokens[token]
        if after is not node:
            self.row = packed(after.mask, self._words)
        if len(self._text) >= self._next_check:
            self._check_for_loop()
        return True

    def rollback(self, count: int) -> None:
        """Take back the last `count` tokens."""
        if count > len(self._noted):
            self.catch_up().rollback(count)
            self._ask_cursor()
        elif count:
            size = sum(len(self._tokens[token]) for token in self._noted[-count:])
            del self._noted[-count:], self._path[-count:], self._text[len(self._text) - size :]
            self._node, self.ended = self._path[-1], False
            self.row = packed(self._node.mask, self._words)
            self._next_check = _next_check(self._text)

    def catch_up(self) -> Cursor:
        """Advance the wrapped `Cursor` over the tokens that it has not yet seen, and return it."""
        if self._noted:
            for token in self._noted:
                self._cursor.advance(token)
            self._ask_cursor()
        return self._cursor

    @property
    def interventions(self) -> tuple[str, ...]:
        """The names of the guards that have intervened in this reply so far."""
        return self._cursor.step.interventions

    def _move(self, node: _Node, token: int, left: float) -> _Node | None:
        """Return the entry of the transition table that an allowed `token` leads to from `node`.

        The result is None for a control token, or if a guard may act with `left` tokens to go. The
        full `Cursor` has to handle those.
        """
        if token in self._cursor.setup.vocabulary.special_ids:
            return None
        matcher = node.matcher.after(self._tokens[token])
        if matcher is node.matcher and left >= node.room:
            return node  # Free text stays out of the table, which it would only fill.
        after = None if matcher is None else self._node_of(matcher, left)
        if after is not None and after is not node:
            charge(100)
            node.moves[token] = after
        return after

    def _node_of(self, matcher: Matcher, left: float) -> _Node | None:
        """Return the transition table's entry for the JSON state `matcher`, adding it if it is new.

        The result is None if a guard may narrow that state's mask with `left` tokens to go.
        """
        unguarded = self._cursor.decider.unguarded
        node = self._table.get(matcher)
        if node is None or left < node.room:
            room = _USUAL_ROOM if left > _USUAL_ROOM and unguarded(matcher, _USUAL_ROOM) else left
            if (decision := unguarded(matcher, room)) is None:
                return None
            node = node or self._table.put(matcher, _Node(matcher, decision.mask, room))
            node.room = room
        return node

    def _leave_table(self, token: int) -> None:
        """Accept a `token` that the transition table cannot follow, by advancing the full `Cursor`.

        An end token that comes straight from the table only marks the reply as ended.
        """
        vocabulary = self._cursor.setup.vocabulary
        if self._node is not None and token in vocabulary.eos_ids:
            # The usual reply ends here, and its cursor never has to catch up.
            self._path.append(self._node)
            self._noted.append(token)
            self._text += self._tokens[token]
            self._node, self.ended = None, True
        else:
            self.catch_up().advance(token, self._result)
            self._ask_cursor()

    def _check_for_loop(self) -> None:
        """Advance the full `Cursor` if the text repeats itself, so that its loop guard can act."""
        self._next_check = _next_check(self._text)
        last = self._tokens[self._noted[-1]].strip()
        is_run = all(self._tokens[token].strip() == last for token in self._noted[-_LONG_RUN:])
        if is_run or loops.repeating_span(self._text):
            self.catch_up()

    def _ask_cursor(self) -> None:
        """Take the next mask from the full `Cursor`, and resume table look-ups if possible."""
        cursor, step = self._cursor, self._cursor.step
        self._result = cursor.compute_mask()
        self.row, self.ended = packed(self._result.mask, self._words), step.ended == "end token"
        self._left = cursor.budget.cap - step.count
        is_plain = cursor.decider.is_plain(step) and not (cursor.setup.stops or step.plan)
        self._node = None
        if is_plain and step.matcher and step.run[1] < _LONG_RUN:
            self._node = self._node_of(step.matcher, self._left)
        self._noted.clear()
        self._path = [self._node] if self._node else []
        self._text = step.text.buffer[: step.text.size if self._node else 0]
        self._next_check = _next_check(self._text)


def _next_check(text: bytearray) -> int:
    """Return the length in bytes at which `text` is next checked for a loop."""
    return (len(text) // _CHECK_BYTES + 1) * _CHECK_BYTES
