"""Running the texts of all tokens through a state machine at once.

A set of tokens is an integer with one bit for each. So a single `&` finds all the tokens that take
a transition: those that are in its state, and whose next character is one of its characters.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from operator import or_
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ...caching import Cache, charge
from ...kernels import count_bits, write_bits
from ...masks import Flags, Ids, ids_in
from ..patterns.characters import LAST, Characters

S = TypeVar("S")
TokenSet = int
"""A set of tokens, as an integer with one bit for each text of a `TokenTexts`."""
_WIDE = 0x80  # Patterns part the characters below it in many ways, and the others in few.


class TokenTexts:
    """The texts that tokens add to a scalar, stored position by position.

    Short texts should come last, so that the integers shrink as a run goes on.
    """

    def __init__(self, texts: Sequence[str]):
        lengths = np.array(list(map(len, texts)), dtype=np.intp)
        codes = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
        starts = np.cumsum(lengths) - lengths
        self.every: TokenSet = (1 << len(texts)) - 1
        self._columns = []
        for at in range(lengths.max(initial=0) + 1):
            longer = np.flatnonzero(lengths > at)
            letters = np.full(longer.max(initial=-1) + 1, LAST + 1, dtype=np.uint32)
            letters[longer] = codes[starts[longer] + at]
            self._columns.append(_Column(letters, set_of(lengths == at)))
        self._tails: Cache[tuple[int, ...], list[TokenSet]] = Cache(200 + len(codes) // 6)
        self.empty = self._columns[0].ended
        self._shorter = [0, *accumulate((column.ended for column in self._columns), or_)]

    def of_lengths(self, lengths: range) -> TokenSet:
        """Return the tokens whose number of characters is in `lengths`."""
        if len(lengths) == 1:
            return self._columns[lengths.start].ended
        return self._shorter[lengths.stop] ^ self._shorter[lengths.start]

    def run(
        self, first: S, moves: Callable[[S], Iterable[tuple[Characters, S]]], depth: int
    ) -> dict[S, TokenSet]:
        """Run all texts through a machine from its state `first`, and group them by final state.

        A text of more than `depth` characters may be left out.
        """
        alive, found = {first: self.every}, defaultdict[S, TokenSet](int)
        for length, column in enumerate(self._columns):
            reached, alive = alive, {}
            for state, subset in reached.items():
                ended = subset & column.ended
                ways = moves(state) if ended != subset and length < depth else ()
                for characters, target in ways:
                    if target == state:
                        ended = subset & self._within(characters.bounds)[length]
                if ended:
                    found[state] |= ended
                    subset ^= ended
                for characters, target in ways if subset else ():
                    if going := subset & column[characters.bounds]:
                        alive[target] = alive[target] | going if target in alive else going
            if not alive:
                break
        return found

    def _within(self, bounds: tuple[int, ...]) -> list[TokenSet]:
        """Return, for each position, the tokens whose characters from there to their end all lie in
        one set.

        `bounds` holds the edges of that set's ranges of code points.
        """
        tails = self._tails.get(bounds)
        if tails is None:
            subset, tails = 0, []
            for column in reversed(self._columns):
                subset = column.ended | (subset and subset & column[bounds])
                tails.append(subset)
            tails = self._tails.put(bounds, tails[::-1])
        return tails


class _Column(Cache[tuple[int, ...], TokenSet]):
    """Maps the bounds of a set of characters to the tokens that have one of them at
    one position.
    """

    def __init__(self, letters: NDArray[np.uint32], ended: TokenSet):
        """Index the tokens by `letters`, the code point that each has at this position."""
        super().__init__(200)
        self.ended = ended
        """The tokens whose text ends exactly at this position."""
        is_wide = (letters >= _WIDE) & (letters <= LAST)
        wide = np.flatnonzero(is_wide)
        self._wide = wide[letters[wide].argsort()]
        """The tokens whose character is beyond ASCII, in the order of those characters."""
        self._wide_letters = letters[self._wide].astype(np.intp)
        self._every_wide = set_of(is_wide)
        present = set(np.unique(letters).tolist())
        self._below = [0]
        for code in range(_WIDE):
            below = self._below[-1]
            self._below.append(below | set_of(letters == code) if code in present else below)

    def __missing__(self, bounds: tuple[int, ...]) -> TokenSet:
        """Compute and cache the tokens whose character at this position lies in the ranges of code
        points that `bounds` marks.
        """
        subset, narrow = 0, bisect_left(bounds, _WIDE)
        if narrow == len(bounds) == 2:
            subset = self._below[bounds[0]] ^ self._below[bounds[1]]
        elif narrow:
            # The same few ranges make up most sets, and their integers tend to be small.
            seam = (_WIDE,) * (narrow % 2)
            ends = bounds[:narrow] + seam
            for first, stop in zip(ends[::2], ends[1::2], strict=True):
                subset |= (
                    self[first, stop] if stop < _WIDE else self._below[first] ^ self._below[stop]
                )
            subset |= self[seam + bounds[narrow:]]
        elif bounds and len(self._wide):
            subset = self._wide_within(bounds)
        charge(subset.bit_length() // 8)
        return self.put(bounds, subset)

    def _wide_within(self, bounds: tuple[int, ...]) -> TokenSet:
        """Return the tokens whose character lies within `bounds`, which are all beyond ASCII."""
        wide = self._wide
        sizes = np.diff(self._wide_letters.searchsorted([0, *bounds, LAST + 1]))
        # Most sets hold almost all such characters or almost none, so only the few are visited.
        is_most = 2 * int(sizes[1::2].sum()) > len(wide)
        few = wide[np.repeat(np.arange(len(sizes)) % 2 != is_most, sizes)]
        write_bits(bits := np.zeros(few.max(initial=0) // 8 + 1, dtype=np.uint8), few, True)
        subset = int.from_bytes(bits.tobytes(), "little")
        return self._every_wide ^ subset if is_most else subset


def set_of(flags: Flags) -> TokenSet:
    """Pack an array of flags into a set of tokens."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def indexes_of(subset: TokenSet) -> Ids:
    """Return the indexes of the bits that are set in `subset`."""
    packed = np.frombuffer(subset.to_bytes(subset.bit_length() // 8 + 1, "little"), np.uint8)
    return ids_in(packed, count_bits(packed))
