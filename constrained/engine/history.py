"""Comparing the ids that a host passes with those that it passed before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import OptionError

TokenIds = Sequence[int] | NDArray[Any]

WINDOW = 1024
"""A history that is one id longer than the last is compared this far back, to keep steps cheap."""


def as_row(input_ids: TokenIds) -> list[int] | NDArray[Any]:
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

    def __init__(self, ids: Sequence[int] = ()):
        self.ids = list(ids)
        self._mirror = np.empty(0, dtype=np.int64)  # The same ids, in the host's own dtype.
        self._mirrored = 0

    def shared(self, ids: list[int] | NDArray[Any]) -> int:
        """How many leading ids are the same in `ids`."""
        known = len(self.ids)
        if 0 <= len(ids) - known <= 1:
            start = known - WINDOW if len(ids) > known > WINDOW else 0
            if isinstance(ids, list):
                if (ids == self.ids) if len(ids) == known else ids[start:known] == self.ids[start:]:
                    return known
            elif ids[start:known].tobytes() == self._array(ids.dtype)[start:known].tobytes():
                return known
        length = min(known, len(ids))
        theirs = np.asarray(ids[:length])
        different = np.flatnonzero(theirs != self._array(self._mirror.dtype)[:length])
        return int(different[0]) if len(different) else length

    def truncate(self, length: int) -> None:
        del self.ids[length:]
        self._mirrored = min(self._mirrored, length)

    def _array(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        known = len(self.ids)
        if dtype != self._mirror.dtype or known > len(self._mirror):
            self._mirror, self._mirrored = np.empty(2 * known + 256, dtype=dtype), 0
        if self._mirrored == known - 1:
            self._mirror[known - 1] = self.ids[-1]
        elif self._mirrored < known:
            self._mirror[self._mirrored : known] = np.array(self.ids[self._mirrored :])
        self._mirrored = known
        return self._mirror
