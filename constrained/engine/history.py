"""Comparing the ids that a host passes with those that it passed before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import OptionError

TokenIds = Sequence[int] | NDArray[Any]
FlatIds = list[int] | NDArray[Any]

WINDOW = 1024
"""A history that is one id longer than the last is compared this far back, to keep steps cheap."""


def flatten(input_ids: TokenIds) -> FlatIds:
    """Return the ids of one sequence as a list or a flat array. A batch of one is unwrapped."""
    if type(input_ids) is np.ndarray and input_ids.ndim == 1:
        return input_ids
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
    """A private copy of the ids so far, as hosts overwrite the arrays that they pass.

    It is the first `size` ids of a buffer, which clones share and only ever add to.
    """

    def __init__(self) -> None:
        self.size = 0
        self._dtype: np.dtype[Any] | None = None
        self._buffer: Any = []

    def next_token(self, ids: FlatIds) -> int | None:
        """Add the last of `ids` and return it, if they are the history and one more id.

        Otherwise nothing changes, and the result is None. It is also None if the host has switched
        to another type of sequence.
        """
        known, buffer = self.size, self._buffer
        if len(ids) != known + 1 or getattr(ids, "dtype", None) is not self._dtype:
            return None
        start = known - WINDOW if known > WINDOW else 0
        recent: Any = ids[start:] if start else ids
        if type(ids) is list:
            width, token = 1, recent[-1]
        else:
            width, token, recent = recent.itemsize, recent.item(-1), recent.tobytes()
        if len(buffer) == known * width:
            buffer += recent[-width:]
        if buffer[start * width : (known + 1) * width] != recent:
            return None
        self.size = known + 1
        return int(token)

    def follow(self, ids: FlatIds) -> int:
        """Replace the history with `ids`, and return how many ids at their start are the same."""
        known, size, buffer = self.size, len(ids), self._buffer
        dtype, self.size = None if isinstance(ids, list) else ids.dtype, size
        if dtype is self._dtype and size == known:
            given = ids if isinstance(ids, list) else ids.tobytes()
            if buffer[: len(given)] == given:
                return known
        length = min(known, size)
        own = buffer[:length] if self._dtype is None else np.frombuffer(buffer[:], self._dtype)
        different = np.flatnonzero(np.asarray(ids[:length]) != np.asarray(own[:length]))
        self._dtype = dtype
        self._buffer = ids[:] if isinstance(ids, list) else bytearray(ids.tobytes())
        return int(different[0]) if len(different) else length
