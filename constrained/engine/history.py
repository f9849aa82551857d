"""Comparing the ids that a host passes with those that it passed before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import OptionError
from .tape import Tape

TokenIds = Sequence[int] | NDArray[Any]
Row = list[int] | NDArray[Any]

WINDOW = 1024
"""A history that is one id longer than the last is compared this far back, to keep steps cheap."""


def as_row(input_ids: TokenIds) -> Row:
    """One sequence of ids, as a list or a flat array."""
    if type(input_ids) is list and not (input_ids and isinstance(input_ids[0], Sequence)):
        return input_ids
    ids = np.asarray(input_ids)
    if ids.ndim == 1:
        return ids
    if ids.ndim == 2 and len(ids) == 1:
        return ids.reshape(-1)
    raise OptionError(
        f"input_ids has the shape {ids.shape}, but a processor follows one sequence; "
        "give each row its own clone()"
    )


class History:
    """A private copy of the ids so far: hosts overwrite the arrays that they pass."""

    def __init__(self) -> None:
        self.ids = Tape([])
        self._dtype: np.dtype[Any] | None = None
        self._packed = Tape(bytearray())  # The same ids, as the bytes of the host's array.

    def shared(self, ids: Row) -> int:
        """How many leading ids are the same in `ids`."""
        known, own = self.ids.size, self.ids.buffer
        if 0 <= len(ids) - known <= 1:
            start = known - WINDOW if len(ids) > known > WINDOW else 0
            if isinstance(ids, list):
                if ids[start:known] == own[start:known]:
                    return known
            elif ids.dtype is self._dtype and self._packed.buffer.startswith(
                ids[start:known].tobytes(), start * ids.itemsize
            ):
                return known
        length = min(known, len(ids))
        different = np.flatnonzero(np.asarray(ids[:length]) != np.array(own[:length]))
        return int(different[0]) if len(different) else length

    def follow(self, ids: Row, shared: int, new: list[int]) -> None:
        """Become `ids`, of which the first `shared` are known, and the others are `new`."""
        self.ids = self.ids.plus(new, shared)
        if isinstance(ids, list):
            self._dtype = None
        else:
            kept = shared if ids.dtype is self._dtype else 0
            self._packed = self._packed.plus(ids[kept:].tobytes(), kept * ids.itemsize)
            self._dtype = ids.dtype
