"""Sets of token ids, kept in the form that is cheapest to apply to a row of scores."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .caching import charge

Ids = NDArray[np.intp]
Flags = NDArray[np.bool_]
Scores = NDArray[Any]

_BANNED = np.full(4096, -np.inf, dtype=np.float32)
_MOST_LISTED = 8192
"""Past this many ids, a pass over the whole vocabulary is quicker than one over the ids."""


def as_ids(ids: Iterable[int]) -> Ids:
    return np.array(sorted(set(ids)), dtype=np.intp)


class Mask:
    """The tokens that may come next. Immutable, so caches and threads share it.

    A *sparse* mask lists the few `ids` that it allows, a dense one the few that it bans.
    """

    __slots__ = ("__weakref__", "_ceiling", "ids", "size", "sparse")

    def __init__(self, size: int, ids: Ids, *, sparse: bool):
        charge(200 + ids.nbytes)
        self.size = size
        self.ids = ids
        self.sparse = sparse
        self._ceiling: Scores | None = None

    @classmethod
    def allowing(cls, size: int, ids: Iterable[int]) -> Mask:
        return cls(size, as_ids(ids), sparse=True)

    @classmethod
    def banning(cls, size: int, ids: Iterable[int]) -> Mask:
        return cls(size, as_ids(ids), sparse=False)

    @classmethod
    def from_flags(cls, flags: Flags) -> Mask:
        sparse = 2 * np.count_nonzero(flags) <= len(flags)
        return cls(len(flags), (flags if sparse else ~flags).nonzero()[0], sparse=bool(sparse))

    @classmethod
    def union(
        cls, size: int, masks: Sequence[Mask], more: Sequence[int] | Ids, less: Sequence[int]
    ) -> Mask:
        """What any of `masks` allows, with `more` ids and then `less`."""
        parts = [mask.ids for mask in masks if mask.sparse]
        ids = np.concatenate([*parts, np.array(more, dtype=np.intp)])
        if len(parts) == len(masks) and len(ids) <= _MOST_LISTED and not less:
            ids.sort()
            return cls(size, ids[np.append(True, ids[1:] != ids[:-1])[: len(ids)]], sparse=True)
        flags = np.zeros(size, dtype=np.bool_)
        for mask in masks:
            if not mask.sparse:
                flags |= mask.flags()
        flags[ids], flags[list(less)] = True, False
        return cls.from_flags(flags)

    def __len__(self) -> int:
        return len(self.ids) if self.sparse else self.size - len(self.ids)

    def __bool__(self) -> bool:
        """Always true, so that `mask or other` tells a mask from None. Use `len` for emptiness."""
        return True

    def __contains__(self, token: int) -> bool:
        at = self.ids.searchsorted(token)
        listed = at < len(self.ids) and self.ids.item(at) == token
        return bool(listed) == self.sparse and 0 <= token < self.size

    def flags(self, width: int | None = None) -> Flags:
        """One flag for each of `width` ids; those past the vocabulary are false."""
        flags = np.zeros(max(width or 0, self.size), dtype=np.bool_)
        flags[: self.size] = not self.sparse
        flags[self.ids] = self.sparse
        return flags[:width]

    def allowed(self) -> Ids:
        return self.ids if self.sparse else np.flatnonzero(self.flags())

    def first(self, besides: Container[int]) -> int | None:
        tokens = self.ids if self.sparse else filter(self.__contains__, range(self.size))
        return next((int(token) for token in tokens if token not in besides), None)

    def bits(self, words: int) -> NDArray[np.int32]:
        """The flags in so many 32-bit `words`, lowest bit first."""
        return np.packbits(self.flags(32 * words), bitorder="little").view("<i4")

    def holds(self, ids: Ids) -> Flags:
        """Whether each of `ids` is allowed."""
        if not len(self.ids):
            return np.full(len(ids), not self.sparse)
        nearest = self.ids.take(self.ids.searchsorted(ids), mode="clip")
        flags: Flags = nearest == ids if self.sparse else nearest != ids
        return flags

    def among(self, ids: Ids) -> Ids:
        """Those of `ids` that are allowed."""
        allowed: Ids = ids[self.holds(ids)]
        return allowed

    def plus(self, ids: Iterable[int]) -> Mask:
        return self._changed(ids, listed=self.sparse)

    def minus(self, ids: Iterable[int]) -> Mask:
        return self._changed(ids, listed=not self.sparse)

    def _changed(self, ids: Iterable[int], *, listed: bool) -> Mask:
        others = ids if isinstance(ids, np.ndarray) else as_ids(ids)
        if not len(others) or (self.holds(others) == (listed == self.sparse)).all():
            return self
        flags = np.zeros(self.size, dtype=np.bool_)
        flags[self.ids] = True
        flags[others] = listed
        return Mask.from_flags(flags if self.sparse else ~flags)

    def apply(self, scores: Scores) -> None:
        """Set every other score in the row to minus infinity, in place.

        If that leaves nothing to sample, as another processor may cause, the allowed tokens tie.
        """
        if len(scores) < self.size:
            # A tokenizer may know tokens that its model cannot produce.
            Mask.from_flags(self.flags(len(scores))).apply(scores)
        elif len(self.ids) > _MOST_LISTED and len(scores) == self.size:
            if self._ceiling is None:
                charge(4 * self.size)
                # Beside NaN, `fmin` gives the other number, whatever it is.
                self._ceiling = np.where(self.flags(), np.float32("nan"), np.float32("-inf"))
            np.fmin(scores, self._ceiling, out=scores, casting="unsafe")
            self._tie_if_none_is_left(scores)
        elif self.sparse:
            kept = scores[self.ids]
            # Copying a block is half again as quick as `fill`.
            blocks = len(scores) // len(_BANNED)
            scores[: blocks * len(_BANNED)].reshape(blocks, len(_BANNED))[:] = _BANNED
            scores[blocks * len(_BANNED) :] = -np.inf
            scores[self.ids] = kept if kept.item(kept.argmax()) > -np.inf else 0
        else:
            scores[self.ids] = -np.inf
            if len(scores) > self.size:
                scores[self.size :] = -np.inf
            self._tie_if_none_is_left(scores)

    def _tie_if_none_is_left(self, scores: Scores) -> None:
        if not (scores.item(scores[:256].argmax()) > -np.inf or scores.max() > -np.inf):
            scores[self.allowed()] = 0
