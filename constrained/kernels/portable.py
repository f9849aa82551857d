"""The passes over all tokens, in NumPy.

A `row` has a score for each token, and to ban a token is to give it minus infinity. `bits` has a
bit for each token, with the lowest bit of a byte first.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BANNED = -np.inf
_BANNED_RUN = np.full(2048, _BANNED, dtype=np.float32)
"""A block of banned scores. Copying it over a row takes half as long as NumPy's `fill`."""
# For each byte of packed flags. Beside NaN, `fmin` gives the other number, whatever it is.
_CEILINGS = np.array(
    [[np.nan if byte >> bit & 1 else _BANNED for bit in range(8)] for byte in range(256)], "float32"
)


def keep_ids(row: NDArray[Any], ids: NDArray[np.intp]) -> bool:
    """Ban all tokens but `ids` in place, and return whether any token is left to sample."""
    kept = row[ids]
    whole = len(row) - len(row) % len(_BANNED_RUN)
    row[:whole].reshape(-1, len(_BANNED_RUN))[:] = _BANNED_RUN
    row[whole:] = _BANNED
    row[ids] = kept
    return _is_any_left(kept)


def ban_ids(row: NDArray[Any], ids: NDArray[np.intp]) -> bool:
    """Ban the tokens `ids` in place, and return whether any token is left to sample."""
    row[ids] = _BANNED
    return _is_any_left(row)


def ban_bits(row: NDArray[Any], bits: NDArray[np.uint8]) -> bool:
    """Ban in place each token whose bit is 0, and return whether any token is left to sample."""
    ceiling = _CEILINGS.take(bits, axis=0).reshape(-1)
    np.fmin(row, ceiling[: len(row)], out=row, casting="unsafe")
    return _is_any_left(row)


def top_token(row: NDArray[Any]) -> int:
    """Return the first token that has the highest score. NaN counts as minus infinity."""
    top = int(row.argmax())
    return int(np.fmax(row, _BANNED).argmax()) if np.isnan(row.item(top)) else top


def exponentiate(row: NDArray[Any], weights: NDArray[np.float32], highest: float) -> float:
    """Fill `weights` with `exp(row - highest)`, and return their sum. NaN has no weight.

    `highest` is the top score of `row`, and is finite.
    """
    with np.errstate(over="ignore"):
        np.exp(np.subtract(row, highest, out=weights, casting="unsafe"), out=weights)
    total = float(np.einsum("i->", weights))  # It takes half the time of `sum`.
    return float(np.nan_to_num(weights, copy=False).sum()) if np.isnan(total) else total


def write_bits(bits: NDArray[np.uint8], ids: NDArray[np.intp], to: bool) -> None:
    """Set the bits of the tokens `ids` to the value `to`, in place."""
    flags = np.unpackbits(bits, bitorder="little")
    flags[ids] = to
    bits[:] = np.packbits(flags, bitorder="little")


def count_bits(bits: NDArray[np.uint8]) -> int:
    """Return how many of `bits` are 1."""
    return int(np.count_nonzero(np.unpackbits(bits)))


def list_bits(bits: NDArray[np.uint8], ids: NDArray[np.intp]) -> None:
    """Fill `ids` with the lowest tokens whose bit is 1. There have to be that many."""
    ids[:] = np.unpackbits(bits, bitorder="little").view(np.bool_).nonzero()[0][: len(ids)]


def _is_any_left(scores: NDArray[Any]) -> bool:
    """Return whether any of `scores` is above minus infinity. The first is mostly enough."""
    return any(score > _BANNED for score in scores[:2].tolist()) or bool((scores > _BANNED).any())
