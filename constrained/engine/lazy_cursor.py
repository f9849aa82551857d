"""A cursor for hosts that have many rows and no scores, on which a warm step is a look-up."""

from __future__ import annotations

from functools import lru_cache

from ..masks import Mask
from . import loops
from .cursor import Cursor
from .transitions import Node

_CHECK_BYTES = 32
"""The text is checked for a loop at each multiple of this size, twice as often as by the cursor."""
_LONG_RUN = 16
"""A shorter run of equal tokens cannot reach `loops.TOKEN_RUN` before the next check."""


@lru_cache(maxsize=2048)
def packed(mask: Mask, words: int) -> bytes:
    """Return `mask` as a bitmask of `words` 32-bit words, with one bit for each token."""
    return mask.bits(words).tobytes()


class LazyCursor:
    """Gives the same masks as a `Cursor`, but moves that cursor only when it has to.

    While the cursor's table of transitions has the next state, each token is only noted. At a
    marker, a possible loop, a long number or a near cap, the cursor catches up and takes over.
    """

    row: bytes
    """The mask for the next token, as `words` words of 32 bits."""
    ended: bool
    """Whether the last token was an end token."""
    _node: Node | None
    """The node after the noted tokens, or None while the cursor is in charge."""
    _path: list[Node]
    """The node at the cursor, and the one after each noted token."""
    _text: bytearray
    _next_check: int

    def __init__(self, cursor: Cursor, words: int):
        self._cursor, self._words = cursor, words
        self._tokens = cursor.setup.vocabulary.tokens
        self._noted: list[int] = []
        self._ask_cursor()

    def advance(self, token: int) -> bool:
        """Accept `token`, or return False if it is masked or the reply has ended."""
        node, path, row, table = self._node, self._path, self.row, self._cursor.transitions
        if self.ended or not (0 <= token < 8 * len(row) and row[token >> 3] >> (token & 7) & 1):
            return False
        after = node and table and table.after(node, token, self._left - len(path))
        if not after:
            self._leave_table(token)
            return True
        self._node = after
        path.append(after)
        self._noted.append(token)
        self._text += self._tokens[token]
        if after is not node:
            self.row = packed(after.result.mask, self._words)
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
            self.row = packed(self._node.result.mask, self._words)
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
        self._node = None if cursor.setup.stops or step.run[1] >= _LONG_RUN else cursor.node()
        self._noted.clear()
        self._path = [self._node] if self._node else []
        self._text = step.text.buffer[: step.text.size if self._node else 0]
        self._next_check = _next_check(self._text)


def _next_check(text: bytearray) -> int:
    """Return the length in bytes at which `text` is next checked for a loop."""
    return (len(text) // _CHECK_BYTES + 1) * _CHECK_BYTES
