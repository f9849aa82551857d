"""Masks: sets of token ids, kept in the form that is cheapest to apply to a row of scores."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .caching import Cache, charge

Ids = NDArray[np.intp]
Flags = NDArray[np.bool_]
Scores = NDArray[Any]

_BANNED = -np.inf
_BANNED_RUN = np.full(2048, _BANNED, dtype=np.float32)
"""A block of banned scores. Copying it over a row takes half as long as NumPy's `fill`."""
MOST_LISTED = 8192
"""Past this many ids, a pass over the whole vocabulary is quicker than one over the ids."""
_FEW = 80
"""Up to this many ids, Python merges them more quickly than NumPy does."""
# For each byte of packed flags. Beside NaN, `fmin` gives the other number, whatever it is.
_CEILINGS = np.array(
    [[np.nan if byte >> bit & 1 else _BANNED for bit in range(8)] for byte in range(256)], "float32"
)


def as_ids(ids: Iterable[int]) -> Ids:
    """Return `ids` as a sorted array with no duplicates."""
    if not isinstance(ids, np.ndarray):
        return np.array(sorted(set(ids)), dtype=np.intp)
    ordered = ids.astype(np.intp)
    ordered.sort()
    is_new = ordered[1:] != ordered[:-1]
    return ordered if is_new.all() else np.concatenate([ordered[:1], ordered[1:][is_new]])


class Mask:
    """An immutable set of the tokens that may come next. Caches and threads share it.

    A *sparse* mask lists the few `ids` that it allows, and a dense one the few that it bans. Where
    both are many, `from_flags` packs the mask into bits.
    """

    __slots__ = ("__weakref__", "ids", "size", "sparse")

    def __init__(self, size: int, ids: Ids, *, sparse: bool):
        charge(200 + ids.nbytes)
        self.size = size
        self.ids = ids
        self.sparse = sparse

    @classmethod
    def allowing(cls, size: int, ids: Iterable[int]) -> Mask:
        """Return a mask over `size` tokens that allows only `ids`."""
        return cls(size, as_ids(ids), sparse=True)

    @classmethod
    def banning(cls, size: int, ids: Iterable[int]) -> Mask:
        """Return a mask over `size` tokens that allows all but `ids`."""
        return cls(size, as_ids(ids), sparse=False)

    @classmethod
    def from_flags(cls, flags: Flags) -> Mask:
        """Return the mask of the tokens whose flag is set, in the form that suits their number."""
        count = int(np.count_nonzero(flags))
        if min(count, len(flags) - count) > MOST_LISTED:
            return _Packed(flags, count)
        sparse = 2 * count <= len(flags)
        return cls(len(flags), (flags if sparse else ~flags).nonzero()[0], sparse=sparse)

    def __len__(self) -> int:
        return len(self.ids) if self.sparse else self.size - len(self.ids)

    def __bool__(self) -> bool:
        """Return True, so that `mask or other` tells a mask from None.

        Use `len` to test for emptiness.
        """
        return True

    def __contains__(self, token: int) -> bool:
        at = self.ids.searchsorted(token)
        listed = at < len(self.ids) and self.ids.item(at) == token
        return bool(listed) == self.sparse and 0 <= token < self.size

    def flags(self, width: int | None = None) -> Flags:
        """Return whether each id is allowed, as an array of `width` flags.

        Ids past the vocabulary are not.
        """
        flags = np.zeros(max(width or 0, self.size), dtype=np.bool_)
        flags[: self.size] = not self.sparse
        flags[self.ids] = self.sparse
        return flags[:width]

    def allowed(self) -> Ids:
        """Return the sorted ids that are allowed."""
        return self.ids if self.sparse else np.flatnonzero(self.flags())

    def first(self, besides: Container[int] | Mask) -> int | None:
        """Return the lowest allowed id that is not in `besides`, or None if there is none."""
        tokens = self.ids if self.sparse else filter(self.__contains__, range(self.size))
        return next((int(token) for token in tokens if token not in besides), None)

    def bits(self, words: int) -> NDArray[np.int32]:
        """Return the mask as a bitmask of that many 32-bit `words`, with the lowest bit first."""
        return np.packbits(self.flags(32 * words), bitorder="little").view("<i4")

    def holds(self, ids: Ids) -> Flags:
        """Return a flag for each of `ids` that says whether it is allowed."""
        if not len(self.ids):
            return np.full(len(ids), not self.sparse)
        nearest = self.ids.take(self.ids.searchsorted(ids), mode="clip")
        flags: Flags = nearest == ids if self.sparse else nearest != ids
        return flags

    def among(self, ids: Ids) -> Ids:
        """Return those of `ids` that are allowed."""
        allowed: Ids = ids[self.holds(ids)]
        return allowed

    def plus(self, ids: Iterable[int]) -> Mask:
        """Return a mask that also allows `ids`."""
        return self._changed(ids, listed=self.sparse)

    def minus(self, ids: Iterable[int]) -> Mask:
        """Return a mask that also bans `ids`."""
        return self._changed(ids, listed=not self.sparse)

    def _changed(self, ids: Iterable[int], *, listed: bool) -> Mask:
        """Return a mask with `ids` added to the stored list if `listed`, or else
        removed from it.
        """
        others, own = ids if isinstance(ids, np.ndarray) else as_ids(ids), self.ids
        if not len(others):
            return self
        at = own.searchsorted(others)
        known = own.take(at, mode="clip") == others if len(own) else at > 0
        if listed:
            changed = as_ids(np.concatenate([own, others[~known]])) if not known.all() else own
        else:
            changed = np.delete(own, at[known])
        return self if len(changed) == len(own) else Mask(self.size, changed, sparse=self.sparse)

    def apply(self, scores: Scores) -> None:
        """Set the score of every banned token to minus infinity, in place.

        If that leaves nothing to sample, as another processor may cause, all allowed tokens get the
        same score.
        """
        if len(scores) < self.size:
            # A tokenizer may know tokens that its model cannot produce.
            Mask.from_flags(self.flags(len(scores))).apply(scores)
        elif self.sparse:
            kept = scores[self.ids]
            whole = len(scores) - len(scores) % len(_BANNED_RUN)
            scores[:whole].reshape(-1, len(_BANNED_RUN))[:] = _BANNED_RUN
            scores[whole:] = _BANNED
            scores[self.ids] = kept if kept.item(0) > _BANNED or kept.max() > _BANNED else 0
        else:
            self._ban(scores)
            if len(scores) > self.size:
                scores[self.size :] = _BANNED
            if not (scores.item(scores[:512].argmax()) > _BANNED or scores.max() > _BANNED):
                scores[self.allowed()] = 0

    def _ban(self, scores: Scores) -> None:
        """Set the scores of the tokens that a dense mask bans to minus infinity."""
        scores[self.ids] = _BANNED


