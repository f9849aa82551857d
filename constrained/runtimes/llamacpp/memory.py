"""llama.cpp's key-value cache, and the record of what it holds."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import llama_cpp
import numpy as np

from ...errors import ModelError
from ...masks import Scores

if TYPE_CHECKING:
    from .vision import Projector, Tile


@dataclass(frozen=True)
class ImageCell:
    """One of the cells that a tile fills. Cells of equal pixels are equal."""

    image_hash: bytes
    tile_index: int
    tile: Tile = field(compare=False)
    projector: Projector = field(compare=False)


Cell = int | ImageCell

# llama.cpp's CPU kernels for a batch take three times as long for two tokens as for one. Where
# reading the weights costs little, a few tokens are quicker one by one, scoring only the last.
_SMALL_MODEL_BYTES = 2**29
_LEAST_CPU_BATCH = 6


class Memory:
    """Evaluates only what the cache lacks of a sequence of tokens and images."""

    def __init__(self, llm: llama_cpp.Llama):
        self._llm = llm
        self._memory = llama_cpp.llama_get_memory(llm.ctx)
        self._batch = llama_cpp.llama_batch_init(llm.n_batch, 0, 1)
        weakref.finalize(self, llama_cpp.llama_batch_free, self._batch)
        self._width = llm.n_vocab()
        self._window = llama_cpp.llama_model_n_swa(llm.model)
        self._recurrent = any(
            has(llm.model)
            for has in (llama_cpp.llama_model_is_recurrent, llama_cpp.llama_model_is_hybrid)
        )
        small = llama_cpp.llama_model_size(llm.model) < _SMALL_MODEL_BYTES
        on_cpu = not (llama_cpp.llama_supports_gpu_offload() and llm.model_params.n_gpu_layers)
        self._least_batch = _LEAST_CPU_BATCH if small and on_cpu else 0
        self._cells: list[Cell] = []
        self._position = 0
        # How many of the last cells have scores, from the last batch.
        self._scored = 0

    def scores(self, cells: list[Cell]) -> Scores | None:
        """The scores after `cells`, if the last batch gave them."""
        back = len(self._cells) - len(cells)
        if not 0 <= back < self._scored or self._cells[: len(cells)] != cells:
            return None
        return self._row(back)

    def evaluate(self, cells: list[Cell], draft: Sequence[int] = ()) -> Scores:
        """The scores after `cells`, which end in a token. Those after `draft` wait in `scores`."""
        self._scored = 0
        at = self._rewind(min(_shared_length(self._cells, cells), len(cells) - 1))
        # The last token and the draft share a batch, as scores do not outlive one. A recurrent
        # model could not take a wrong draft back.
        draft = () if self._recurrent else draft[: self._llm.n_batch - 1]
        while at < len(cells):
            if isinstance(cell := cells[at], ImageCell):
                cell.projector.evaluate(cell.tile, self._position)
                self._append(cells[at : at + cell.tile.size], cell.tile.positions)
            else:
                tokens = _leading_tokens(cells[at : at + self._llm.n_batch - len(draft)])
                if len(tokens) < self._least_batch and not draft:
                    del tokens[1:]
                if at + len(tokens) < len(cells):
                    self._decode(tokens, scored=0)
                else:
                    self._decode([*tokens, *draft], scored=1 + len(draft))
            at = len(self._cells)
        return self._row(len(draft))

    def _rewind(self, length: int) -> int:
        """Keep the first `length` cells or, where the model cannot go back, none."""
        if length < len(self._cells):
            # The cells of a tile are all equal, so `length` is never inside one.
            self._position = _positions(self._cells[:length])
            del self._cells[length:]
        # Asked of llama.cpp, since an interrupted batch may be there though it is not on record.
        if llama_cpp.llama_memory_seq_pos_max(self._memory, 0) >= self._position:
            # A sliding window may have dropped cells that an earlier position attends to.
            oldest = llama_cpp.llama_memory_seq_pos_min(self._memory, 0)
            dropped = oldest > max(self._position - self._window, 0)
            if dropped or not llama_cpp.llama_memory_seq_rm(self._memory, 0, self._position, -1):
                self._cells, self._position = [], 0
                llama_cpp.llama_memory_clear(self._memory, False)
        return len(self._cells)

    def _decode(self, tokens: list[int], *, scored: int) -> None:
        batch = self._batch
        batch.n_tokens = len(tokens)
        for at, token in enumerate(tokens):
            batch.token[at] = token
            batch.pos[at] = self._position + at
            batch.n_seq_id[at] = 1
            batch.seq_id[at][0] = 0
            batch.logits[at] = at >= len(tokens) - scored
        if status := llama_cpp.llama_decode(self._llm.ctx, batch):
            raise ModelError(f"llama.cpp failed to evaluate a batch (status {status})")
        self._append(tokens, len(tokens))
        self._scored = scored

    def _append(self, cells: Sequence[Cell], positions: int) -> None:
        self._cells += cells
        self._position += positions

    def _row(self, back: int) -> Scores:
        row = llama_cpp.llama_get_logits_ith(self._llm.ctx, -1 - back)
        return np.ctypeslib.as_array(row, (self._width,)).copy()


def _shared_length(held: list[Cell], cells: list[Cell]) -> int:
    length = min(len(held), len(cells))
    # Most calls differ only near the end, and comparing slices is far quicker than a loop.
    start = max(length - 64, 0)
    if held[:start] != cells[:start]:
        start = 0
    return next((at for at in range(start, length) if held[at] != cells[at]), length)


def _leading_tokens(cells: list[Cell]) -> list[int]:
    tokens = []
    for cell in cells:
        if isinstance(cell, ImageCell):
            break
        tokens.append(cell)
    return tokens


def _positions(cells: list[Cell]) -> int:
    tiles = {cell.tile for cell in cells if isinstance(cell, ImageCell)}
    return len(cells) - sum(tile.size - tile.positions for tile in tiles)
