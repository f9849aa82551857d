"""One sequence of llama.cpp's cache, and the record of what it holds."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import llama_cpp

from ..checkpoints import Checkpoints

if TYPE_CHECKING:
    from ...masks import Scores
    from .vision import Projector, Tile

_RECURRENT_PART = llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY


@dataclass(frozen=True)
class ImageCell:
    """One position of the cache that an image fills. Two are equal if their pixels are."""

    image_hash: bytes
    tile_index: int
    tile: Tile = field(compare=False)
    projector: Projector = field(compare=False)


Cell = int | ImageCell


class Slot:
    """One sequence of the cache. A cell is a token, or one of the positions that an image fills."""

    def __init__(self, llm: llama_cpp.Llama, sequence: int, *, recurrent: bool):
        self.sequence = sequence
        self.cells: list[Cell] = []
        self.position = 0
        self.borrowed = 0
        """How many of the first cells are stored only once, for this slot and another."""
        self.scores: dict[int, Scores] = {}
        """The scores that the last batch gave, by the number of cells that they follow."""
        self.checkpoints: Checkpoints[Any] = Checkpoints()
        """The saved states of a recurrent model. Any other model leaves them empty."""
        self._recurrent = recurrent
        self._owner: weakref.ref[object] | None = None
        self._context = llm.ctx
        self._memory = llama_cpp.llama_get_memory(llm.ctx)
        self._window = llama_cpp.llama_model_n_swa(llm.model)

    @property
    def owner(self) -> object:
        """The request that the slot serves, or None once that request has been dropped."""
        return self._owner and self._owner()

    @owner.setter
    def owner(self, owner: object) -> None:
        self._owner = None if owner is None else weakref.ref(owner)

    def append(self, cells: Sequence[Cell], positions: int) -> None:
        """Record what was just evaluated, and save a checkpoint if one is due."""
        self.cells += cells
        self.position += positions
        if self._recurrent and self.checkpoints.is_due(len(self.cells)):
            self._save()

    def pass_end(self, end: int) -> int:
        """Return how far toward `end` cells the next batch may go before a checkpoint is due."""
        return self.checkpoints.next_stop(len(self.cells), end) if self._recurrent else end

    def reachable(self, length: int) -> int:
        """Count the cells that would remain after `keep(length)`."""
        if length >= len(self.cells):
            return len(self.cells)
        if self._recurrent:
            return self.checkpoints.latest(length)
        # A sliding window may have dropped cells that an earlier position attends to.
        oldest = llama_cpp.llama_memory_seq_pos_min(self._memory, self.sequence)
        lost = oldest > 0 and oldest > _positions(self.cells[:length]) - self._window
        return 0 if lost else length

    def keep(self, length: int) -> None:
        """Go back to the first `length` cells, or to as many of them as the model allows."""
        self.scores = {}
        kept = self.reachable(length)
        if kept < len(self.cells):
            state = self.checkpoints.go_back(kept)
            # The cells of a tile are all equal, so `kept` is never inside one.
            self.position = _positions(self.cells[:kept])
            del self.cells[kept:]
            self.borrowed = min(self.borrowed, kept)
            if state is not None and not self._restore(state):
                self._empty()
        elif llama_cpp.llama_memory_seq_pos_max(self._memory, self.sequence) < self.position:
            return  # llama.cpp is asked, because it holds an interrupted batch that we do not.
        if not llama_cpp.llama_memory_seq_rm(self._memory, self.sequence, self.position, -1):
            self._empty()
        if len(self.cells) < length:
            self.checkpoints.plan_branch(length)

    def copy(self, source: Slot) -> None:
        """Hold what `source` holds, in the same cells of the cache."""
        self.clear()
        llama_cpp.llama_memory_seq_cp(self._memory, source.sequence, self.sequence, -1, -1)
        self.cells, self.position = list(source.cells), source.position
        self.borrowed, self.checkpoints = len(self.cells), source.checkpoints.copy()

    def clear(self) -> None:
        """Free the slot and its cells for another request."""
        self.owner, self.checkpoints = None, Checkpoints()
        self._empty()

    def _empty(self) -> None:
        self.cells, self.position, self.borrowed, self.scores = [], 0, 0, {}
        self.checkpoints.clear()
        # A recurrent cache can always drop a whole sequence. Failing that, nothing can be trusted.
        if not llama_cpp.llama_memory_seq_rm(self._memory, self.sequence, -1, -1):
            llama_cpp.llama_memory_clear(self._memory, False)

    def _save(self) -> None:
        size = llama_cpp.llama_state_seq_get_size_ext(self._context, self.sequence, _RECURRENT_PART)
        state = (ctypes.c_uint8 * size)()
        arguments = self._context, state, size, self.sequence, _RECURRENT_PART
        if llama_cpp.llama_state_seq_get_data_ext(*arguments):
            self.checkpoints.save(len(self.cells), state)

    def _restore(self, state: Any) -> bool:
        arguments = self._context, state, len(state), self.sequence, _RECURRENT_PART
        return bool(llama_cpp.llama_state_seq_set_data_ext(*arguments))


def _positions(cells: list[Cell]) -> int:
    tiles = {cell.tile for cell in cells if isinstance(cell, ImageCell)}
    return len(cells) - sum(tile.size - tile.positions for tile in tiles)
