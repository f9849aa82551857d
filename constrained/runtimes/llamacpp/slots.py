"""One sequence of llama.cpp's cache, and the record of what it holds."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import llama_cpp

if TYPE_CHECKING:
    from ...masks import Scores
    from .vision import Projector, Tile

_MOST_CHECKPOINTS = 4
_RECURRENT_PART = llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY


@dataclass(frozen=True)
class ImageCell:
    """One of the cells that a tile fills. Cells of equal pixels are equal."""

    image_hash: bytes
    tile_index: int
    tile: Tile = field(compare=False)
    projector: Projector = field(compare=False)


Cell = int | ImageCell


class Slot:
    """A recurrent model cannot take tokens back, so it returns to a *checkpoint* of its state."""

    def __init__(self, llm: llama_cpp.Llama, sequence: int):
        self.sequence = sequence
        self.cells: list[Cell] = []
        self.position = 0
        self.borrowed = 0
        """How many of the first cells are stored once, for this slot and another."""
        self.scores: dict[int, Scores] = {}
        """From the last batch, by the number of cells that they follow."""
        self.stops: set[int] = set()
        """The lengths at which a checkpoint is due."""
        self._checkpoints: dict[int, Any] = {}
        self._owner: weakref.ref[object] | None = None
        self._context = llm.ctx
        self._memory = llama_cpp.llama_get_memory(llm.ctx)
        self._window = llama_cpp.llama_model_n_swa(llm.model)

    @property
    def owner(self) -> object:
        """The request that it serves. None once that is over, or was dropped."""
        return self._owner and self._owner()

    @owner.setter
    def owner(self, owner: object) -> None:
        self._owner = None if owner is None else weakref.ref(owner)

    def append(self, cells: Sequence[Cell], positions: int) -> None:
        """Record what was just evaluated."""
        self.cells += cells
        self.position += positions
        if due := {stop for stop in self.stops if stop <= len(self.cells)}:
            self.stops -= due
            self._save()

    def keep(self, length: int) -> None:
        """Go back to the first `length` cells or, where the model cannot, to as many as it can."""
        self.scores = {}
        if self._checkpoints and length < len(self.cells):
            self._checkpoints = {at: s for at, s in self._checkpoints.items() if at <= length}
            if length := max(self._checkpoints, default=0):
                state = self._checkpoints[length]
                arguments = self._context, state, len(state), self.sequence, _RECURRENT_PART
                length *= bool(llama_cpp.llama_state_seq_set_data_ext(*arguments))
        if length < len(self.cells):
            # The cells of a tile are all equal, so `length` is never inside one.
            self.position = _positions(self.cells[:length])
            del self.cells[length:]
            self.borrowed = min(self.borrowed, length)
        elif llama_cpp.llama_memory_seq_pos_max(self._memory, self.sequence) < self.position:
            return  # Asked of llama.cpp, as an interrupted batch is there but not on record.
        # A sliding window may have dropped cells that an earlier position attends to.
        oldest = llama_cpp.llama_memory_seq_pos_min(self._memory, self.sequence)
        dropped = length not in self._checkpoints and oldest > max(self.position - self._window, 0)
        if dropped or not llama_cpp.llama_memory_seq_rm(
            self._memory, self.sequence, self.position, -1
        ):
            self._empty()

    def copy(self, source: Slot) -> None:
        """Hold what `source` holds, in the same cells of the cache."""
        self.clear()
        llama_cpp.llama_memory_seq_cp(self._memory, source.sequence, self.sequence, -1, -1)
        self.cells, self.position = list(source.cells), source.position
        self.borrowed, self._checkpoints = len(self.cells), dict(source._checkpoints)

    def clear(self) -> None:
        self.owner, self.stops = None, set()
        self._empty()

    def _empty(self) -> None:
        self.cells, self.position, self.borrowed = [], 0, 0
        self.scores, self._checkpoints = {}, {}
        # A recurrent cache can always drop a whole sequence. Failing that, nothing can be trusted.
        if not llama_cpp.llama_memory_seq_rm(self._memory, self.sequence, -1, -1):
            llama_cpp.llama_memory_clear(self._memory, False)

    def _save(self) -> None:
        size = llama_cpp.llama_state_seq_get_size_ext(self._context, self.sequence, _RECURRENT_PART)
        state = (ctypes.c_uint8 * size)()
        arguments = self._context, state, size, self.sequence, _RECURRENT_PART
        if llama_cpp.llama_state_seq_get_data_ext(*arguments):
            self._checkpoints[len(self.cells)] = state
        # The first is the likeliest to be shared, as by a system prompt.
        for length in sorted(self._checkpoints)[1 : 1 - _MOST_CHECKPOINTS]:
            del self._checkpoints[length]


def _positions(cells: list[Cell]) -> int:
    tiles = {cell.tile for cell in cells if isinstance(cell, ImageCell)}
    return len(cells) - sum(tile.size - tile.positions for tile in tiles)