class _Packed(Mask):
    """A dense mask that bans too many tokens to list. It keeps one bit for each token."""

    __slots__ = ("_bits", "_count")

    def __init__(self, flags: Flags, count: int):
        charge(200 + len(flags) // 8)
        self.size, self.sparse, self._count = len(flags), False, count
        self._bits = np.packbits(flags, bitorder="little")

    @property
    def ids(self) -> Ids:  # type: ignore[override]
        """The banned ids, unpacked on demand."""
        return np.flatnonzero(~self.flags())

    def __len__(self) -> int:
        return self._count

    def __contains__(self, token: int) -> bool:
        return 0 <= token < self.size and bool(self._bits.item(token >> 3) >> (token & 7) & 1)

    def flags(self, width: int | None = None) -> Flags:
        """Unpack the bits into one flag for each of `width` ids."""
        return np.unpackbits(self._bits, count=width or self.size, bitorder="little").view(np.bool_)

    def holds(self, ids: Ids) -> Flags:
        """Return a flag for each of `ids` that says whether it is allowed."""
        return self.flags()[ids]

    def _changed(self, ids: Iterable[int], *, listed: bool) -> Mask:
        """Return a mask that bans `ids` if `listed`, or else allows them."""
        flags = self.flags()
        flags[ids if isinstance(ids, np.ndarray) else as_ids(ids)] = not listed
        return self if np.count_nonzero(flags) == self._count else Mask.from_flags(flags)

    def _ban(self, scores: Scores) -> None:
        """Set the scores of the banned tokens to minus infinity, in one pass over the row."""
        row, ceiling = scores[: self.size], _CEILINGS.take(self._bits, axis=0).reshape(-1)
        np.fmin(row, ceiling[: self.size], out=row, casting="unsafe")


class Unions(Cache[Any, Mask]):
    """A cache of unions: `unions[parts, refused]` allows the masks and ids in
    `parts`, but not `refused`.

    Equal arguments give the same object.
    """

    def __init__(self, size: int):
        super().__init__(800)
        self._size = size

    def __missing__(self, key: tuple[tuple[Mask | int, ...], tuple[int, ...] | Mask]) -> Mask:
        parts, refused = key
        masks = [part for part in parts if isinstance(part, Mask)]
        singles = [part for part in parts if not isinstance(part, Mask)]
        union = self._join(masks, singles) if masks else Mask.allowing(self._size, singles)
        if refused:
            union = union.minus(refused.ids if isinstance(refused, Mask) else refused)
        return self.put(key, union)

    def _join(self, masks: list[Mask], singles: list[int]) -> Mask:
        """Return the union of some `masks` and some single ids."""
        listed = [mask.ids for mask in masks if mask.sparse]
        dense = [mask for mask in masks if not mask.sparse]
        if not dense and sum(map(len, listed)) <= _FEW:
            return Mask.allowing(self._size, chain(singles, *[ids.tolist() for ids in listed]))
        ids = np.concatenate([as_ids(singles), *listed])
        if len(dense) > 1 or len(ids) > MOST_LISTED:
            flags = np.zeros(self._size, dtype=np.bool_)
            flags[ids] = True
            return Mask.from_flags(reduce(np.logical_or, map(Mask.flags, dense), flags))
        return dense[0].plus(ids) if dense else Mask.allowing(self._size, ids)
