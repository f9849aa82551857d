"""A cursor behind the interface that vLLM's scheduler has for its own grammars."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from ...engine.cursor import Cursor
from ...engine.lazy_cursor import LazyCursor
from ...errors import GenerationError

_log = logging.getLogger("vllm.constrained")


class RequestGrammar:
    """The state of one request, as a `StructuredOutputGrammar` that also follows the thought.

    No method raises, because an exception in the scheduler stops the server. After a failure every
    token is refused, so that vLLM ends this request alone with an error.
    """

    def __init__(self, cursor: Cursor, vocab_size: int):
        self._setup, self._cursor = cursor.setup, LazyCursor(cursor, -(-vocab_size // 32))
        self._error: Exception | None = None
        self._bitmask: Any = None
        self._memory = memoryview(b"")

    def accept_tokens(self, request_id: str, tokens: Sequence[int]) -> bool:
        """Advance over `tokens`. If one is masked, stay where it was and return False."""
        count = 0
        try:
            for token in tokens:
                if self._error or not self._cursor.advance(token):
                    self.rollback(count)
                    return False
                count += 1
        except Exception as error:
            is_bug = not isinstance(error, GenerationError)
            _log.warning("request %s failed: %s", request_id, error, exc_info=is_bug)
            self._error = error
            return False
        return True

    def validate_tokens(self, tokens: Sequence[int]) -> list[int]:
        """Return the longest start of a draft that the masks allow, without advancing."""
        allowed = list(takewhile(lambda token: self.accept_tokens("draft", [token]), tokens))
        self.rollback(len(allowed))
        return allowed

    def rollback(self, num_tokens: int) -> None:
        """Take back the last `num_tokens` tokens."""
        if self._error is None:
            self._cursor.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        """Write the mask for the next token into a row of `bitmask`, a CPU tensor of int32."""
        if bitmask is not self._bitmask:
            self._bitmask, self._memory = bitmask, np.asarray(bitmask).data.cast("B")
        row = self._cursor.row
        start = batch_index * len(row)
        self._memory[start : start + len(row)] = row

    def is_terminated(self) -> bool:
        """Tell whether the reply has had its end token."""
        return self._cursor.ended

    def reset(self) -> None:
        """Go back to the start of the reply."""
        self.rollback(sum(1 for _ in self._cursor.catch_up().step.back()) - 1)

    def outcome(self) -> str | None:
        """Say what a client should know of the finished reply, or None if it is plainly valid."""
        format, errors = self._setup.format, [self._error and str(self._error)]
        # Where the masks enforce the whole format, a reply that ended by itself needs no check.
        is_sure = self._cursor.ended and not (self._setup.calls or (format and format.unenforced))
        if not (is_sure or self._error):
            try:
                reply = self._cursor.catch_up().reply(0)
                errors = [reply.error, *(call.error for call in reply.tool_calls)]
            except Exception as error:
                errors = [str(error)]
        notes = [*self._cursor.interventions, *[f"invalid: {it}" for it in errors if it][:1]]
        return f"constrained: {', '.join(notes)}" if notes else None
