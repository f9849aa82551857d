"""Masks: sets of token ids, kept in the form that is cheapest to apply to a row of scores."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .caching import Cache, charge
from .kernels import ban_bits, ban_ids, count_bits, keep_ids, list_bits, write_bits

Ids = NDArray[np.intp]
Flags = NDArray[np.bool_]
Bits = NDArray[np.uint8]
Scores = NDArray[Any]

MOST_LISTED = 8192
"""Past this many ids, a pass over the whole vocabulary is quicker than one over the ids."""
_FEW = 80
"""Up to this many ids, Python merges them more quickly than NumPy does."""


def as_ids(ids: Iterable[int]) -> Ids:
    """Return `ids` as a sorted array with no duplicates."""
    if not isinstance(ids, np.ndarray):
        return np.array(sorted(set(ids)), dtype=np.intp)
    ordered = ids.astype(np.intp)
    ordered.sort()
    is_new = ordered[1:] != ordered[:-1]
    return ordered if is_new.all() else np.concatenate([ordered[:1], ordered[1:][is_new]])


def ids_in(bits: Bits, count: int) -> Ids:
    """Return the lowest `count` ids whose bit is set."""
    list_bits(bits, ids := np.empty(count, dtype=np.intp))
    return ids


class Mask:
    """An immutable set of the tokens that may come next. Caches and threads share it.

    A *sparse* mask lists the few `ids` that it allows, and a dense one the few that it bans. Where
    both are many, `from_bits` keeps one bit for each token.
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
        """Return the mask of the tokens whose flag is set."""
        return cls.from_bits(len(flags), np.packbits(flags, bitorder="little"))

    @classmethod
    def from_bits(cls, size: int, bits: Bits) -> Mask:
        """Return the mask of the tokens whose bit is set, in the form that suits their number."""
        count = count_bits(bits)
        if min(count, size - count) > MOST_LISTED:
            return _Packed(size, bits, count)
        if 2 * count <= size:
            return Mask(size, ids_in(bits, count), sparse=True)
        return Mask(size, ids_in(~bits, size - count), sparse=False)

    def __len__(self) -> int:
        return len(self.ids) if self.sparse else self.size - len(self.ids)

    def __bool__(self) -> bool:
        """Return True, so that `mask or other` tells a mask from None.

        Use `len` to test for emptiness.
        """
        return True

    def __contains__(self, token: int) -> bool:
        ids = self.ids.data  # For one number, this is quicker than NumPy's own search.
        at = bisect_left(ids, token)
        return bool(at < len(ids) and ids[at] == token) == self.sparse and 0 <= token < self.size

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
        return self.ids if self.sparse else ids_in(self.packed(), len(self))

    def first(self, besides: Container[int] | Mask) -> int | None:
        """Return the lowest allowed id that is not in `besides`, or None if there is none."""
        tokens = self.ids if self.sparse else filter(self.__contains__, range(self.size))
        return next((int(token) for token in tokens if token not in besides), None)

    def bits(self, words: int) -> NDArray[np.int32]:
        """Return the mask as a bitmask of that many 32-bit `words`, with the lowest bit first."""
        own, bits = self.packed()[: 4 * words], np.zeros(4 * words, dtype=np.uint8)
        bits[: len(own)] = own
        return bits.view("<i4")

    def packed(self) -> Bits:
        """Return a new array with one bit for each token, which is set if it is allowed."""
        bits = np.zeros((self.size + 7) // 8, dtype=np.uint8)
        if not self.sparse:
            bits.fill(0xFF)
            bits[-1] >>= -self.size % 8
        write_bits(bits, self.ids, self.sparse)
        return bits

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
        return self._changed(ids, allowed=True)

    def minus(self, ids: Iterable[int]) -> Mask:
        """Return a mask that also bans `ids`."""
        return self._changed(ids, allowed=False)

    def _changed(self, ids: Iterable[int], *, allowed: bool) -> Mask:
        """Return a mask in which `ids` are `allowed` or not. It is this one if nothing changes."""
        bits = self.packed()
        if not isinstance(ids, np.ndarray):
            ids = as_ids(token for token in ids if 0 <= token < self.size)
        write_bits(bits, ids, allowed)
        return self if count_bits(bits) == len(self) else Mask.from_bits(self.size, bits)

    def apply(self, scores: Scores) -> None:
        """Set the score of every banned token to minus infinity, in place.

        If that leaves nothing to sample, as another processor may cause, all allowed tokens get the
        same score. Otherwise an allowed token keeps its score, even if that is NaN.
        """
        if len(scores) == self.size:
            if not (keep_ids(scores, self.ids) if self.sparse else self._ban(scores)):
                scores[self.allowed()] = 0
        elif len(scores) > self.size:
            scores[self.size :] = -np.inf
            self.apply(scores[: self.size])
        else:  # A tokenizer may know tokens that its model cannot produce.
            Mask.from_flags(self.flags(len(scores))).apply(scores)

    def _ban(self, scores: Scores) -> bool:
        """Apply a dense mask to `scores`, and return whether any token is left to sample."""
        return ban_ids(scores, self.ids)


class _Packed(Mask):
    """A dense mask that bans too many tokens to list. It keeps one bit for each token."""

    __slots__ = ("_bits", "_count")

    def __init__(self, size: int, bits: Bits, count: int):
        charge(200 + len(bits))
        self.size, self.sparse, self._bits, self._count = size, False, bits, count

    @property
    def ids(self) -> Ids:  # type: ignore[override]
        """The banned ids, unpacked on demand."""
        return ids_in(~self._bits, self.size - self._count)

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

    def packed(self) -> Bits:
        """Return a copy of the bits."""
        return self._bits.copy()

    def _ban(self, scores: Scores) -> bool:
        """Apply the bits to `scores`, and return whether any token is left to sample."""
        return ban_bits(scores, self._bits)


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
            union = union.minus(refused.allowed() if isinstance(refused, Mask) else refused)
        return self.put(key, union)

    def _join(self, masks: list[Mask], singles: list[int]) -> Mask:
        """Return the union of some `masks` and some single ids."""
        listed = [mask.ids for mask in masks if mask.sparse]
        if len(masks) == 1 and not singles:
            return masks[0]
        if len(listed) == len(masks) and sum(map(len, listed)) <= _FEW:
            return Mask.allowing(self._size, chain(singles, *[ids.tolist() for ids in listed]))
        bits = np.zeros((self._size + 7) // 8, dtype=np.uint8)
        for mask in masks:
            if not mask.sparse:
                bits |= mask.packed()
        write_bits(bits, np.concatenate([as_ids(singles), *listed]), True)
        return Mask.from_bits(self._size, bits)
