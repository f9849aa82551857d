"""Following the rows of a batch for hosts that do not say which row a call belongs to.

MLX and Transformers pass only each row's ids. They reorder rows, copy them for beams, and rewind
them after a draft model. So a row is known by its history, and not by its place in the batch.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from ..processor import Processor

MOST_ROWS = 1024
_ID = np.dtype(np.int32)

PackedIds = bytes
"""Token ids, packed so that they can be hashed and compared by prefix."""


def pack(ids: Any) -> PackedIds:
    """Return a list or an array of token ids as `PackedIds`."""
    return np.asarray(ids, dtype=_ID).tobytes()


def unpack(packed: PackedIds) -> NDArray[np.int32]:
    """Return the token ids in `packed`, without copying them."""
    return np.frombuffer(packed, dtype=_ID)


def count_shared(first: PackedIds, second: PackedIds) -> int:
    """Return how many ids two histories have in common at their start."""
    size = min(len(first), len(second))
    different = np.flatnonzero(unpack(first[:size]) != unpack(second[:size]))
    return int(different[0]) if len(different) else size // _ID.itemsize


class Row:
    """One sequence of a batch: its `prompt`, its whole `history`, and its own processor."""

    def __init__(self, processor: Processor):
        self.processor = processor
        self.prompt = self.history = b""

    def move(self, history: PackedIds) -> None:
        """Go on to `history`, or back to it. The first history is the prompt."""
        self.prompt, self.history = self.prompt or history, history

    def fork(self) -> Self:
        """Return an independent row in the same state."""
        twin = copy(self)
        twin.processor = self.processor.clone()
        return twin


R = TypeVar("R", bound=Row)


class RowTable(Generic[R]):
    """The rows that one logits processor has seen. Rows with equal histories share one entry.

    A history belongs to the row that it extends by one token. Failing that, it rewinds the latest
    row and adds at `most_new` tokens, as speculative decoding does. Or else it is a new prompt.
    """

    def __init__(self, most_new: int = 1):
        self._most_new = most_new
        self._rows: dict[PackedIds, R] = {}  # The latest comes last.
        self._counts: Counter[PackedIds] = Counter()

    def __iter__(self) -> Iterator[R]:
        """Yield the rows, the latest first."""
        return reversed(self._rows.values())

    def follow(
        self, histories: Sequence[PackedIds], new_row: Callable[[], R], *, is_whole_batch: bool
    ) -> list[R]:
        """Return the row of each of `histories`, moved there.

        If they are the host's whole batch, any other row is over and is forgotten.
        """
        parents = list(map(self._parent, histories))
        for row in filter(None, parents):
            self._counts[row.history] -= 1
            if self._counts[row.history] <= 0:
                self._forget(row.history)
        if is_whole_batch:
            self.clear()
        rows: list[R] = []
        for parent in parents:
            if parent is None:
                rows.append(new_row())
            else:
                rows.append(
                    parent.fork() if parent in rows or parent.history in self._rows else parent
                )
        for row, history in zip(rows, histories, strict=True):
            row.move(history)
            # The newer row wins: where a draft and its target both came by, it is the target's.
            self._rows.pop(history, None)
            self._rows[history] = row
            self._counts[history] += 1
        while len(self._rows) > max(MOST_ROWS, len(rows)):
            self._forget(next(iter(self._rows)))
        return rows

    def nearest(self, history: PackedIds) -> R | None:
        """Return the row that shares most of `history`, of those whose prompt it starts with."""

        def closeness(row: R) -> tuple[int, int, bool]:
            is_continued = history.startswith(row.history) and history != row.history
            return count_shared(row.history, history), len(row.prompt), is_continued

        rows = (row for row in self if history.startswith(row.prompt))
        return max(rows, key=closeness, default=None)

    def clear(self) -> None:
        """Forget every row."""
        self._rows.clear()
        self._counts.clear()

    def fork(self) -> RowTable[R]:
        """Return an independent table with a fork of each row."""
        twin = RowTable[R](self._most_new)
        twin._rows = {history: row.fork() for history, row in self._rows.items()}
        twin._counts = self._counts.copy()
        return twin

    def _parent(self, history: PackedIds) -> R | None:
        """Return the row that `history` continues or rewinds, or None if it is a new prompt."""
        if (row := self._rows.get(history[: -_ID.itemsize])) is not None:
            return row
        latest = next(iter(self), None)
        if latest is None or len(history) <= len(latest.prompt):
            return None
        kept = max(len(history) - self._most_new * _ID.itemsize, len(latest.prompt))
        return latest if latest.history.startswith(history[:kept]) else None

    def _forget(self, history: PackedIds) -> None:
        """Drop the entry of `history`, if there is one."""
        self._rows.pop(history, None)
        del self._counts[history]
